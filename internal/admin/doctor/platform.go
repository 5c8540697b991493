package doctor

import (
	"context"
	"slices"
)

// checkPlatform names each engine even where it has advice, because a report of a fault needs the name.
func (e *examiner) checkPlatform(context.Context) string {
	var named []string
	for _, p := range e.profiles {
		if p.diagnosis == nil || p.diagnosis.Platform == "" {
			continue
		}
		if name := p.diagnosis.Platform; !slices.Contains(named, name) {
			named = append(named, name)
			e.add(Finding{Level: OK, Message: name})
		}
		for _, advice := range p.diagnosis.Advice {
			level := Note
			if advice.Serious {
				level = Warning
			}
			e.addFor(p, Finding{Level: level, Message: advice.Problem, Fix: advice.Fix})
		}
	}
	return ""
}
