package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
)

// statusOf is the zero status for a container that has none yet.
func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// specOf finds the sandbox's container among those that a webhook may have added.
func specOf(pod *corev1.Pod) corev1.Container {
	if at := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == sandboxContainer }); at >= 0 {
		return pod.Spec.Containers[at]
	}
	return corev1.Container{}
}

// ending is the end of the container that has ended the pod, if one has.
func ending(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	if setup := statusOf(pod, setupContainer).State.Terminated; setup != nil && setup.ExitCode != 0 {
		return setup
	}
	return statusOf(pod, sandboxContainer).State.Terminated
}

func stateOf(pod *corev1.Pod) string {
	switch {
	case pod == nil:
		return sandbox.StateAbsent
	case pod.DeletionTimestamp != nil:
		return link.StateRemoving
	case pod.Status.Phase == corev1.PodFailed, pod.Status.Phase == corev1.PodSucceeded, ending(pod) != nil:
		return link.StateExited
	case statusOf(pod, sandboxContainer).State.Running != nil:
		return sandbox.StateRunning
	}
	return link.StatePending
}

func describe(pod *corev1.Pod) link.Pod {
	since := pod.CreationTimestamp.Time
	if end := ending(pod); end != nil && end.FinishedAt.After(since) {
		since = end.FinishedAt.Time
	}
	limits := specOf(pod).Resources.Limits
	return link.Pod{
		Limits: sandbox.Usage{
			CPULimit: limits.Cpu().AsApproximateFloat64(), MemoryLimit: limits.Memory().Value(), DiskLimit: limits.StorageEphemeral().Value(),
		},
		Namespace: pod.Namespace, Install: pod.Labels[labelInstall], Process: pod.Labels[labelProcess], Since: since,
		Sandbox: sandbox.Sandbox{
			ContainerID: string(pod.UID), Name: pod.Name, State: stateOf(pod), Image: specOf(pod).Image, CreatedAt: pod.CreationTimestamp.UTC(),
			Profile: pod.Annotations[labelProfile], Task: pod.Annotations[labelTask],
		},
	}
}

// quote joins a reason and a message of the cluster's, of which either may be empty.
func quote(reason, message string) string {
	return strings.Trim(reason+": "+strings.TrimSpace(message), ": ")
}

// whyEnded completes "the pod …" for one that has ended or is being removed.
func whyEnded(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue {
			return "was evicted (" + quote(condition.Reason, condition.Message) + ")"
		}
	}
	switch end := ending(pod); {
	case pod.DeletionTimestamp != nil:
		return "was deleted"
	case pod.Status.Reason != "" || end == nil:
		return "has ended (" + quote(cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), pod.Status.Message) + ")"
	case end.Reason == "OOMKilled":
		return "was killed for going over terminal.container_memory (OOMKilled)"
	default:
		return fmt.Sprintf("has ended with code %d (%s)", end.ExitCode, quote(end.Reason, end.Message))
	}
}

// obstacle is why a pod has not started.
type obstacle struct {
	text string
	// isFinal is set if waiting will not help, and isImage if the image cannot be had.
	isFinal, isImage bool
	isUnschedulable  bool
}

// obstacleOf reads a pending pod's own status. Its events may say more.
func obstacleOf(pod *corev1.Pod) obstacle {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return obstacle{text: quote(condition.Reason, condition.Message), isUnschedulable: true}
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		if waiting == nil {
			continue
		}
		text := quote(waiting.Reason, waiting.Message)
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName":
			// A kubelet turns away some of many pulls at once, and tries them again.
			return obstacle{text: text, isImage: true, isFinal: !strings.Contains(text, "QPS exceeded")}
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return obstacle{text: text}
		}
	}
	return obstacle{}
}

// mustReplace says whether a command may not run in a pod that exists.
func mustReplace(have, want *corev1.Pod, plan link.Plan) bool {
	lostLabel := plan.CutOff && stateOf(have) == sandbox.StateRunning && !isCutOff(have)
	return lostLabel || have.Annotations[annotationShape] != want.Annotations[annotationShape] ||
		plan.Strict && (have.Annotations[annotationImage] != plan.Image || len(limitsDiffer(specOf(have).Resources, want)) > 0)
}

// limitsDiffer names the keys that a container's limits do not follow. Where a key asks for none, the namespace may have set one.
func limitsDiffer(have corev1.ResourceRequirements, want *corev1.Pod) (keys []string) {
	for _, limit := range []struct {
		key  string
		name corev1.ResourceName
	}{{"terminal.container_cpu", corev1.ResourceCPU}, {"terminal.container_memory", corev1.ResourceMemory}} {
		if wanted, isSet := specOf(want).Resources.Limits[limit.name]; isSet && !wanted.Equal(have.Limits[limit.name]) {
			keys = append(keys, limit.key)
		}
	}
	return keys
}

// differences names what a pod does not have of its settings, short of what replaces it.
func differences(have, want *corev1.Pod) (what []string) {
	if image := want.Annotations[annotationImage]; have.Annotations[annotationImage] != image {
		what = append(what, "terminal.docker_image ("+image+")")
	}
	if have.Annotations[annotationPlacement] != want.Annotations[annotationPlacement] {
		what = append(what, "terminal.kubernetes_node_selector or kubernetes_pull_secrets")
	}
	if have.Annotations[annotationLimits] != want.Annotations[annotationLimits] {
		what = append(what, "terminal.container_disk, docker_shm_size, or a limit of 0")
	}
	return append(what, limitsDiffer(specOf(have).Resources, want)...)
}
