package services

import "slices"

// MaxExits is how many exits of each service are kept.
const MaxExits = 100

// Exits returns the recent exits of a service's main process, the oldest first.
func (l *Loop) Exits(name string) (exits []Exit, err error) {
	err = l.withService(name, func(s *service) { exits = slices.Clone(s.exits) })
	return exits, err
}

// ClearExits forgets them.
func (l *Loop) ClearExits(name string) error {
	return l.withService(name, func(s *service) { s.exits = nil })
}

func (l *Loop) withService(name string, use func(*service)) error {
	err := ErrClosed
	l.call(func() {
		if _, err = l.lookup(name); err == nil {
			use(l.machine.services[name])
		}
	})
	return err
}
