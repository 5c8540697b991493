package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
)

// removeTimeout bounds the wait for the next of several objects to go.
const removeTimeout = time.Minute

func selecting(owner link.Owner) string { return labels.Set(labelsOf(owner)).String() }

// chosen lists the pods that the request is about.
func (c *call) chosen(ctx context.Context) ([]corev1.Pod, error) {
	owner := c.Owner
	if c.Shared {
		owner.Process = ""
	}
	list, err := send[corev1.PodList](ctx, c.client, c.at(http.MethodGet, pods).Param("labelSelector", selecting(owner)))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		process := pod.Labels[labelProcess]
		return c.UID != "" && string(pod.UID) != c.UID || c.Shared && process != "" && process != c.Owner.Process
	}), nil
}

func (c *call) list(ctx context.Context) (reply link.Reply, err error) {
	found, err := c.chosen(ctx)
	for _, pod := range found {
		reply.Pods = append(reply.Pods, describe(&pod))
	}
	return reply, err
}

func (c *call) remove(ctx context.Context) (link.Reply, error) {
	if c.Owner.Install == "" || c.Owner.Profile == "" {
		return link.Reply{}, errors.New("a removal must name its install and its profile")
	}
	found, err := c.chosen(ctx)
	if err == nil {
		err = c.removePods(ctx, found...)
	}
	if err != nil || !c.Purge {
		return link.Reply{}, err
	}
	list, err := send[corev1.PersistentVolumeClaimList](ctx, c.client, c.at(http.MethodGet, claims).Param("labelSelector", selecting(c.Owner)))
	if err != nil {
		return link.Reply{}, err
	}
	return link.Reply{}, c.removeClaims(ctx, list.Items...)
}

// removePods never forces: the processes on a node that is cut off may still be writing to the claim.
func (c *call) removePods(ctx context.Context, all ...corev1.Pod) error {
	var objects []metav1.ObjectMeta
	for _, pod := range all {
		objects = append(objects, pod.ObjectMeta)
	}
	return c.removeAll(ctx, pods, objects, "its node may be down, and it goes once that is back or is deleted")
}

func (c *call) removeClaims(ctx context.Context, all ...corev1.PersistentVolumeClaim) error {
	var objects []metav1.ObjectMeta
	for _, claim := range all {
		objects = append(objects, claim.ObjectMeta)
	}
	return c.removeAll(ctx, claims, objects, "it goes once no pod has it mounted")
}

func (c *call) removeAll(ctx context.Context, kind resource, objects []metav1.ObjectMeta, hint string) error {
	for _, object := range objects {
		if err := c.delete(ctx, kind, &object); err != nil {
			return err
		}
	}
	if c.NoWait {
		return nil
	}
	for _, object := range objects {
		err := poll(ctx, removeTimeout, func() (bool, error) {
			now, err := find[metav1.PartialObjectMetadata](ctx, c.client, kind, object.Name)
			return now == nil || now.UID != object.UID, err
		})
		if errors.Is(err, errTimeout) {
			return fmt.Errorf("%s/%s in the namespace %s is deleted, but still there after %s; %s", kind.name, object.Name, c.namespace, removeTimeout, hint)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) status(ctx context.Context) (link.Reply, error) {
	want, wantedClaim := newPod(c.Owner, c.Plan), newClaim(c.Owner, c.Plan)
	pod, err := find[corev1.Pod](ctx, c.client, pods, want.Name)
	if err != nil {
		return link.Reply{}, err
	}
	status := sandbox.Status{Backend: link.Name, Sandbox: sandbox.Sandbox{State: sandbox.StateAbsent, Image: c.Plan.Image, Task: c.Owner.Task, Profile: c.Owner.Profile}}
	if pod != nil {
		status.Sandbox, status.ReplacePending, status.Notices = describe(pod).Sandbox, mustReplace(pod, want, c.Plan), c.noticesOf(pod, want)
	}
	if c.Plan.Persistent {
		status.Workspace = fmt.Sprintf("the claim %s/%s", c.namespace, wantedClaim.Name)
		claim, err := find[corev1.PersistentVolumeClaim](ctx, c.client, claims, wantedClaim.Name)
		if err != nil {
			return link.Reply{}, err
		}
		if claim != nil && claim.Spec.VolumeName != "" && len(claimDiffers(claim, wantedClaim)) > 0 {
			status.Notices = append(status.Notices, fmt.Sprintf("the claim does not follow %s; only a new one would, and `%s --purge` erases the files",
				strings.Join(claimDiffers(claim, wantedClaim), " and "), c.Plan.Reset))
		}
	}
	return link.Reply{Status: status}, nil
}

func (c *call) noticesOf(pod, want *corev1.Pod) (notices []string) {
	switch state := stateOf(pod); {
	case state == link.StateExited, state == link.StateRemoving:
		return []string{"the pod " + whyEnded(pod) + "; the next command makes a new one"}
	case state == link.StatePending && obstacleOf(pod).text != "":
		return []string{"the pod cannot start: " + obstacleOf(pod).text}
	case mustReplace(pod, want, c.Plan):
		return []string{"the settings have changed; the next command replaces the sandbox"}
	}
	if pod.Annotations[annotationFallback] != "" && pod.Annotations[annotationImage] == c.Plan.Image {
		notices = append(notices, c.fallbackNotice(pod))
	}
	if what := differences(pod, want); len(what) > 0 {
		notices = append(notices, c.pendingNotice(what))
	}
	return notices
}

func (c *call) pendingNotice(what []string) string {
	return "changed, but not yet applied to the sandbox: " + strings.Join(what, ", ") + "; `" + c.Plan.Reset + "` would apply it"
}
