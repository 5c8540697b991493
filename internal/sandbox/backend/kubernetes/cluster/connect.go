package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/exec"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
)

// enterTimeout is how long a pod that cannot be entered may go on being reported as running.
const enterTimeout = 5 * time.Second

// errChanged means that the pod must be looked at again.
var errChanged = errors.New("the sandbox's pod keeps changing")

// connection is one OpConnect.
type connection struct {
	*call
	want *corev1.Pod
	// started is set once this call has brought a pod to life.
	started bool
	// loss is the one line that tells the caller what happened to the sandbox they had.
	loss sandbox.Event
}

func (c *call) connect(ctx context.Context) (link.Reply, error) {
	const mostSteps = 12
	conn := &connection{call: c, want: newPod(c.Owner, c.Plan)}
	for range mostSteps {
		pod, err := conn.step(ctx)
		if errors.Is(err, errChanged) {
			continue
		} else if err != nil {
			return link.Reply{}, err
		}
		conn.announce(pod)
		entered := describe(pod)
		entered.Fits = !c.Purpose.Keeps() || !mustReplace(pod, conn.want, c.Plan) && len(limitsDiffer(specOf(pod).Resources, conn.want)) == 0
		return link.Reply{Pods: []link.Pod{entered}}, nil
	}
	return link.Reply{}, errChanged
}

// step is the lifecycle: the cluster's report of the pod, and nothing else, decides.
func (c *connection) step(ctx context.Context) (*corev1.Pod, error) {
	pod, err := find[corev1.Pod](ctx, c.client, pods, c.want.Name)
	if err != nil {
		return nil, err
	}
	switch state := stateOf(pod); {
	case state == sandbox.StateRunning && (c.Purpose.Keeps() || !mustReplace(pod, c.want, c.Plan)):
		return pod, c.enter(ctx, pod)
	case !c.Purpose.Makes():
		return nil, sandbox.Errorf(sandbox.CodeNoSandbox, "the task %q has no sandbox", c.Owner.Task)
	case state == sandbox.StateAbsent:
		err = c.make(ctx)
	case state == link.StatePending && c.canResume(pod):
		err = c.start(ctx, pod)
	default:
		if state == sandbox.StateRunning {
			c.setLoss(sandbox.EventReplaced, "the sandbox was replaced because its settings changed")
		} else if state != link.StatePending && statusOf(pod, sandboxContainer).ContainerID != "" {
			c.setLoss(sandbox.EventRecovered, "the sandbox's pod "+whyEnded(pod)+", so a new one was made")
		}
		err = c.removePods(ctx, *pod)
	}
	return nil, cmp.Or(err, errChanged)
}

// canResume says whether to go on with a pod that an earlier call left pending. Nothing is lost with one
// that is made anew. One that has its label may not have been confirmed as cut off, and cannot be any more.
func (c *connection) canResume(pod *corev1.Pod) bool {
	return !mustReplace(pod, c.want, c.Plan) && len(differences(pod, c.want)) == 0 && !isCutOff(pod) &&
		pod.Annotations[annotationClass] == c.Plan.StorageClass
}

// make makes the task's claim, if it has none, and its pod.
func (c *connection) make(ctx context.Context) error {
	if err := c.provideClaim(ctx); err != nil {
		return err
	}
	if c.Plan.CutOff {
		if err := c.checkPolicies(ctx, c.want, true); err != nil {
			return err
		}
	}
	pod, err := create(ctx, c.client, pods, c.want)
	if apierrors.IsAlreadyExists(err) {
		return nil
	} else if err != nil {
		return c.refused("pod", err)
	}
	return c.start(ctx, pod)
}

// refused words the cluster's refusal to make an object.
func (c *call) refused(what string, err error) error {
	switch {
	case sandbox.CodeOf(err) != sandbox.CodeFailed:
		return err
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the cluster has no namespace %s for sandboxes (%w); make it, or set terminal.kubernetes_namespace", c.namespace, err)
	}
	return fmt.Errorf("the cluster refused the sandbox's %s: %w", what, err)
}

func (c *connection) provideClaim(ctx context.Context) error {
	want := newClaim(c.Owner, c.Plan)
	have, err := find[corev1.PersistentVolumeClaim](ctx, c.client, claims, want.Name)
	if err != nil {
		return err
	}
	isKnown := have != nil && have.DeletionTimestamp == nil
	if (sandbox.ConnectRequest{Task: c.Owner.Task, Purpose: c.Purpose}).NeedsKnownTask() && !isKnown && c.loss.Kind == "" {
		return sandbox.ErrUnknownTask(c.Owner.Task)
	}
	// A claim that never got a volume holds nothing, and the new settings may be the cure.
	if !c.Plan.Persistent || isKnown && (have.Spec.VolumeName != "" || len(claimDiffers(have, want)) == 0) {
		return nil
	}
	if have != nil {
		if err := c.removeClaims(ctx, *have); err != nil {
			return err
		}
	}
	if _, err := create(ctx, c.client, claims, want); err != nil && !apierrors.IsAlreadyExists(err) {
		return c.refused("claim", err)
	}
	return nil
}

// start takes a pending pod to running. One that never will run is removed. One that may yet is left for the next command.
func (c *connection) start(ctx context.Context, pod *corev1.Pod) error {
	c.report(sandbox.Event{Kind: sandbox.EventProgress, Message: "starting the pod " + c.namespace + "/" + pod.Name})
	err := c.setUp(ctx, pod)
	if c.started = err == nil; errors.Is(err, errHopeless) {
		_ = c.delete(ctx, pods, &pod.ObjectMeta) // Else the next command or the reaper removes it.
	}
	if sandbox.CodeOf(err) == sandbox.CodeNoImage && c.Plan.Fallback != "" && pod.Annotations[annotationFallback] == "" {
		useImage(c.want, c.Plan.Fallback)
		return nil
	}
	return err
}

func (c *connection) setUp(ctx context.Context, pod *corev1.Pod) error {
	pod, err := c.await(ctx, pod, setupContainer)
	if err == nil && statusOf(pod, setupContainer).State.Running != nil {
		err = c.release(ctx, pod)
	}
	if err == nil {
		_, err = c.await(ctx, pod, sandboxContainer)
	}
	return err
}

// release lets the sandbox's own container start.
func (c *connection) release(ctx context.Context, pod *corev1.Pod) error {
	err := c.copySandboxd(ctx, pod, setupContainer, !c.Plan.CutOff)
	if err == nil && c.Plan.CutOff {
		if err = c.cutOff(ctx, pod); err == nil {
			_, err = c.run(ctx, pod, setupContainer, nil, "sh", "-c", releaseScript)
		}
	}
	if err == nil || sandbox.CodeOf(err) != sandbox.CodeFailed || errors.Is(err, errHopeless) {
		return err
	}
	// The container's end also ends what runs in it. If it was released, that is no failure; if it failed, its reason is the better one.
	timeout := enterTimeout
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok && exit.Code == 128+int(syscall.SIGKILL) {
		timeout = troubleTimeout // A busy kubelet is slow to report that end.
	}
	settled := poll(ctx, timeout, func() (bool, error) {
		now, err := find[corev1.Pod](ctx, c.client, pods, pod.Name)
		return now == nil || now.UID != pod.UID || statusOf(now, setupContainer).State.Running == nil, err
	})
	if errors.Is(settled, errTimeout) {
		return err
	}
	return settled
}

// enter opens the stream into a running pod.
func (c *connection) enter(ctx context.Context, pod *corev1.Pod) error {
	if c.Plan.CutOff && !c.Purpose.Keeps() {
		if err := c.checkPolicies(ctx, pod, false); err != nil {
			return err
		}
	}
	var failure error
	err := poll(ctx, enterTimeout, func() (bool, error) {
		// After a failure, a command may have removed or damaged sandboxd.
		if failure != nil || c.Reinstall && !c.started {
			failure = c.copySandboxd(ctx, pod, sandboxContainer, false)
		}
		if failure == nil {
			c.ended, failure = c.attach(ctx, pod)
		}
		if sandbox.CodeOf(failure) != sandbox.CodeFailed {
			return true, failure
		}
		now, err := find[corev1.Pod](ctx, c.client, pods, pod.Name)
		if err == nil && (stateOf(now) != sandbox.StateRunning || now.UID != pod.UID) {
			err = errChanged
		}
		return false, err
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("cannot enter the pod %s/%s on the node %s: %w", c.namespace, pod.Name, pod.Spec.NodeName, failure)
	}
	return err
}

func (c *connection) setLoss(kind sandbox.EventKind, what string) {
	files := "/workspace and /root are kept"
	if !c.Plan.Persistent {
		files = "so are /workspace and /root, which are not persistent"
	}
	if c.loss.Kind == "" {
		c.loss = sandbox.Event{Kind: kind, Message: what + ": its running processes, shell state and installed packages are gone; " + files}
	}
}

// announce reports what it took to enter a pod.
func (c *connection) announce(pod *corev1.Pod) {
	id := string(pod.UID)
	if c.started {
		c.report(sandbox.Event{Kind: sandbox.EventCreated, ContainerID: id, Message: fmt.Sprintf(
			"made the sandbox %s/%s from %s, on the node %s", c.namespace, pod.Name, specOf(pod).Image, pod.Spec.NodeName)})
	}
	if c.Previous != "" && c.Previous != id {
		c.setLoss(sandbox.EventRecovered, "the sandbox's pod was removed, so a new one was made")
	}
	if c.loss.ContainerID = id; c.loss.Kind != "" {
		c.report(c.loss)
	}
	// A pod is not resized in place: a kubelet that runs without pod cgroups dies of that.
	if keys := limitsDiffer(specOf(pod).Resources, c.want); len(keys) > 0 && !c.Purpose.Keeps() {
		c.report(sandbox.Event{Kind: sandbox.EventWarning, ContainerID: id, Message: c.pendingNotice(keys)})
	}
	if c.started && pod.Annotations[annotationFallback] != "" {
		c.report(sandbox.Event{Kind: sandbox.EventWarning, ContainerID: id, Message: c.fallbackNotice(pod)})
	}
}

func (c *call) fallbackNotice(pod *corev1.Pod) string {
	return "the default image " + pod.Annotations[annotationImage] + " could not be pulled, so the sandbox runs the supervisor's own image, " +
		"which has few tools; set terminal.docker_image, or run `" + c.Plan.Reset + "` once it can be pulled"
}
