package cluster

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/testutil/check"
)

func TestAPodHasItsPullSecretsAndNodeLabels(t *testing.T) {
	var plan link.Plan
	plan.PullSecrets, plan.NodeSelector = []string{"hub", "own"}, map[string]string{"pool": "a"}
	spec := newSpec(plan)
	check.Equal(t, slices.Equal(spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "hub"}, {Name: "own"}}), true)
	check.Equal(t, spec.NodeSelector["pool"], "a")
}
