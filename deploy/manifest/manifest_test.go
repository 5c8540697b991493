package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func shipped(t *testing.T) (string, manifest) {
	t.Helper()
	text, err := os.ReadFile("../kubernetes.yaml")
	if err != nil {
		t.Fatal(err)
	}
	m, err := decode(text)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), m
}

func hold(t *testing.T, rules map[string]bool) {
	t.Helper()
	for rule, holds := range rules {
		if !holds {
			t.Error("not so:", rule)
		}
	}
}

func TestASlipInTheManifestIsRefused(t *testing.T) {
	text, _ := shipped(t)
	for _, slip := range []struct{ right, wrong, says string }{
		{"livenessProbe:", "livelinessProbe:", "livelinessProbe"},
		{"runAsNonRoot:", "runasnonroot:", "runasnonroot"},
		{"replicas: 2", "replicas: 2\n  replicas: 3", "already set"},
		{`value: "1"`, "value: 1", "cannot unmarshal number"},
		{"apps/v1", "apps/v1beta2", "unexpected kind"},
	} {
		_, err := decode([]byte(strings.Replace(text, slip.right, slip.wrong, 1)))
		if err == nil || !strings.Contains(err.Error(), slip.says) {
			t.Errorf("%q gave %v, want %q", slip.wrong, err, slip.says)
		}
	}
}

func TestThePodIsRestricted(t *testing.T) {
	_, m := shipped(t)
	spec := m.set.Spec.Template.Spec
	all, own := spec.SecurityContext, spec.Containers[0].SecurityContext
	hold(t, map[string]bool{
		"it shares no namespace with the host": !spec.HostNetwork && !spec.HostPID && !spec.HostIPC,
		"it is not root":                       ptr.Deref(all.RunAsNonRoot, false) && ptr.Deref(all.RunAsUser, 0) != 0 && own.RunAsUser == nil,
		"it has a seccomp profile":             all.SeccompProfile.Type == corev1.SeccompProfileTypeRuntimeDefault && own.SeccompProfile == nil,
		"it gains no rights":                   !ptr.Deref(own.AllowPrivilegeEscalation, true) && !ptr.Deref(own.Privileged, false),
		"it has no capability":                 slices.Contains(own.Capabilities.Drop, "ALL") && len(own.Capabilities.Add) == 0,
		"its root is read-only":                ptr.Deref(own.ReadOnlyRootFilesystem, false),
		"it mounts nothing of the host": !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
			return v.EmptyDir == nil && v.ConfigMap == nil && v.Secret == nil
		}),
	})
}

func TestItsTokenReachesOnlySandboxes(t *testing.T) {
	_, m := shipped(t)
	sandboxes, subjects := m.namespace.Name, m.binding.Subjects
	hold(t, map[string]bool{
		"the pod has the account":                       m.set.Spec.Template.Spec.ServiceAccountName == m.account.Name,
		"only that account has the role":                len(subjects) == 1 && subjects[0].Name == m.account.Name && m.binding.RoleRef.Name == m.role.Name,
		"the role is for the sandboxes' namespace":      m.role.Namespace == sandboxes && m.binding.Namespace == sandboxes && m.binding.RoleRef.Kind == "Role",
		"the supervisors are in another":                m.set.Namespace != sandboxes && subjects[0].Namespace != sandboxes,
		"no pod there may be privileged":                m.namespace.Labels["pod-security.kubernetes.io/enforce"] == "baseline",
		"sandboxes fall back on the supervisor's image": m.defaults.Data["HERMES_IMAGE"] == m.set.Spec.Template.Spec.Containers[0].Image,
	})
	for _, rule := range m.role.Rules {
		all := slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs)
		hold(t, map[string]bool{
			"it has no wildcard, and reads no Secret": !slices.Contains(all, "*") && !slices.Contains(all, "secrets"),
			"it changes no NetworkPolicy":             !slices.Contains(all, "networkpolicies") || slices.Equal(rule.Verbs, []string{"list"}),
		})
	}
	for _, policy := range m.policies {
		hold(t, map[string]bool{policy.Name + " allows sandboxes nothing": policy.Namespace == sandboxes && len(policy.Spec.Ingress)+len(policy.Spec.Egress) == 0})
	}
}

func TestItsPartsFitTogether(t *testing.T) {
	_, m := shipped(t)
	set, labels := m.set.Spec, m.set.Spec.Template.Labels
	p := forDocker(set)
	unmounted := make(map[string]bool)
	for _, volume := range set.Template.Spec.Volumes {
		unmounted[volume.Name] = true
	}
	for _, claim := range set.VolumeClaimTemplates {
		unmounted[claim.Name] = true
	}
	for _, mount := range set.Template.Spec.Containers[0].VolumeMounts {
		hold(t, map[string]bool{"there is a volume " + mount.Name: unmounted[mount.Name]})
		delete(unmounted, mount.Name)
	}
	hold(t, map[string]bool{
		"every volume is mounted":              len(unmounted) == 0,
		"the set selects its pods":             len(labels) > 0 && maps.Equal(set.Selector.MatchLabels, labels),
		"the service selects them":             maps.Equal(m.service.Spec.Selector, labels),
		"the set's service is headless":        set.ServiceName == m.service.Name && m.service.Spec.ClusterIP == corev1.ClusterIPNone,
		"each replica has a data volume":       slices.Equal(p.Claims, []string{"/opt/data"}),
		"there are three probes":               p.Startup != nil && p.Liveness != nil && p.Readiness != nil,
		"gateways get their 25 s when it ends": ptr.Deref(set.Template.Spec.TerminationGracePeriodSeconds, 0) > 25,
	})
}
