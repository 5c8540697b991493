package config

import (
	"slices"
	"strings"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/text/suggest"
)

// checkNeeds reports names of services that do not exist, and a cycle. It joins the two ends of each pipe.
func (d *decoder) checkNeeds(c *Config) {
	byName := make(map[string]*service, len(c.services))
	names := make([]string, len(c.services))
	specs := make([]*services.Spec, len(c.services))
	for i, s := range c.services {
		byName[s.Name], names[i], specs[i] = s, s.Name, &s.Spec
	}
	for _, s := range c.all() {
		for i, need := range s.Needs {
			if byName[need] == nil && !d.full() {
				d.fail(s.needsAt[i], "%s needs %q, which is not a service in this configuration%s", s.Name, need, suggest.Hint(need, names))
			}
		}
		for i, name := range s.After {
			if byName[name] == nil && !d.full() {
				d.fail(s.afterAt[i], "%s comes after %q, which is not a service in this configuration%s", s.Name, name, suggest.Hint(name, names))
			}
		}
		for i, name := range slices.Concat(s.Needs, s.After) {
			if other := byName[name]; other != nil && other.Schedule != nil {
				d.fail(slices.Concat(s.needsAt, s.afterAt)[i], "%s would wait for %s, which runs only on its schedule; put both in one command", s.Name, name)
			}
		}
		switch reader := byName[s.PipeTo]; {
		case s.PipeTo == "" || d.full():
		case reader == nil:
			d.fail(s.pipeToAt, "%s is piped to %q, which is not a service in this configuration%s", s.Name, s.PipeTo, suggest.Hint(s.PipeTo, names))
		case reader.Oneshot:
			d.fail(s.pipeToAt, "%s is piped to %s, a oneshot, which would have ended before; make that one a longrun", s.Name, s.PipeTo)
		default:
			reader.Piped = true
			s.After, s.afterAt = append(s.After, s.PipeTo), append(s.afterAt, s.pipeToAt)
		}
	}
	if cycle := services.FindCycle(specs); cycle != nil {
		s := byName[cycle[0]]
		at := slices.Concat(s.needsAt, s.afterAt)[slices.Index(slices.Concat(s.Needs, s.After), cycle[1])]
		d.fail(at, "these services need one another, so none could start: %s; remove one of the needs", strings.Join(cycle, " -> "))
	}
}
