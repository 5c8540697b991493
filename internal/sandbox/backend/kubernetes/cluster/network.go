package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// A pod with this label is selected by the NetworkPolicy that allows it nothing.
	labelNetwork, noNetwork = "hermes-network", "none"
	policyName              = "hermes-no-network"

	witnessContainer, witnessPort = "witness", "8080"
	// enforceTimeout is how long a network plug-in may take to act on a new pod, or a new label.
	enforceTimeout = 10 * time.Second
)

func isCutOff(pod *corev1.Pod) bool { return pod.Labels[labelNetwork] == noNetwork }

func newPolicy() *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: policyName},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{labelNetwork: noNetwork}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		},
	}
}

var errNoPolicy = errors.New("no NetworkPolicy cuts the pod off")

// judgePolicies says why a pod would have any traffic once it has its label. Policies add up, so one
// that allows something undoes the one that allows nothing.
func judgePolicies(all []networkingv1.NetworkPolicy, pod *corev1.Pod) error {
	set := labels.Set{labelNetwork: noNetwork}
	maps.Copy(set, pod.Labels)
	closed := map[networkingv1.PolicyType]bool{}
	for _, policy := range all {
		if selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector); err == nil && !selector.Matches(set) {
			continue
		}
		for _, direction := range policy.Spec.PolicyTypes {
			if direction == networkingv1.PolicyTypeEgress && len(policy.Spec.Egress) > 0 || direction == networkingv1.PolicyTypeIngress && len(policy.Spec.Ingress) > 0 {
				return fmt.Errorf("the NetworkPolicy %s allows the pod some traffic; have it leave out pods with the label %s=%s", policy.Name, labelNetwork, noNetwork)
			}
			closed[direction] = true
		}
	}
	if !closed[networkingv1.PolicyTypeIngress] || !closed[networkingv1.PolicyTypeEgress] {
		return errNoPolicy
	}
	return nil
}

// refusal is the error for a sandbox that must have no network of its own, and may have one.
func (c *call) refusal(reason error) error {
	key := "docker_network: false"
	if c.Plan.Filtered {
		key = "egress_allow, egress_deny and egress_secrets"
	}
	return fmt.Errorf("%w, because terminal.%s cannot be enforced in the namespace %s: %w", errHopeless, key, c.namespace, reason)
}

// checkPolicies refuses a pod that the namespace's policies would not cut off. It may make the one that is missing.
func (c *call) checkPolicies(ctx context.Context, pod *corev1.Pod, mayMake bool) error {
	list, err := send[networkingv1.NetworkPolicyList](ctx, c.client, c.at(http.MethodGet, policies))
	if err == nil {
		err = judgePolicies(list.Items, pod)
	}
	if errors.Is(err, errNoPolicy) {
		if mayMake {
			if _, err := create(ctx, c.client, policies, newPolicy()); err == nil || apierrors.IsAlreadyExists(err) {
				return c.checkPolicies(ctx, pod, false)
			}
		}
		err = fmt.Errorf("%w; apply the one named %s in deploy/kubernetes.yaml there", err, policyName)
	}
	if err != nil && sandbox.CodeOf(err) != sandbox.CodeNoEngine {
		return c.refusal(err)
	}
	return err
}

// newWitness is a pod that only accepts connections. It goes with the sandbox's pod, and ends by itself.
func newWitness(pod *corev1.Pod, plan link.Plan) *corev1.Pod {
	plan.Image = specOf(pod).Image
	witness := &corev1.Pod{Spec: newSpec(plan), ObjectMeta: metav1.ObjectMeta{
		GenerateName: pod.Name + "-witness-", Labels: map[string]string{"hermes-witness": "1"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
	}}
	witness.Spec.NodeName = pod.Spec.NodeName // That node has the image.
	witness.Spec.ActiveDeadlineSeconds = new(int64(startTimeout.Seconds()))
	witness.Spec.Containers = []corev1.Container{
		newContainer(witnessContainer, plan, "sh", "-c", awaitReady+"; exec "+sandbox.SandboxdPath+" witness "+witnessPort),
	}
	return witness
}

// cutOff gives a pod its label, and confirms that this takes its network away. A cluster accepts a
// NetworkPolicy whether or not anything enforces it, and a connection can fail for many reasons. So
// the pod must reach a witness without the label, and fail to with it, while the witness still listens.
func (c *call) cutOff(ctx context.Context, pod *corev1.Pod) error {
	witness, err := create(ctx, c.client, pods, newWitness(pod, c.Plan))
	if err != nil {
		return c.refusal(c.refused("witness, a second pod with which its network is tested", err))
	}
	defer c.delete(context.WithoutCancel(ctx), pods, &witness.ObjectMeta) //nolint:errcheck // Else it goes with the sandbox's pod.
	if err := c.confirm(ctx, pod, witness); err != nil {
		if sandbox.CodeOf(err) == sandbox.CodeNoEngine {
			return err
		}
		return c.refusal(err)
	}
	return nil
}

func (c *call) confirm(ctx context.Context, pod, witness *corev1.Pod) error {
	witness, err := c.await(ctx, witness, witnessContainer)
	if err != nil {
		return err
	}
	if err := c.copySandboxd(ctx, witness, witnessContainer, true); err != nil {
		return err
	}
	// reaches waits until a container's connections to each of the witness's addresses have this outcome, some times in a row.
	reaches := func(from *corev1.Pod, container, outcome string, times int) error {
		streak := 0
		return poll(ctx, enforceTimeout+time.Duration(times)*2*time.Second, func() (bool, error) {
			var outcomes []string
			for _, ip := range witness.Status.PodIPs {
				said, err := c.run(ctx, from, container, nil, sandbox.SandboxdPath, "reach", net.JoinHostPort(ip.IP, witnessPort))
				if outcomes = append(outcomes, said); err != nil {
					return false, err
				}
			}
			if streak++; !slices.Equal(slices.Compact(outcomes), []string{outcome}) {
				streak = 0
			}
			return streak == times, nil
		})
	}
	if err := reaches(pod, setupContainer, wire.Reached, 1); errors.Is(err, errTimeout) {
		return errors.New("the pod reaches no other pod even before it is cut off, so there is no way to confirm that it is; let sandboxes reach pods with the label hermes-witness=1")
	} else if err != nil {
		return err
	}
	patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: pod.UID, Labels: map[string]string{labelNetwork: noNetwork}}}
	if _, err := send[corev1.Pod](ctx, c.client, with(c.at(http.MethodPatch, pods, pod.Name), types.MergePatchType, patch)); err != nil {
		return err
	}
	if err := reaches(pod, setupContainer, wire.NotReached, 2); errors.Is(err, errTimeout) {
		return errors.New("the cluster does not enforce NetworkPolicy: a pod that one cuts off still reached another; install a network plug-in that does, such as Calico or Cilium")
	} else if err != nil {
		return err
	}
	if err := reaches(witness, witnessContainer, wire.Reached, 1); err != nil {
		return fmt.Errorf("the pod with which its network was tested stopped listening (%w); try again", err)
	}
	return nil
}
