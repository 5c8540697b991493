package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/suggest"
)

// input is a key's value before it is understood: a node of config.yaml, or a variable's text.
type input struct {
	node   *yaml.Node
	text   string
	source string
	secret bool
}

// scalar returns the input as trimmed text; it is false for a list, a map or nothing.
func (in input) scalar() (string, bool) {
	text := in.text
	if in.node != nil {
		text = in.node.Value
	}
	text = strings.TrimSpace(text)
	return text, text != ""
}

// collection returns the input as a list or a map. Text in brackets is parsed (JSON is YAML).
// Other text is a list of one in a file, and wrong in a variable, where it may be mangled JSON.
func (in input) collection() (*yaml.Node, bool) {
	if in.node != nil && in.node.Kind != yaml.ScalarNode {
		return in.node, true
	}
	text, ok := in.scalar()
	if !ok {
		return nil, false
	}
	if text[0] != '[' && text[0] != '{' {
		return &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{in.node}}, in.node != nil
	}
	var doc yaml.Node
	if yaml.Unmarshal([]byte(text), &doc) != nil || len(doc.Content) != 1 {
		return nil, false
	}
	return doc.Content[0], true
}

// section is what one config.yaml says about the sandbox. It is not changed once made.
type section struct {
	file     string
	config   []byte
	values   map[string]input
	warnings []string
	// externalSkills is skills.external_dirs, as written.
	externalSkills []string
}

// lastSection spares each command the parsing of a file that has not changed. It compares
// content, because an edit may keep a file's size and time.
var lastSection atomic.Pointer[section]

func readSection(file string, config []byte) (*section, error) {
	if last := lastSection.Load(); last != nil && last.file == file && bytes.Equal(last.config, config) {
		return last, nil
	}
	s := &section{file: file, config: bytes.Clone(config), values: map[string]input{}}
	documents := yaml.NewDecoder(bytes.NewReader(safefile.Text(config)))
	for {
		var doc yaml.Node
		if err := documents.Decode(&doc); errors.Is(err, io.EOF) {
			lastSection.Store(s)
			return s, nil
		} else if err != nil {
			return nil, syntaxError(file, config, err)
		}
		for _, top := range doc.Content {
			if err := s.addDocument(resolve(top)); err != nil {
				return nil, err
			}
		}
	}
}

func syntaxError(file string, config []byte, err error) error {
	hint := ""
	if bytes.Contains(config, []byte("\n\t")) {
		hint = "; indent with spaces, not tabs"
	} else if bytes.ContainsRune(config, '\u00a0') {
		hint = "; the file has non-breaking spaces, as text from a web page does: type them again"
	}
	return fmt.Errorf("%s is not valid YAML: %s%s", file, strings.TrimPrefix(err.Error(), "yaml: "), hint)
}

func (s *section) addDocument(top *yaml.Node) error {
	if isNull(top) {
		return nil
	}
	if top.Kind != yaml.MappingNode {
		return fmt.Errorf("%s: expected `key: value` lines, such as `terminal:` with its settings indented below", s.at(top))
	}
	for _, p := range pairs(top) {
		name := normalize(p.key.Value)
		switch {
		case name == "terminal" && p.value.Kind == yaml.MappingNode:
			s.addKeys(p.value)
		case name == "terminal" && !isNull(p.value):
			return fmt.Errorf("%s: `terminal:` must hold indented `key: value` lines, with a space after each colon", s.at(p.key))
		case name == "skills":
			s.addSkills(p.value)
		case strings.HasPrefix(name, "terminal.") || strings.HasPrefix(name, "docker_") || strings.HasPrefix(name, "container_"):
			// Other top-level keys are the agent's, but these were surely meant for the sandbox.
			if key, err := CleanKey(strings.TrimPrefix(name, "terminal.")); err == nil {
				s.warn(p.key, "%s has no effect here; indent `%s:` under `terminal:`", p.key.Value, key)
			}
		case name != "terminal" && len(suggest.Near(name, []string{"terminal"})) > 0 && holdsOurKeys(p.value):
			s.warn(p.key, "%s has no effect; did you mean \"terminal\"?", p.key.Value)
		}
	}
	return nil
}

func holdsOurKeys(node *yaml.Node) bool {
	for _, p := range pairs(node) {
		if _, err := CleanKey(p.key.Value); err == nil {
			return true
		}
	}
	return false
}

// maxWarnings keeps a file full of unknown keys from flooding the log.
const maxWarnings = 30

func (s *section) addKeys(terminal *yaml.Node) {
	for _, p := range pairs(terminal) {
		if isAgentsKey(normalize(p.key.Value)) {
			continue
		}
		name, err := CleanKey(p.key.Value)
		if err != nil {
			s.warn(p.key, "%v", err)
			continue
		}
		if _, twice := s.values[name]; twice {
			s.warn(p.key, "terminal.%s is set twice; this value is used", name)
		}
		if isUnset(name, p.value) {
			delete(s.values, name)
			continue
		}
		s.values[name] = input{node: p.value, source: s.at(p.key)}
	}
}

func isUnset(key string, value *yaml.Node) bool {
	switch {
	case key == "cwd" && value.Value == "~": // To YAML, a bare ~ is null.
		return false
	case key == "docker_shm_size": // An empty size means the engine's default.
		return isNull(value)
	}
	return isNull(value) || value.Kind == yaml.ScalarNode && strings.TrimSpace(value.Value) == ""
}

// addSkills reads the agent's own section, and so passes over what it does not understand.
func (s *section) addSkills(skills *yaml.Node) {
	for _, p := range pairs(skills) {
		if p.key.Value != "external_dirs" {
			continue
		}
		for _, item := range items(p.value) {
			if dir := strings.TrimSpace(item.Value); dir != "" && !isNull(item) {
				s.externalSkills = append(s.externalSkills, dir)
			}
		}
	}
}

// items lists a list's entries with aliases resolved. Anything else is a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node = resolve(node); node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	all := make([]*yaml.Node, len(node.Content))
	for i, item := range node.Content {
		all[i] = resolve(item)
	}
	return all
}

func (s *section) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", s.file, node.Line) }

func (s *section) warn(node *yaml.Node, format string, args ...any) {
	if len(s.warnings) < maxWarnings {
		s.warnings = append(s.warnings, s.at(node)+": "+fmt.Sprintf(format, args...))
	}
}

type pair struct{ key, value *yaml.Node }

// pairs lists a map's entries with aliases resolved. A key merged in with `<<` gives way to one
// that is already there.
func pairs(node *yaml.Node) []pair {
	var all []pair
	taken, visited := map[string]bool{}, map[*yaml.Node]bool{}
	for queue := []*yaml.Node{node}; len(queue) > 0; queue = queue[1:] {
		next := resolve(queue[0])
		if visited[next] {
			continue
		}
		visited[next] = true
		if next.Kind == yaml.SequenceNode && next != node {
			queue = append(queue, next.Content...)
		}
		for i := 0; next.Kind == yaml.MappingNode && i+1 < len(next.Content); i += 2 {
			key, value := resolve(next.Content[i]), resolve(next.Content[i+1])
			if key.Tag == "!!merge" {
				queue = append(queue, value)
			} else if next == node || !taken[key.Value] {
				taken[key.Value] = true
				all = append(all, pair{key, value})
			}
		}
	}
	return all
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
