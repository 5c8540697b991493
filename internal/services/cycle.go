package services

import "slices"

// FindCycle returns a chain of Needs and After that ends where it began, or nil. The machine
// must only be given specs that have none.
func FindCycle(specs []*Spec) []string {
	needs := make(map[string][]string, len(specs))
	for _, spec := range specs {
		needs[spec.Name] = slices.Concat(spec.Needs, spec.After)
	}
	// onPath is true for a service that is being visited, and false for one that has been.
	onPath := make(map[string]bool, len(specs))
	var path []string
	var visit func(name string) []string
	visit = func(name string) []string {
		if open, seen := onPath[name]; open {
			return append(path[slices.Index(path, name):], name)
		} else if seen {
			return nil
		}
		onPath[name], path = true, append(path, name)
		for _, need := range needs[name] {
			if cycle := visit(need); cycle != nil {
				return cycle
			}
		}
		onPath[name], path = false, path[:len(path)-1]
		return nil
	}
	for _, spec := range specs {
		if cycle := visit(spec.Name); cycle != nil {
			return cycle
		}
	}
	return nil
}
