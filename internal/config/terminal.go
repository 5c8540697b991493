package config

import (
	"os"
	"slices"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
)

// terminal reads the sandbox settings that every profile starts from.
func (d *decoder) terminal(n *node) policy.Defaults {
	defaults := policy.Defaults{}
	if n == nil || !d.is(n, mapNode) {
		return defaults
	}
	for _, e := range n.entries {
		value := policy.Pin{Value: d.pinText(e.value, false), Source: "default at " + e.at.String()}
		if e.key != settings.KeyEgressAllow && settings.IsProtective(e.key) && e.value.kind == textNode && d.word(e.value) == "" {
			d.fail(e.at, "%s has no value; if it names a variable, set that one on the container", e.key)
		} else if err := settings.CheckDefault(e.key, value); err != nil {
			d.fail(e.at, "%v", err)
		}
		defaults[e.key] = value
	}
	return defaults
}

// keepProtection comes before the merge, in which a line that was cut short would remove a protective default.
func (d *decoder) keepProtection(terminal *node) {
	if terminal == nil {
		return
	}
	if terminal.kind == nullNode {
		terminal.kind = mapNode
	}
	for _, e := range terminal.entries {
		if settings.IsProtective(e.key) {
			d.refuseBlanks(e.value, 2)
		}
	}
}

// grantedBy stands for the defaults that allow a container more than the policy does.
func grantedBy(defaults policy.Defaults) string {
	values := []string{defaults["docker_image"].Value, defaults["docker_volumes"].Value, defaults["docker_extra_args"].Value}
	if !slices.ContainsFunc(values, func(value string) bool { return value != "" }) {
		return ""
	}
	return naming.Hash(values...)
}

// ReadDefaults returns `terminal:` as the files have it. A wrong value under another key does not matter to it.
func ReadDefaults() (policy.Defaults, error) {
	path, required := Path()
	sources, err := Read(path, required, Plainly)
	if err != nil {
		return nil, err
	}
	d, root := &decoder{getenv: os.Getenv}, &node{kind: mapNode}
	for _, file := range sources.Files {
		tree := d.parse(file)
		d.keepProtection(tree.child("terminal"))
		merge(root, tree)
	}
	defaults := d.terminal(root.child("terminal"))
	return defaults, d.err()
}
