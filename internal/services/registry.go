package services

import (
	"cmp"
	"time"
)

// apply brings the set of services in line with an Apply event.
func (m *Machine) apply(event Apply) {
	if m.closing {
		return
	}
	for _, name := range event.Remove {
		if s := m.services[name]; s != nil {
			s.removed, s.wanted, s.why = true, false, cmp.Or(event.Reason, "removed from the configuration")
			m.touch(s)
		}
	}
	var holding []*service
	for _, spec := range event.Specs {
		s := m.services[spec.Name]
		if s == nil {
			s = &service{spec: spec, state: Stopped, since: m.now}
			m.services[spec.Name] = s
			s.enable(spec.Enabled, event.Reason)
		} else {
			m.link(s, false)
			m.update(s, spec, event.Reason)
		}
		if s.state.active() || s.holds != nil {
			holding = append(holding, s)
		}
		m.link(s, true)
		m.emit(Registered{Spec: spec})
		m.touch(s)
		m.touchDependents(s)
	}
	// Holds follow the new needs, which have no cycle; a mix of old and new ones could have.
	for _, s := range holding {
		m.hold(s)
	}
}

// update gives s a new spec. What an operator asked for stands, unless `enabled` itself changed.
func (m *Machine) update(s *service, spec *Spec, reason string) {
	if s.removed || s.spec.Enabled != spec.Enabled {
		s.removed = false
		s.enable(spec.Enabled, reason)
	}
	changed := !sameRun(*s.spec, *spec)
	if old, next := s.spec.Schedule, spec.Schedule; next == nil {
		s.plan = plan{}
	} else if old == nil || old.Text != next.Text {
		s.plan.next = time.Time{}
	}
	s.spec = spec
	if changed && s.wanted {
		s.why = "its configuration changed"
		m.resetBackoff(s, true)
	} else if changed && s.state.active() {
		s.renew = "its configuration changed" // It may be wanted again before it has stopped.
	}
}

func (s *service) enable(enabled bool, reason string) {
	s.wanted, s.once, s.why = enabled, false, cmp.Or(reason, "disabled in the configuration")
	if enabled {
		s.why = cmp.Or(reason, "enabled in the configuration")
	}
}

// forget drops a removed service that has come to rest.
func (m *Machine) forget(s *service) {
	m.link(s, false)
	delete(m.services, s.spec.Name)
	m.touchDependents(s)
	m.note(s, KindRemoved, false, "unregistered: "+s.why)
	m.emit(Unregistered{Name: s.spec.Name})
}
