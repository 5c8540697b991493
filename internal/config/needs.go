package config

import (
	"slices"
	"strings"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/suggest"
)

// checkNeeds reports needs that do not exist, and a cycle.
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
	}
	if cycle := services.FindCycle(specs); cycle != nil {
		s := byName[cycle[0]]
		d.fail(s.needsAt[slices.Index(s.Needs, cycle[1])], "these services need one another, so none could start: %s; remove one of the needs", strings.Join(cycle, " -> "))
	}
}
