package settings

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// straySearch looks through a whole config.yaml for keys of ours that stand where they have no
// effect. The rest of the file is the agent's, so a name alone is not always enough to tell.
type straySearch struct {
	*section
	// read holds the maps whose keys are read as those of `terminal:`.
	read map[*yaml.Node]bool
}

// surroundings say where a value stands.
type surroundings struct {
	top bool
	// parent is the key that it is under.
	parent string
	// preset is set in a map with an anchor, which may be one of several to choose from.
	preset bool
}

// walk follows no alias, so it sees each line once.
func (s straySearch) walk(node *yaml.Node, at surroundings) {
	at.preset = at.preset || node.Anchor != ""
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			s.walk(item, at)
		}
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content) && len(s.mistakes) < maxMistakes; i += 2 {
		p := pair{resolve(node.Content[i]), resolve(node.Content[i+1])}
		if !s.read[node] {
			s.judge(p, at)
		}
		s.walk(node.Content[i+1], surroundings{parent: normalize(p.key.Value), preset: at.preset})
	}
}

func (s straySearch) judge(p pair, at surroundings) {
	name := normalize(p.key.Value)
	k, known := keyNamed(strings.TrimPrefix(name, "terminal."))
	if meant, alike := at.meansProtective(p); alike {
		if _, chosen := s.values[meant.name]; !at.preset || !chosen {
			s.refuse(p.key, "%.80s has no effect here; %s", p.key.Value, at.advice(meant))
		}
		return
	}
	// The agent has keys of its own that are named timeout, backend and cwd.
	distinct := strings.ContainsAny(name, "_.") && !isVariable(p.key.Value)
	if known && !at.preset && (at.top || at.likeTerminal() || distinct && k.accepts(input{node: p.value})) {
		s.warn(p.key, "%s has no effect here; %s", p.key.Value, at.advice(k))
	}
}

func (at surroundings) meansProtective(p pair) (key, bool) {
	typed, value := p.key.Value, input{node: p.value}
	if at.likeTerminal() || strings.HasPrefix(normalize(typed), "terminal.") {
		return resemblesLoosely(typed)
	}
	if k, alike := resembles(typed); alike {
		return k, at.top || !isVariable(typed) && k.accepts(value)
	}
	// These are `network: false` at the top, or under a key that can only mean the sandbox.
	if at.top || at.parent == "docker" || at.parent == "container" || at.parent == "sandbox" {
		k, alike := findProtective(typed, func(t, k spelling) bool { return t.stem == k.stem })
		return k, alike && k.accepts(value)
	}
	return key{}, false
}

func (at surroundings) likeTerminal() bool { return isTypo(at.parent, "terminal") }

func (at surroundings) advice(k key) string {
	switch {
	case at.parent == "terminal":
		return "`terminal:` must not be indented under another key"
	case at.likeTerminal():
		return fmt.Sprintf("it is under %q: did you mean \"terminal\"?", at.parent)
	}
	return fmt.Sprintf("indent `%s:` under `terminal:`", k.name)
}

// isVariable tells the names in a map of environment variables by their capitals.
func isVariable(name string) bool { return name == strings.ToUpper(name) }
