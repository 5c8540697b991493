package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
)

const (
	// startTimeout allows for a large image, or a new node.
	startTimeout = 10 * time.Minute
	// unschedulableTimeout allows for a claim to be bound, and troubleTimeout for a kubelet's second try.
	unschedulableTimeout = 15 * time.Second
	troubleTimeout       = time.Minute
	// eventsEvery is how often the events of a pod that is slow to start are read.
	eventsEvery = 5 * time.Second
)

// errHopeless marks the failure of a pod that will never run.
var errHopeless = errors.New("the sandbox cannot start")

// await waits until a container of a pod has started, and returns the pod as it then is.
func (c *call) await(ctx context.Context, pod *corev1.Pod, container string) (*corev1.Pod, error) {
	name, uid := pod.Name, pod.UID
	var news podNews
	newsRead, unblocked := time.Now(), time.Now()
	var reason string
	err := poll(ctx, startTimeout, func() (done bool, err error) {
		if pod, err = find[corev1.Pod](ctx, c.client, pods, name); err != nil {
			return false, err
		}
		switch state := stateOf(pod); {
		case state == sandbox.StateAbsent, state == link.StateRemoving, pod.UID != uid:
			return false, errChanged
		case state == link.StateExited:
			return false, fmt.Errorf("%w: its pod %s; check terminal.docker_image, which needs sh, and the limits", errHopeless, whyEnded(pod))
		}
		if state := statusOf(pod, container).State; state.Running != nil || state.Terminated != nil {
			return true, nil
		}
		found := obstacleOf(pod)
		if found.isFinal {
			return false, sandbox.Errorf(sandbox.CodeNoImage, "%w: the cluster cannot pull its image (%s); check terminal.docker_image and kubernetes_pull_secrets", errHopeless, found.text)
		}
		if time.Since(newsRead) > eventsEvery {
			news, newsRead = c.newsOf(ctx, pod, news), time.Now()
		}
		reason = news.explain(found)
		timeout := troubleTimeout
		if found.isUnschedulable && !news.isUnderWay {
			timeout = unschedulableTimeout
		}
		if reason == "" || found.isImage || news.isScalingUp && found.isUnschedulable {
			unblocked = time.Now()
		} else if time.Since(unblocked) > timeout {
			return false, errTimeout
		}
		return false, nil
	})
	if errors.Is(err, errTimeout) {
		err = fmt.Errorf("the pod %s/%s cannot start: %s; it stays pending, and the next command goes on waiting for it",
			c.namespace, name, cmp.Or(reason, news.progress, "the cluster gives no reason"))
	}
	return pod, err
}

// podNews is what the events of a pod and of its claim add to the pod's status.
type podNews struct {
	// warning is the pod's last event, if that is one. claim says why its claim has no volume.
	warning, claim string
	progress       string
	// isUnderWay is set while a volume is being made, and isScalingUp while a node is.
	isUnderWay, isScalingUp bool
}

func (n podNews) explain(found obstacle) string {
	reason := cmp.Or(found.text, n.warning)
	if n.claim != "" && reason != "" {
		return reason + " (" + n.claim + ")"
	}
	return reason
}

// newsOf reports progress that is new since before. Events are a courtesy: a failure to read them is no news.
func (c *call) newsOf(ctx context.Context, pod *corev1.Pod, before podNews) (news podNews) {
	list, err := send[corev1.EventList](ctx, c.client, c.at(http.MethodGet, events).Param("fieldSelector", "involvedObject.uid="+string(pod.UID)))
	if err == nil {
		last := lastOf(slices.DeleteFunc(slices.Clone(list.Items), isHarmlessWarning))
		news.isScalingUp = slices.ContainsFunc(list.Items, func(e corev1.Event) bool { return e.Reason == "TriggeredScaleUp" || e.Reason == "Nominated" })
		if last.Type == corev1.EventTypeWarning && (last.Reason != "FailedScheduling" || pod.Spec.NodeName == "") {
			news.warning = quote(last.Reason, last.Message)
		} else if news.progress = last.Message; news.progress != before.progress && last.Reason == "Pulling" {
			c.report(sandbox.Event{Kind: sandbox.EventProgress, Message: news.progress})
		}
	}
	if pod.Spec.NodeName != "" || !c.Plan.Persistent {
		return news
	}
	claim, _ := find[corev1.PersistentVolumeClaim](ctx, c.client, claims, newClaim(c.Owner, c.Plan).Name)
	if claim == nil || claim.Status.Phase == corev1.ClaimBound {
		return news
	}
	news.claim = "the claim " + claim.Name + " is not bound"
	if list, err := send[corev1.EventList](ctx, c.client, c.at(http.MethodGet, events).Param("fieldSelector", "involvedObject.uid="+string(claim.UID))); err == nil && len(list.Items) > 0 {
		last := lastOf(list.Items)
		news.claim += ": " + last.Message
		news.isUnderWay = last.Reason == "Provisioning" || last.Reason == "ExternalProvisioning"
		if last.Type == corev1.EventTypeWarning {
			news.warning = cmp.Or(news.warning, last.Reason)
		}
	}
	return news
}

// isHarmlessWarning is true of one, such as MissingClusterDNS, with which a pod starts all the same.
func isHarmlessWarning(e corev1.Event) bool {
	stops := strings.Contains(e.Reason, "Failed") && e.Reason != "FailedToRetrieveImagePullSecret" || e.Reason == "NetworkNotReady"
	return e.Type == corev1.EventTypeWarning && !stops
}

// lastOf is the zero event if there is none. Within one second, the later in the list is taken.
func lastOf(all []corev1.Event) (last corev1.Event) {
	when := func(e corev1.Event) int64 { return max(e.LastTimestamp.Unix(), e.EventTime.Unix()) }
	for _, event := range all {
		if when(event) >= when(last) {
			last = event
		}
	}
	return last
}
