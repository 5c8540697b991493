package settings

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/yamlread"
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
	documents, err := yamlread.Documents([]byte(text))
	if err != nil || len(documents) == 0 {
		return nil, false
	}
	return documents[0].Content[0], true
}

// section is what one config.yaml says about the sandbox. It is not changed once made.
type section struct {
	file     string
	config   []byte
	values   map[string]input
	warnings []string
	// mistakes are the protective keys that are not in force as written.
	mistakes    []error
	hasTerminal bool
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
	documents, err := yamlread.Documents(safefile.Text(config))
	if err != nil {
		return nil, syntaxError(file, config, err)
	}
	search := straySearch{section: s, read: map[*yaml.Node]bool{}}
	for _, document := range documents {
		if err := s.addDocument(resolve(document.Content[0]), search.read); err != nil {
			return nil, err
		}
	}
	for _, document := range documents {
		search.walk(document.Content[0], surroundings{top: true})
	}
	lastSection.Store(s)
	return s, nil
}

func syntaxError(file string, config []byte, err error) error {
	if errors.As(err, new(*yamlread.AliasError)) {
		return fmt.Errorf("%s, %w", file, err)
	}
	hint := ""
	if bytes.Contains(config, []byte("\n\t")) {
		hint = "; indent with spaces, not tabs"
	} else if bytes.ContainsRune(config, '\u00a0') {
		hint = "; the file has non-breaking spaces, as text from a web page does: type them again"
	} else if line := unquotedWildcard(config); line > 0 && strings.Contains(err.Error(), "alphabetic") {
		hint = fmt.Sprintf(`; on line %d, put what starts with * in quotes, as in "*.example.com"`, line)
	}
	return fmt.Errorf("%s is not valid YAML: %s%s", file, strings.TrimPrefix(err.Error(), "yaml: "), hint)
}

// addDocument adds to read the maps that make up `terminal:`.
func (s *section) addDocument(top *yaml.Node, read map[*yaml.Node]bool) error {
	if isNull(top) {
		return nil
	}
	if top.Kind != yaml.MappingNode {
		return fmt.Errorf("%s: expected `key: value` lines, such as `terminal:` with its settings indented below", s.at(top))
	}
	for _, p := range pairs(top) {
		name := normalize(p.key.Value)
		s.hasTerminal = s.hasTerminal || name == "terminal"
		switch {
		case name == "terminal" && p.value.Kind == yaml.MappingNode:
			s.addKeys(p.value)
			for _, part := range merged(p.value) {
				read[part] = true
			}
		case name == "terminal" && !isNull(p.value):
			return fmt.Errorf("%s: `terminal:` must hold indented `key: value` lines, with a space after each colon", s.at(p.key))
		case name == "skills":
			s.addSkills(p.value)
		}
	}
	return nil
}

// maxWarnings keeps a file full of unknown keys from flooding the log.
const maxWarnings = 30

func (s *section) addKeys(terminal *yaml.Node) {
	for _, p := range pairs(terminal) {
		name := normalize(p.key.Value)
		if k, known := keyNamed(name); known {
			s.addKey(k, p)
		} else if isAgentsKey(name) || len(s.mistakes) > 0 && len(s.warnings) == maxWarnings {
			continue
		} else if k, alike := resemblesLoosely(name); alike {
			s.refuse(p.key, "unknown key terminal.%.80s, which looks like %q; correct it or remove it", p.key.Value, k.name)
		} else if len(s.warnings) < maxWarnings {
			_, err := CleanKey(p.key.Value)
			s.warn(p.key, "%v", err)
		}
	}
}

func (s *section) addKey(k key, p pair) {
	in := input{node: p.value, source: s.at(p.key)}
	if first, twice := s.values[k.name]; twice && k.role == protective && k.undoes(first, in) {
		s.refuse(p.key, "terminal.%s is set again, to another value than at %s; remove one of the two", k.name, first.source)
	} else if twice {
		s.warn(p.key, "terminal.%s is set twice; this value is used", k.name)
	}
	// A switch without a value is a line cut short, or a template's variable that was not set.
	if _, isSwitch := k.of(new(Settings)).(toggle); isUnset(k.name, p.value) && (k.role == ordinary || !isSwitch) && !k.holdsRules() {
		delete(s.values, k.name)
		return
	}
	s.values[k.name] = in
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

func (s *section) refuse(node *yaml.Node, format string, args ...any) {
	if len(s.mistakes) < maxMistakes {
		s.mistakes = append(s.mistakes, mistake(s.at(node), format, args...))
	}
}

type pair struct{ key, value *yaml.Node }

// pairs lists a map's entries with aliases resolved. A key merged in with `<<` gives way to one
// that is already there.
func pairs(node *yaml.Node) []pair {
	var all []pair
	taken := map[string]bool{}
	for _, part := range merged(node) {
		for i := 0; i+1 < len(part.Content); i += 2 {
			key, value := resolve(part.Content[i]), resolve(part.Content[i+1])
			if key.Tag != "!!merge" && (part == node || !taken[key.Value]) {
				taken[key.Value] = true
				all = append(all, pair{key, value})
			}
		}
	}
	return all
}

// merged lists a map, and then the maps that it merges in.
func merged(node *yaml.Node) (parts []*yaml.Node) {
	visited := map[*yaml.Node]bool{}
	for queue := []*yaml.Node{node}; len(queue) > 0; queue = queue[1:] {
		next := resolve(queue[0])
		switch {
		case visited[next]:
		case next.Kind == yaml.SequenceNode && next != node:
			queue = append(queue, next.Content...)
		case next.Kind == yaml.MappingNode:
			parts = append(parts, next)
			for i := 0; i+1 < len(next.Content); i += 2 {
				if resolve(next.Content[i]).Tag == "!!merge" {
					queue = append(queue, next.Content[i+1])
				}
			}
		}
		visited[next] = true
	}
	return parts
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
