package kubernetes

import (
	"cmp"
	"context"
	"os"
	"slices"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/settings"
)

// Status implements sandbox.Backend.
func (b *Backend) Status(ctx context.Context, s settings.Settings, task string) (sandbox.Status, error) {
	req, err := b.request(link.OpStatus, s, task)
	if err != nil {
		return sandbox.Status{}, err
	}
	reply, err := b.ask(ctx, req)
	status := reply.Status
	status.Notices, status.MissingEnv = append(status.Notices, unapplied(s, true)...), s.MissingSkillEnv()
	return status, err
}

// pods lists an owner's pods, but for those that are already on their way out.
func (b *Backend) pods(ctx context.Context, s settings.Settings, owner link.Owner) (pods []link.Pod, err error) {
	err = b.inEachNamespace(s, func(namespace string) error {
		reply, err := b.ask(ctx, link.Request{Op: link.OpList, Namespace: namespace, Owner: owner})
		pods = append(pods, reply.Pods...)
		return err
	})
	slices.SortFunc(pods, func(p, q link.Pod) int {
		x, y := p.Sandbox, q.Sandbox
		return cmp.Or(cmp.Compare(x.Profile, y.Profile), cmp.Compare(x.Task, y.Task), cmp.Compare(x.ContainerID, y.ContainerID))
	})
	// The default namespace may also have been named.
	pods = slices.CompactFunc(pods, func(p, q link.Pod) bool { return p.Sandbox.ContainerID == q.Sandbox.ContainerID })
	return slices.DeleteFunc(pods, func(p link.Pod) bool { return p.Sandbox.State == link.StateRemoving }), err
}

// List returns the profile's sandboxes or, with all, every sandbox in its namespaces.
func (b *Backend) List(ctx context.Context, s settings.Settings, all bool) (list []sandbox.Sandbox, err error) {
	owner, err := b.owner("")
	if err != nil {
		return nil, err
	}
	searched := owner
	if all {
		searched = link.Owner{}
	}
	pods, err := b.pods(ctx, s, searched)
	for _, pod := range pods {
		pod.Sandbox.Foreign = pod.Install != owner.Install
		list = append(list, pod.Sandbox)
	}
	return list, err
}

// Engine implements driver.Driver.
func (b *Backend) Engine(s settings.Settings) string {
	kubeconfig, _ := b.kubeconfig() // Diagnose reports it.
	return kubeconfig + " " + s.Kubernetes.Namespace
}

// RemoteWorkspaces implements driver.Driver.
func (*Backend) RemoteWorkspaces(s settings.Settings) string {
	if !s.Persistent {
		return ""
	}
	return "claims in the Kubernetes cluster"
}

// Diagnose implements driver.Driver.
func (b *Backend) Diagnose(ctx context.Context, s settings.Settings) (driver.Diagnosis, error) {
	req, err := b.request(link.OpDiagnose, s, sandbox.DefaultTask)
	if err != nil {
		return driver.Diagnosis{}, err
	}
	reply, err := b.ask(ctx, req)
	if err != nil {
		return driver.Diagnosis{}, err
	}
	d := driver.Diagnosis{Host: reply.Diagnosis.Host, Platform: reply.Diagnosis.Platform, Advice: reply.Diagnosis.Advice}
	if s.Pids > 0 {
		d.Unsupported = []driver.Limit{{Key: "container_pids", Needs: pidsAdvice, Common: true}}
	}
	if os.Getenv("DOCKER_HOST") != "" {
		d.Advice = append(d.Advice, driver.Advice{
			Problem: "DOCKER_HOST is set, but sandboxes are pods, which do not have the workspaces on that engine",
			Fix:     "to keep that engine, " + s.HowToSet("backend", settings.DefaultBackend),
		})
	}
	rule := b.reapRule(s, sandbox.ReapOptions{})
	for _, pod := range reply.Pods {
		box := pod.Sandbox
		if box.Foreign = pod.Install != req.Owner.Install; box.Foreign {
			d.Foreign = append(d.Foreign, box)
			continue
		}
		if d.Own = append(d.Own, box); box.Profile == b.profile.Name && rule.takes(pod) {
			d.Abandoned = append(d.Abandoned, box)
		}
	}
	return d, nil
}
