package main

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// pod is a replica in Docker's terms. What a cluster would provide is named by its path, for the caller to mount.
type pod struct {
	Flags                        []string
	FSGroup                      int64
	Claims, EmptyDirs, Secrets   []string
	Startup, Liveness, Readiness []string
}

func forDocker(set appsv1.StatefulSetSpec) pod {
	spec := set.Template.Spec
	c := spec.Containers[0]
	security := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	p := pod{
		FSGroup: ptr.Deref(security.FSGroup, 0),
		Startup: command(c.StartupProbe), Liveness: command(c.LivenessProbe), Readiness: command(c.ReadinessProbe),
	}
	p.restrict(security, ptr.Deref(c.SecurityContext, corev1.SecurityContext{}))
	p.flag("--stop-timeout=%d", ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	p.flag("--memory=%d", c.Resources.Limits.Memory().Value())
	for _, variable := range c.Env {
		p.flag("--env=%s=%s", variable.Name, variable.Value)
	}
	for _, mount := range c.VolumeMounts {
		p.mount(set, mount)
	}
	return p
}

func (p *pod) flag(format string, args ...any) {
	p.Flags = append(p.Flags, fmt.Sprintf(format, args...))
}

// restrict adds nothing for seccomp: RuntimeDefault is what Docker applies unasked.
func (p *pod) restrict(all corev1.PodSecurityContext, own corev1.SecurityContext) {
	p.flag("--user=%d:%d", ptr.Deref(own.RunAsUser, ptr.Deref(all.RunAsUser, 0)), ptr.Deref(own.RunAsGroup, ptr.Deref(all.RunAsGroup, 0)))
	p.flag("--group-add=%d", p.FSGroup)
	p.flag("--read-only=%t", ptr.Deref(own.ReadOnlyRootFilesystem, false))
	p.flag("--security-opt=no-new-privileges=%t", !ptr.Deref(own.AllowPrivilegeEscalation, true))
	capabilities := ptr.Deref(own.Capabilities, corev1.Capabilities{})
	for _, name := range capabilities.Drop {
		p.flag("--cap-drop=%s", name)
	}
	for _, name := range capabilities.Add {
		p.flag("--cap-add=%s", name)
	}
}

func (p *pod) mount(set appsv1.StatefulSetSpec, mount corev1.VolumeMount) {
	for _, claim := range set.VolumeClaimTemplates {
		if claim.Name == mount.Name {
			p.Claims = append(p.Claims, mount.MountPath)
		}
	}
	for _, volume := range set.Template.Spec.Volumes {
		switch {
		case volume.Name != mount.Name:
		case volume.EmptyDir != nil:
			p.EmptyDirs = append(p.EmptyDirs, mount.MountPath)
		case volume.Secret != nil:
			p.Secrets = append(p.Secrets, mount.MountPath)
		case volume.ConfigMap != nil:
			p.flag("--tmpfs=%s:ro", mount.MountPath)
		}
	}
}

func command(probe *corev1.Probe) []string {
	if probe == nil || probe.Exec == nil {
		return nil
	}
	return probe.Exec.Command
}
