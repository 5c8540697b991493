package services

import (
	"fmt"
	"slices"
)

// links is a service's place among those that it needs and those that need it.
type links struct {
	// withdrawn is set when it, or something that it needs, is not to be up.
	withdrawn bool
	// blocked is set while it waits for something that is not on its way up.
	blocked bool
	// holds lists the needs that may not stop before it has. holders counts those who hold it.
	holds   []*service
	holders int
}

// link enters or, with add false, removes s among the dependents of its needs.
func (m *Machine) link(s *service, add bool) {
	for _, name := range slices.Concat(s.spec.Needs, s.spec.After) {
		set := m.dependents[name]
		switch {
		case !add:
			if delete(set, s); len(set) == 0 {
				delete(m.dependents, name)
			}
		case set == nil:
			m.dependents[name] = map[*service]struct{}{s: {}}
		default:
			set[s] = struct{}{}
		}
	}
}

func (m *Machine) touchDependents(s *service) {
	for dependent := range m.dependents[s.spec.Name] {
		m.touch(dependent)
	}
}

// hold keeps the needs of s from stopping before it.
func (m *Machine) hold(s *service) {
	m.release(s)
	m.holdAlso(s, s.spec.Needs)
}

func (m *Machine) holdAlso(s *service, names []string) {
	for _, name := range names {
		if need := m.services[name]; need != nil {
			need.holders++
			s.holds = append(s.holds, need)
		}
	}
}

func (m *Machine) release(s *service) {
	for _, need := range s.holds {
		if need.holders--; need.holders == 0 {
			m.touch(need)
		}
	}
	s.holds = nil
}

// withdrawal says why s is not to be up, or "" when it is.
func (m *Machine) withdrawal(s *service) string {
	switch {
	case m.closing:
		return "the supervisor is shutting down"
	case !s.wanted:
		return s.why
	}
	for _, name := range s.spec.Needs {
		if need := m.services[name]; need == nil || need.withdrawn {
			return fmt.Sprintf("needs %s, which is being stopped", name)
		}
	}
	return ""
}

// unmet says which need keeps s from starting, or "" when none does. A need that blocks it is
// named before one that is on its way.
func (m *Machine) unmet(s *service) (reason string, blocked bool) {
	for _, name := range s.spec.Needs {
		need := m.services[name]
		switch {
		case need == nil:
			return fmt.Sprintf("needs %s, which does not exist", name), true
		case need.state == Failed:
			return fmt.Sprintf("needs %s, which failed", name), true
		case need.state == Backoff:
			return fmt.Sprintf("needs %s, which exited and waits to be restarted", name), true
		case !need.wanted:
			return fmt.Sprintf("needs %s, which is stopped", name), true
		case need.blocked || need.withdrawn:
			return fmt.Sprintf("needs %s, which cannot start either", name), true
		case reason == "" && (need.renew != "" || (need.state != Running && need.state != Done)):
			reason = fmt.Sprintf("needs %s, which is not up yet", name)
		}
	}
	for _, name := range s.spec.After {
		switch earlier := m.services[name]; {
		case earlier == nil || !earlier.wanted || earlier.cameUp:
		case earlier.state == Failed:
			return fmt.Sprintf("comes after %s, which failed", name), true
		case earlier.state == Backoff:
			return fmt.Sprintf("comes after %s, which exited before it was up", name), true
		case earlier.blocked:
			return fmt.Sprintf("comes after %s, which cannot start either", name), true
		case reason == "":
			reason = fmt.Sprintf("comes after %s, which is not up yet", name)
		}
	}
	return reason, false
}

// raiseNeeds makes all that s needs, however indirectly, wanted up.
func (m *Machine) raiseNeeds(s *service, seen map[*service]bool) {
	for _, name := range s.spec.Needs {
		need := m.services[name]
		if need == nil || need.removed || seen[need] {
			continue
		}
		seen[need] = true
		m.raiseNeeds(need, seen)
		if !need.wanted {
			need.wanted, need.why = true, "needed by "+s.spec.Name
			m.touch(need)
		}
	}
}
