// Package yamledit changes one key of a YAML file that people also edit. It rewrites only that
// key's lines where it can, and otherwise the whole file, which keeps comments but not spacing.
package yamledit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/yamlread"
)

// Set returns the file with the key at path set to value. Missing parents are made. A key in the
// file matches in any letter case, and with a dash for an underscore.
func Set(data []byte, path []string, value *yaml.Node) ([]byte, error) {
	d, err := parse(data)
	if err != nil {
		return nil, err
	}
	at, err := d.find(path)
	if err != nil {
		return nil, err
	}
	missing := path[at.depth:]
	lines := d.setLines(at, missing, value)
	switch {
	case len(missing) > 0:
		parent := at.value
		parent.Kind, parent.Tag, parent.Value = yaml.MappingNode, "!!map", ""
		parent.Content = append(parent.Content, nest(missing, value).Content...)
	default:
		replacement := *value
		replacement.Anchor, replacement.LineComment = at.value.Anchor, at.value.LineComment
		*at.value = replacement
	}
	return d.result(lines)
}

// Append returns the file with item added to the list at path, and false if no list is there.
func Append(data []byte, path []string, item *yaml.Node) (edited []byte, isList bool, err error) {
	d, err := parse(data)
	if err != nil {
		return nil, false, err
	}
	at, err := d.find(path)
	if err != nil || at.depth < len(path) || at.value.Kind != yaml.SequenceNode {
		return nil, false, err
	}
	at.value.Content = append(at.value.Content, item)
	lines := d.setLines(at, nil, at.value)
	if at.value.Style&yaml.FlowStyle == 0 {
		lines = slices.Insert(slices.Clone(d.lines), d.end(at), indent(at.value.Column-1)+"- "+inline(item))
	}
	edited, err = d.result(lines)
	return edited, true, err
}

// Unset returns the file without the key at path, and whether it was there.
func Unset(data []byte, path []string) (edited []byte, found bool, err error) {
	const maxRepeats = 10 // Each takes another parse of the file.
	for repeats := range maxRepeats + 1 {
		if data, found, err = unsetLast(data, path); err != nil || !found {
			return data, found || repeats > 0, err
		}
	}
	return nil, true, fmt.Errorf("it has the key more than %d times; edit it by hand", maxRepeats)
}

func unsetLast(data []byte, path []string) (edited []byte, found bool, err error) {
	d, err := parse(data)
	if err != nil {
		return nil, false, err
	}
	at, err := d.find(path)
	if err != nil || at.depth < len(path) {
		return data, false, err
	}
	lines := d.replace(at)
	i := slices.Index(at.parent.Content, at.key)
	at.parent.Content = slices.Delete(at.parent.Content, i, i+2)
	if len(at.parent.Content) == 0 && at.parent.Style&yaml.FlowStyle == 0 {
		at.parent.Kind, at.parent.Tag = yaml.ScalarNode, "!!null"
	}
	edited, err = d.result(lines)
	return edited, true, err
}

// Text returns a node for a string, which is quoted where it would read as something else.
func Text(value string) *yaml.Node {
	node := new(yaml.Node)
	_ = node.Encode(value) // A string always encodes.
	if strings.ContainsAny(value, "\r\n") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// document holds a file in two forms: its lines, and the tree that the edited lines must parse to.
type document struct {
	lines []string
	crlf  bool
	tree  yaml.Node
}

func parse(data []byte) (*document, error) {
	text := safefile.Text(data)
	d := &document{crlf: bytes.Contains(data, []byte("\r\n"))}
	if len(text) > 0 {
		d.lines = strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	}
	documents, err := yamlread.Documents(text)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		d.tree = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!null"}}}
	case len(documents) > 1 && !isNull(documents[1].Content[0]):
		return nil, errors.New("it holds more than one YAML document")
	default:
		d.tree = *documents[0]
	}
	return d, nil
}

// place is the deepest part of a path that exists.
type place struct {
	// depth counts the keys that were found. At 0 only value is set, to the root node.
	depth              int
	parent, key, value *yaml.Node
	// limit is the index of the line on which whatever follows the value starts.
	limit int
}

func (d *document) find(path []string) (place, error) {
	at := descend(place{value: d.tree.Content[0], limit: len(d.lines)}, path)
	if at.depth < len(path) && !isNull(at.value) && at.value.Kind != yaml.MappingNode {
		return at, fmt.Errorf("line %d: expected keys and values, among which to put %s; edit this part by hand", at.value.Line, path[at.depth])
	}
	// YAML counts more characters as line breaks than parse splits at.
	if at.limit > len(d.lines) || at.key != nil && at.key.Line > len(d.lines) {
		return at, errors.New("it has unusual line breaks; edit it by hand")
	}
	return at, nil
}

// descend follows path as far as it exists. If a key is repeated, as in a file that was appended to, the
// longest match wins, and among those the last.
func descend(from place, path []string) place {
	best := from
	if len(path) == 0 || from.value.Kind != yaml.MappingNode {
		return best
	}
	pairs := from.value.Content
	for i := 0; i < len(pairs); i += 2 {
		if !strings.EqualFold(strings.ReplaceAll(pairs[i].Value, "-", "_"), strings.ReplaceAll(path[0], "-", "_")) {
			continue
		}
		at := place{depth: from.depth + 1, parent: from.value, key: pairs[i], value: pairs[i+1], limit: from.limit}
		if i+2 < len(pairs) {
			at.limit = pairs[i+2].Line - 1
		}
		if at = descend(at, path[1:]); at.depth >= best.depth {
			best = at
		}
	}
	return best
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func nest(path []string, value *yaml.Node) *yaml.Node {
	for _, name := range slices.Backward(path) {
		value = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{Text(name), value}}
	}
	return value
}

// result returns the edited lines if they parse to the edited tree, and otherwise the encoded tree.
func (d *document) result(lines []string) ([]byte, error) {
	means := func(text []byte) bool {
		edited, err := parse(text)
		return err == nil && same(&edited.tree, &d.tree)
	}
	text := []byte(strings.Join(append(lines, ""), "\n"))
	if !means(text) {
		var err error
		if text, err = encode(&d.tree); err != nil || !means(text) {
			return nil, errors.New("the change would disturb other keys, such as an alias of this one; edit the file by hand")
		}
	}
	if d.crlf {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return text, nil
}

// same reports whether two trees have the same content, ignoring layout.
func same(a, b *yaml.Node) bool {
	if a.Kind != b.Kind || a.Anchor != b.Anchor {
		return false
	}
	if a.Kind == yaml.ScalarNode && a.ShortTag() != b.ShortTag() {
		return false
	}
	return (a.Value == b.Value || isNull(a)) && slices.EqualFunc(a.Content, b.Content, same)
}

func encode(node *yaml.Node) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(node), encoder.Close())
	return text.Bytes(), err
}
