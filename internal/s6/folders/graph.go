package folders

import (
	"maps"
	"slices"

	"hermes-supervisor/internal/services"
)

// Graph is how the services of s6-rc.d depend on one another. The zero value has none.
type Graph struct {
	// AfterLegacy names the services that depend on those of services.d.
	AfterLegacy []string
	// BeforeInit names the services that cont-init.d depends on.
	BeforeInit []string

	// members holds, for each service and bundle, the longruns and oneshots that it stands for.
	members map[string][]string
	needs   map[string][]string
	// order has each longrun and oneshot after those that it depends on.
	order []string
}

func (g *Graph) sort() {
	seen := make(map[string]bool)
	var visit func(name string)
	visit = func(name string) {
		if !seen[name] {
			seen[name] = true
			for _, need := range g.needs[name] {
				visit(need)
			}
			g.order = append(g.order, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.needs)) {
		visit(name)
	}
}

// All returns every longrun and oneshot, each after those that it depends on.
func (g *Graph) All() []string { return slices.Clone(g.order) }

// Select returns the longruns and oneshots that some names stand for, or a *services.UnknownError.
func (g *Graph) Select(names ...string) ([]string, error) {
	chosen := make(map[string]bool)
	for _, name := range names {
		members, known := g.members[name]
		if !known {
			return nil, &services.UnknownError{Name: name, Known: slices.Sorted(maps.Keys(g.members))}
		}
		mark(chosen, members)
	}
	return g.inOrder(chosen), nil
}

// Needed returns some services with all that they depend on, in the order in which to start them.
func (g *Graph) Needed(names []string) []string {
	chosen := make(map[string]bool)
	mark(chosen, names)
	for _, name := range slices.Backward(g.order) {
		if chosen[name] {
			mark(chosen, g.needs[name])
		}
	}
	return g.inOrder(chosen)
}

// Needing returns some services with all that depends on them, in the order in which to stop them.
func (g *Graph) Needing(names []string) []string {
	chosen := make(map[string]bool)
	mark(chosen, names)
	for _, name := range g.order {
		chosen[name] = chosen[name] || slices.ContainsFunc(g.needs[name], func(need string) bool { return chosen[need] })
	}
	stops := g.inOrder(chosen)
	slices.Reverse(stops)
	return stops
}

func (g *Graph) inOrder(chosen map[string]bool) []string {
	return slices.DeleteFunc(g.All(), func(name string) bool { return !chosen[name] })
}

func mark(set map[string]bool, names []string) {
	for _, name := range names {
		set[name] = true
	}
}
