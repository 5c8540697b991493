package config

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/text/parse"
)

const isolationVariable = "HERMES_ISOLATION"

// isolation reads the block, which may be nil, and checks it even when isolation is off. The block and
// the variable can each turn isolation on, and neither can turn off what the other asks for.
func (d *decoder) isolation(n *node, c *Config) {
	p, on := &policy.Policy{Volume: c.DataDir, Granted: grantedBy(c.Terminal)}, false
	enable := func(n *node) { on, c.isolationAt = d.flag(n), n.at }
	if n != nil && n.kind == textNode {
		enable(n)
	} else if n != nil {
		d.fields(n, "isolation", []field{
			{"enabled", enable},
			{"images", func(n *node) { p.Images = parsedList(d, n, policy.ParseImage) }},
			{"mounts", func(n *node) { p.Mounts = d.mounts(n) }},
			{"flags", func(n *node) { p.Flags = parsedList(d, n, policy.ParseFlag) }},
			{"env", func(n *node) { p.Env = parsedList(d, n, variableName) }},
			{"home_sockets", func(n *node) { p.HomeSockets = d.flag(n) }},
			{"limits", func(n *node) { p.Limits = d.limits(n) }},
			{"profiles", func(n *node) { p.Profiles = d.pinnedProfiles(n) }},
		})
	}
	if text := strings.TrimSpace(d.getenv(isolationVariable)); text != "" {
		asked, err := parse.Switch(text)
		if err != nil {
			d.fail(place{file: isolationVariable}, "%v", err)
		}
		on = on || asked
	}
	if !on {
		c.IdlePolicy = n != nil && c.isolationAt == place{} && d.getenv(isolationVariable) == ""
		return
	}
	if c.Isolation = p; c.gateway != nil {
		for _, entry := range c.gateway.Process.Env {
			name, _, _ := strings.Cut(entry, "=")
			p.Own = append(p.Own, name)
		}
	}
}

// listItems takes a single value for a list of one.
func (d *decoder) listItems(n *node) []*node {
	if n.kind == textNode {
		return []*node{n}
	}
	d.is(n, listNode)
	return n.items
}

// parsedList is never nil.
func parsedList[T any](d *decoder, n *node, parse func(string) (T, error)) []T {
	values := []T{}
	for _, item := range d.listItems(n) {
		values = append(values, parsed(d, item, parse))
	}
	return values
}

func variableName(text string) (string, error) {
	if !regexp.MustCompile(`^[a-zA-Z_]\w*$`).MatchString(text) {
		return "", fmt.Errorf("%.40q is not a variable's name; list names alone, such as TZ", strings.SplitAfter(text, "=")[0])
	}
	return text, nil
}

func (d *decoder) mounts(n *node) []policy.Mount {
	mounts := parsedList(d, n, policy.ParseMount)
	for i, inner := range mounts {
		if at := slices.IndexFunc(mounts, func(m policy.Mount) bool { return m.Source != "" && m.Exposes(inner) }); at >= 0 {
			d.fail(n.items[i].at, "mounts: a sandbox that writes to %s could put a link in the place of %s; remove one, or add :ro to the first",
				mounts[at].Source, inner.Source)
		}
	}
	return mounts
}

// limits reads each limit as the key of `terminal:` that it bounds.
func (d *decoder) limits(n *node) (limits policy.Limits) {
	as := func(key string, n *node) settings.Settings {
		return parsed(d, n, func(text string) (settings.Settings, error) { return settings.ParseLimit(key, text) })
	}
	d.fields(n, "isolation.limits", []field{
		{"cpu", func(n *node) { limits.CPU = as("container_cpu", n).CPU }},
		{"memory", func(n *node) { limits.MemoryMB = as("container_memory", n).MemoryMB }},
		{"pids", func(n *node) { limits.Pids = as("container_pids", n).Pids }},
		{"sandboxes", func(n *node) { limits.Sandboxes = d.number(n, 1, 1<<20) }},
	})
	return limits
}

func (d *decoder) pinnedProfiles(n *node) map[string]policy.Pins {
	all := map[string]policy.Pins{}
	d.is(n, mapNode)
	for _, e := range n.entries {
		if _, err := profiles.CleanName(e.key); err != nil {
			d.fail(e.at, "%v", err)
		}
		var pins policy.Pins
		d.fields(e.value, "isolation.profiles."+e.key, []field{
			{"terminal", func(n *node) { pins.Terminal = d.pinnedKeys(n) }},
			{"env", func(n *node) { pins.Env = d.pinnedVariables(n) }},
		})
		all[e.key] = pins
	}
	return all
}

func (d *decoder) pinnedKeys(n *node) map[string]policy.Pin {
	pins := map[string]policy.Pin{}
	d.is(n, mapNode)
	for _, e := range n.entries {
		pin := policy.Pin{Value: d.pinText(e.value, false), Source: "pinned at " + e.at.String()}
		if variable := strings.ToUpper(e.key); slices.Contains(policy.ServerVariables(), variable) {
			d.fail(e.at, "%s is a variable; pin it under `env:`, beside `terminal:`", variable)
		} else if err := settings.CheckPin(e.key, pin); err != nil {
			d.fail(e.at, "%v", err)
		}
		pins[e.key] = pin
	}
	return pins
}

// pinText gives a list, a map and whatever is inside them as JSON.
func (d *decoder) pinText(n *node, inside bool) string {
	quote := func(text string) string {
		quoted, _ := json.Marshal(text) // Any string encodes.
		return string(quoted)
	}
	var parts []string
	switch {
	case n.kind == listNode:
		for _, item := range n.items {
			parts = append(parts, d.pinText(item, true))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case n.kind == mapNode:
		for _, e := range n.entries {
			parts = append(parts, quote(e.key)+": "+d.pinText(e.value, true))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case inside:
		return quote(d.text(n))
	}
	return d.text(n)
}

func (d *decoder) pinnedVariables(n *node) map[string]string {
	values := map[string]string{}
	d.is(n, mapNode)
	for _, e := range n.entries {
		name := strings.ToUpper(e.key)
		if !slices.Contains(policy.ServerVariables(), name) {
			d.fail(e.at, "%q cannot be pinned%s", name, oneOf(name, policy.ServerVariables()))
		}
		values[name] = d.word(e.value)
	}
	return values
}

// refuseBlanks comes before the merge, in which a key with no value removes itself. In a policy that
// would let a line which was cut short lift a restriction.
func (d *decoder) refuseBlanks(n *node, depth int) {
	switch {
	case n == nil:
	case n.kind != nullNode:
		for _, e := range n.entries {
			d.refuseBlanks(e.value, depth+1)
		}
	case n.key == "egress_allow", depth == 1 && slices.Contains([]string{"mounts", "flags", "env"}, n.key):
		n.kind = listNode // It allows nothing.
	default:
		d.fail(n.at, "%s has no value; give it one, or remove the line", n.key)
	}
}

// policyKey returns a key under isolation.profiles that the user named: a profile, or a variable in a pinned map.
func policyKey(key string, path []string) (string, bool) {
	under := len(path) >= 2 && path[0] == "isolation" && path[1] == "profiles"
	if under && len(path) == 2 {
		return strings.ToLower(key), true
	}
	return key, under && len(path) > 4
}
