package config

import "slices"

// overlay merges one file's tree over those before it.
func overlay(root, file *node) {
	// Checks and only_if_set describe one program, so they go when it is replaced.
	if replaces(root, file, "app") || replaces(root.child("gateway"), file.child("gateway"), "command") {
		dropChecks(root.child("gateway"))
	}
	if old, next := root.child("services"), file.child("services"); old != nil && next != nil {
		index := old.index()
		for _, e := range next.entries {
			if i, ok := index[e.key]; ok && replaces(old.entries[i].value, e.value, "command") {
				dropChecks(old.entries[i].value)
			}
		}
	}
	merge(root, file)
}

// replaces reports whether next gives key a value other than the one in old.
func replaces(old, next *node, key string) bool {
	if old == nil || next == nil {
		return false
	}
	was, is := old.child(key), next.child(key)
	return is != nil && is.kind != nullNode && (was == nil || !sameValue(was, is))
}

func sameValue(a, b *node) bool {
	return a.kind == b.kind && a.text == b.text && slices.EqualFunc(a.items, b.items, sameValue)
}

func dropChecks(service *node) {
	if service != nil {
		service.entries = slices.DeleteFunc(service.entries, func(e entry) bool {
			return e.key == "ready" || e.key == "health" || e.key == "only_if_set"
		})
	}
}

// merge puts the entries of next into old, key by key. A null removes its key.
func merge(old, next *node) {
	index := old.index()
	for _, e := range next.entries {
		i, found := index[e.key]
		if !found {
			i = len(old.entries)
			old.entries = append(old.entries, e)
		}
		if e.value.kind != mapNode {
			old.entries[i] = e
			continue
		}
		if !found || old.entries[i].value.kind != mapNode {
			old.entries[i] = entry{key: e.key, at: e.at, value: &node{kind: mapNode, at: e.at, key: e.key}}
		}
		merge(old.entries[i].value, e.value)
	}
	old.entries = slices.DeleteFunc(old.entries, func(e entry) bool { return e.value.kind == nullNode })
}

func (n *node) index() map[string]int {
	index := make(map[string]int, len(n.entries))
	for i, e := range n.entries {
		index[e.key] = i
	}
	return index
}
