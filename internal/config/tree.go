package config

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/text/yamlread"
)

// Aliases let a small file stand for a huge tree, so its size is bounded too.
const (
	maxNodes = 500_000
	maxDepth = 16
	tooBig   = "too large or too deeply nested once its aliases are expanded"
)

// node is a YAML value that knows where it was written.
type node struct {
	kind nodeKind
	at   place
	// key is the key under which it stands, for messages.
	key     string
	text    string
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	at    place
	value *node
}

type nodeKind string

const (
	nullNode nodeKind = "nothing"
	textNode nodeKind = "a single value"
	listNode nodeKind = "a list"
	mapNode  nodeKind = "a set of keys"
)

func (n *node) child(key string) *node {
	for _, e := range n.entries {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

// parse returns a file's tree, which is empty when the file is, or is broken.
func (d *decoder) parse(file File) *node {
	empty := &node{kind: mapNode}
	var tree *node
	documents, err := yamlread.Documents(file.Text)
	if alias, ok := errors.AsType[*yamlread.AliasError](err); ok {
		d.fail(place{file: file.Path, line: alias.Line}, tooBig)
		return empty
	} else if err != nil {
		d.syntaxError(file, err)
		return empty
	}
	for _, document := range documents {
		c := converter{problems: &d.problems, file: file.Path}
		switch next := c.convert(document.Content[0], nil); {
		case next.kind == nullNode:
		case tree != nil:
			d.fail(next.at, "a second YAML document begins here; remove the --- or move it to a file of its own")
		case next.kind != mapNode:
			d.fail(next.at, "expected keys such as `services:`, found %s", next.kind)
		default:
			tree = next
		}
	}
	if tree == nil {
		return empty
	}
	return tree
}

func (d *decoder) syntaxError(file File, err error) {
	at, message := place{file: file.Path}, strings.TrimPrefix(err.Error(), "yaml: ")
	if where, rest, ok := strings.Cut(message, ": "); ok {
		if line, err := strconv.Atoi(strings.TrimPrefix(where, "line ")); err == nil {
			at.line, message = line, rest
		}
	}
	hint := "check the indentation, and quote a value that holds any of : # { } [ ] * & @"
	if bytes.Contains(file.Text, []byte("\n\t")) {
		hint = "YAML is indented with spaces, and this file has tabs"
	} else if bytes.Contains(file.Text, []byte("\u00a0")) {
		hint = "this file has no-break spaces, as text copied from a web page does; replace them with plain ones"
	}
	d.fail(at, "not valid YAML (%s); %s", message, hint)
}

// converter turns the YAML library's nodes into ours, resolving aliases and merge keys.
type converter struct {
	*problems
	file   string
	nodes  int
	depth  int
	tooBig bool
}

// convert converts the value that stands under the keys in path.
func (c *converter) convert(y *yaml.Node, path []string) *node {
	n := &node{kind: nullNode, at: place{file: c.file, line: y.Line}}
	if len(path) > 0 {
		n.key = path[len(path)-1]
	}
	if c.nodes++; !c.tooBig && (c.nodes > maxNodes || c.depth > maxDepth) {
		c.tooBig = true
		c.fail(n.at, tooBig)
	}
	if c.tooBig {
		return n
	}
	c.depth++
	defer func() { c.depth-- }()
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	switch {
	case y.Kind == yaml.MappingNode:
		n.kind, n.entries = mapNode, c.entries(y, path)
	case y.Kind == yaml.SequenceNode:
		n.kind = listNode
		for _, item := range y.Content {
			n.items = append(n.items, c.convert(item, append(path, n.key)))
		}
	case y.Tag != "!!null":
		n.kind, n.text = textNode, y.Value
	}
	return n
}

func (c *converter) entries(y *yaml.Node, path []string) []entry {
	var entries, inherited []entry
	seen := make(map[string]int, len(y.Content)/2)
	for i := 0; i+1 < len(y.Content); i += 2 {
		k, v := y.Content[i], y.Content[i+1]
		key, at := cleanKey(k.Value, path), place{file: c.file, line: k.Line}
		switch {
		case k.Tag == "!!merge":
			inherited = append(inherited, c.merged(v, path)...)
		case len(path) == 0 && strings.HasPrefix(key, "x_"): // A place for anchors, as in Compose.
		case seen[key] != 0:
			c.fail(at, "%q is set again; line %d has it already", key, seen[key])
		default:
			seen[key] = k.Line
			entries = append(entries, entry{key: key, at: at, value: c.convert(v, append(path, key))})
		}
	}
	for _, e := range inherited {
		if seen[e.key] == 0 {
			seen[e.key] = e.at.line
			entries = append(entries, e)
		}
	}
	return entries
}

// merged returns the entries that a `<<` key brings in.
func (c *converter) merged(y *yaml.Node, path []string) []entry {
	sources := []*yaml.Node{y}
	if y.Kind == yaml.SequenceNode {
		sources = y.Content
	}
	var entries []entry
	for _, source := range sources {
		from := c.convert(source, path)
		if from.kind != mapNode && !c.tooBig {
			c.fail(from.at, "<< takes a set of keys, found %s", from.kind)
		}
		entries = append(entries, from.entries...)
	}
	return entries
}

// cleanKey ignores the case and the dashes of our own keys. The names of services and of
// variables are the user's.
func cleanKey(key string, path []string) string {
	key = strings.TrimSpace(key)
	if name, named := policyKey(key, path); named {
		return name
	}
	serviceName := len(path) == 1 && path[0] == "services"
	variable := slices.Equal(path, []string{"gateway", "env"}) || (len(path) == 3 && path[0] == "services" && path[2] == "env")
	inSetting := len(path) > 1 && path[0] == "terminal"
	if serviceName || variable || inSetting {
		return key
	}
	return strings.ReplaceAll(strings.ToLower(key), "-", "_")
}
