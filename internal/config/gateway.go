package config

import (
	"slices"
	"strings"

	"hermes-supervisor/internal/services"
)

// The marks that a gateway's template may hold.
const (
	profileMark = "{profile}"
	socketMark  = "{socket}"
)

// Gateway returns the template filled in for one profile. The caller names the service and adds
// what depends on the profile's folder.
func (r *Resolved) Gateway(profile, socket string) services.Spec {
	fill := strings.NewReplacer(profileMark, profile, socketMark, socket).Replace
	fillAll := func(texts []string) []string {
		texts = slices.Clone(texts)
		for i := range texts {
			texts[i] = fill(texts[i])
		}
		return texts
	}
	fillCheck := func(c services.Check) services.Check {
		return services.Check{TCP: c.TCP, HTTP: fill(c.HTTP), Socket: fill(c.Socket), Exec: fillAll(c.Exec)}
	}
	spec := r.gateway.Spec
	p := &spec.Process
	p.Command, p.Env, p.Dir, p.EnvFile = fillAll(p.Command), fillAll(p.Env), fill(p.Dir), fill(p.EnvFile)
	p.EnvFileAsRoot = p.EnvFileAsRoot && r.onlyRootChooses(*p)
	if spec.Ready.Check != nil {
		spec.Ready.Check = new(fillCheck(*spec.Ready.Check))
	}
	if spec.Health != nil {
		spec.Health = new(*spec.Health)
		spec.Health.Check = fillCheck(spec.Health.Check)
	}
	if spec.Finish != nil {
		spec.Finish = new(*spec.Finish)
		spec.Finish.Command = fillAll(spec.Finish.Command)
	}
	return spec
}
