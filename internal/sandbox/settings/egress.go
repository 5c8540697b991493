package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/text/shellquote"
)

// The keys that put a sandbox's connections under rules.
const (
	KeyEgressAllow   = "egress_allow"
	KeyEgressDeny    = "egress_deny"
	KeyEgressSecrets = "egress_secrets"
)

// maxRules bounds one list of rules, which is read for each command and each connection.
const maxRules = 5000

// Egress is what a sandbox may reach. A list is nil only if its key is absent.
type Egress struct {
	Allow, Deny []rules.Rule
	Secrets     []rules.Secret
	// CAFiles hold more roots to trust. The paths are absolute.
	CAFiles []string
}

// On reports whether any of the three keys is set, even to nothing.
func (e Egress) On() bool { return e.Allow != nil || e.Deny != nil || e.Secrets != nil }

// Policy returns the rules. Without egress_allow, that list is ["*"].
func (e Egress) Policy() rules.Policy {
	if e.Allow == nil {
		e.Allow = []rules.Rule{rules.Any()}
	}
	return rules.Policy{Allow: e.Allow, Deny: e.Deny, Secrets: e.Secrets}
}

// Key names one of the three keys that is set.
func (e Egress) Key() string {
	switch {
	case e.Allow != nil:
		return KeyEgressAllow
	case e.Deny != nil:
		return KeyEgressDeny
	}
	return KeyEgressSecrets
}

// FiltersEgress reports whether the sandbox reaches the network through the server, and not by a device of its own.
func (s Settings) FiltersEgress() bool { return s.Network && s.Egress.On() }

// Command returns our command for this profile with these words after it, for advice.
func (s Settings) Command(words string) string {
	if profile := s.namedProfile(); profile != "" {
		words = "-p " + profile + " " + words
	}
	return "hermesctl " + words
}

// LiftDenial returns the command that takes a rule out of egress_deny alone.
func (s Settings) LiftDenial(rule rules.Rule) string {
	command := s.EgressCommand("remove", rule.String())
	if slices.Contains(s.Egress.Allow, rule) {
		command += " && " + s.EgressCommand("allow", rule.String())
	}
	return command
}

// EgressCommand returns `egress VERB RULE` for this profile. Only a wildcard or brackets in a rule mean anything to a shell.
func (s Settings) EgressCommand(verb, rule string) string {
	if strings.ContainsAny(rule, "*[") {
		rule = shellquote.Word(rule)
	}
	return s.Command("egress " + verb + " " + rule)
}

func (e *Egress) resolvePaths(home string) {
	for i, file := range e.CAFiles {
		if !filepath.IsAbs(file) {
			e.CAFiles[i] = filepath.Join(home, strings.TrimPrefix(file, "~/.hermes/"))
		}
	}
}

// ruleField is a field that holds rules. It counts as set even when it is empty.
type ruleField interface {
	field
	// read is set, with the item that is wrong and why.
	read(in input) (*yaml.Node, error)
}

// assignRules names the line of the rule that is wrong, which need not be the key's.
func (k key) assignRules(f ruleField, in input) error {
	item, err := f.read(in)
	if err == nil {
		return nil
	}
	if errors.Is(err, errShape) || in.secret { // A value from .env is never repeated.
		err = fmt.Errorf("must be %s", f.wants())
	}
	source := in.source
	if at := strings.LastIndexByte(source, ':'); at >= 0 && item != nil && in.node != nil && in.node.Kind != yaml.ScalarNode {
		source = source[:at+1] + strconv.Itoa(item.Line)
	}
	return &Error{Key: k.name, Source: source, Err: err}
}

var errShape = errors.New("not the kind of value that the key takes")

// isEmpty also knows null where it is only text: in a variable, or on the command line.
func (in input) isEmpty() bool {
	text, _ := in.scalar()
	return (in.node == nil || in.node.Kind == yaml.ScalarNode) && (text == "" || text == "~" || strings.EqualFold(text, "null"))
}

func readRules(in input, parse func(string) (rules.Rule, error)) (list []rules.Rule, wrong *yaml.Node, err error) {
	list = []rules.Rule{}
	if in.isEmpty() {
		return list, nil, nil
	}
	node, ok := in.collection()
	if !ok || node.Kind != yaml.SequenceNode {
		return nil, nil, errShape
	}
	if len(node.Content) > maxRules {
		return nil, nil, fmt.Errorf("it has %d rules, and the limit is %d; *.example.com stands for many", len(node.Content), maxRules)
	}
	for _, item := range items(node) {
		if item.Kind != yaml.ScalarNode {
			return nil, item, errors.New(`a rule is one piece of text; put it in quotes, with no space after a colon, as in "example.com:22"`)
		}
		if isNull(item) {
			continue
		}
		rule, err := parse(item.Value)
		if err != nil {
			return nil, item, err
		}
		list = append(list, rule)
	}
	return list, nil, nil
}

// RuleTexts spells rules as they are stored.
func RuleTexts(list []rules.Rule) []string {
	texts := make([]string, len(list))
	for i, rule := range list {
		texts[i] = rule.String()
	}
	return texts
}

type ruleList struct{ to *[]rules.Rule }

func (f ruleList) wants() string {
	return `a list of rules such as ["example.com", "*.example.org", "git.example.com:22"]`
}

func (f ruleList) get() any {
	if *f.to == nil {
		return nil
	}
	return RuleTexts(*f.to)
}

func (f ruleList) set(in input) bool {
	_, err := f.read(in)
	return err == nil
}

func (f ruleList) read(in input) (wrong *yaml.Node, err error) {
	if *f.to, wrong, err = readRules(in, rules.Parse); err != nil {
		*f.to = []rules.Rule{} // The key is there, even to one who reads the settings in part.
	}
	return wrong, err
}

type secretHosts struct{ to *[]rules.Secret }

func (f secretHosts) wants() string {
	return `a map of variable names to lists of hosts, such as {"GITHUB_TOKEN": ["github.com"]}`
}

func (f secretHosts) get() any {
	if *f.to == nil {
		return nil
	}
	hosts := map[string][]string{}
	for _, secret := range *f.to {
		hosts[secret.Name] = RuleTexts(secret.Hosts)
	}
	return hosts
}

func (f secretHosts) set(in input) bool {
	_, err := f.read(in)
	return err == nil
}

func (f secretHosts) read(in input) (*yaml.Node, error) {
	*f.to = []rules.Secret{}
	if in.isEmpty() {
		return nil, nil
	}
	node, ok := in.collection()
	if !ok || node.Kind != yaml.MappingNode || len(node.Content) > maxRules {
		return nil, errShape
	}
	for _, p := range pairs(node) {
		name := strings.TrimSpace(p.key.Value)
		if !validName(name) {
			return p.key, errShape
		}
		if slices.ContainsFunc(*f.to, func(other rules.Secret) bool { return other.Name == name }) {
			return p.key, fmt.Errorf("%.80s is there twice; put its hosts in one list", name)
		}
		hosts, wrong, err := readRules(input{node: p.value}, rules.ParseSecretHost)
		if err == nil && len(hosts) == 0 {
			err = fmt.Errorf("%.80s has no host; list those that get it, such as [api.example.com]", name)
		}
		if err != nil {
			if wrong == nil || p.value.Kind == yaml.ScalarNode {
				wrong = p.key
			}
			return wrong, err
		}
		*f.to = append(*f.to, rules.Secret{Name: name, Hosts: hosts})
	}
	return nil, nil
}

// holdsRules reports whether a key is one of the three.
func (k key) holdsRules() bool {
	return k.name == KeyEgressAllow || k.name == KeyEgressDeny || k.name == KeyEgressSecrets
}

// unquotedWildcard returns the line of a rule such as *.example.com, which YAML takes for an alias. It is 0 if there is none.
func unquotedWildcard(config []byte) int {
	for i, line := range strings.Split(string(config), "\n") {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsFuncSeq(line, func(c rune) bool { return strings.ContainsRune("[], \t\r", c) }) {
			if word == "*" || strings.HasPrefix(word, "*.") || strings.HasPrefix(word, "*:") {
				return i + 1
			}
		}
	}
	return 0
}
