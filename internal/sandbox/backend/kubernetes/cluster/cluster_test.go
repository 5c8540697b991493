package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/testutil/check"
)

var owner = link.Owner{Install: "install", Profile: "coder", Task: "default"}

func TestAnyNameMakesALabelOfItsOwn(t *testing.T) {
	names := rapid.OneOf(rapid.StringN(1, 80, 200), rapid.StringMatching(`[-_.a]{1,70}`))
	rapid.Check(t, func(t *rapid.T) {
		one, other := names.Draw(t, "one"), names.Draw(t, "other")
		if problems := content.IsLabelValue(labelValue(one)); len(problems) > 0 || labelValue(one) == "" {
			t.Fatalf("%q: %v", labelValue(one), problems)
		}
		if one != other && labelValue(one) == labelValue(other) {
			t.Fatalf("both are %q", labelValue(one))
		}
	})
}

func TestOnlyPoliciesThatAllowNothingCutAPodOff(t *testing.T) {
	pod, closed := newPod(owner, link.Plan{CutOff: true}), *newPolicy()
	onlyIngress, opensAll := *newPolicy(), networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "allow-dns"}}
	onlyIngress.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
	opensAll.Spec.PolicyTypes, opensAll.Spec.Egress = []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}, []networkingv1.NetworkPolicyEgressRule{{}}
	opensOthers := *opensAll.DeepCopy()
	opensOthers.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: labelNetwork, Operator: metav1.LabelSelectorOpDoesNotExist}}

	check.Must(t, judgePolicies([]networkingv1.NetworkPolicy{onlyIngress, opensOthers, closed}, pod))
	check.Contains(t, fmt.Sprint(judgePolicies([]networkingv1.NetworkPolicy{closed, opensAll}, pod)), "allow-dns")
	check.Equal(t, errors.Is(judgePolicies([]networkingv1.NetworkPolicy{onlyIngress, opensOthers}, pod), errNoPolicy), true)
	check.Equal(t, errors.Is(judgePolicies(nil, pod), errNoPolicy), true)
}

func TestWhatANewValueDoesToAPod(t *testing.T) {
	for name, test := range map[string]struct {
		change   func(*link.Plan)
		replaces bool
		pending  string
	}{
		"nothing":         {change: func(*link.Plan) {}},
		"no network":      {change: func(p *link.Plan) { p.CutOff = true }, replaces: true},
		"no claim":        {change: func(p *link.Plan) { p.Persistent = false }, replaces: true},
		"a user":          {change: func(p *link.Plan) { p.User = &link.User{UID: 5} }, replaces: true},
		"a runtime class": {change: func(p *link.Plan) { p.RuntimeClass = "gvisor" }, replaces: true},
		"an image":        {change: func(p *link.Plan) { p.Image = "other" }, pending: "terminal.docker_image (other)"},
		"memory":          {change: func(p *link.Plan) { p.MemoryMB = 64 }, pending: "terminal.container_memory"},
		"no CPU limit":    {change: func(p *link.Plan) { p.MilliCPU = 0 }, pending: "a limit of 0"},
		"other nodes":     {change: func(p *link.Plan) { p.NodeSelector = map[string]string{"a": "b"} }, pending: "kubernetes_node_selector"},
		"isolated":        {change: func(p *link.Plan) { p.Image, p.Strict = "other", true }, replaces: true, pending: "docker_image"},
	} {
		plan := link.Plan{Image: "image", MilliCPU: 1000, MemoryMB: 512, Persistent: true}
		have := newPod(owner, plan)
		test.change(&plan)
		want := newPod(owner, plan)
		pending := strings.Join(differences(have, want), ", ")
		if mustReplace(have, want, plan) != test.replaces || !strings.Contains(pending, test.pending) || test.pending == "" && pending != "" {
			t.Errorf("%s: replaced %t, pending %q", name, !test.replaces, pending)
		}
	}
}

func TestAPodThatHasLostItsLabelTakesNoCommand(t *testing.T) {
	plan := link.Plan{CutOff: true}
	have := newPod(owner, plan)
	have.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: sandboxContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	check.Equal(t, mustReplace(have, newPod(owner, plan), plan), true)
	have.Labels[labelNetwork] = noNetwork
	check.Equal(t, mustReplace(have, newPod(owner, plan), plan), false)
}

func TestAnEndedPodSaysWhy(t *testing.T) {
	ended := func(reason string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: sandboxContainer, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: reason}}}}
	}
	for says, status := range map[string]corev1.PodStatus{
		"terminal.container_memory (OOMKilled)": {Phase: corev1.PodRunning, ContainerStatuses: ended("OOMKilled")},
		"code 137 (Error)":                      {Phase: corev1.PodFailed, ContainerStatuses: ended("Error")},
		"Evicted: low on disk":                  {Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on disk", ContainerStatuses: ended("Error")},
	} {
		pod := &corev1.Pod{Status: status}
		if stateOf(pod) != link.StateExited || !strings.Contains(whyEnded(pod), says) {
			t.Errorf("%s, %q; want %q", stateOf(pod), whyEnded(pod), says)
		}
	}
}

func TestOnlyAWarningThatStopsAPodIsAReason(t *testing.T) {
	for reason, want := range map[string]bool{
		"MissingClusterDNS": true, "DNSConfigForming": true, "FailedToRetrieveImagePullSecret": true,
		"FailedMount": false, "FailedCreatePodSandBox": false, "FailedScheduling": false, "NetworkNotReady": false,
	} {
		if isHarmlessWarning(corev1.Event{Type: corev1.EventTypeWarning, Reason: reason}) != want {
			t.Errorf("%s: got the opposite", reason)
		}
	}
}
