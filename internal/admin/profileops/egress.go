package profileops

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/yamledit"
)

// EgressEdit says what an edit of the egress rules did.
type EgressEdit struct {
	// Rules are those that were added or removed, as they are stored. Changed says whether there are any.
	Rules   []string
	Changed bool
	// First is set when the profile had no rules before, so that its sandboxes will be replaced.
	First bool
	// Notes say what the user might not expect, such as a deny rule that still wins.
	Notes []string
}

func (e *EgressEdit) notef(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// AllowEgress adds rules to terminal.egress_allow. It never lifts a deny rule.
func (o *Ops) AllowEgress(p profiles.Profile, texts ...string) (EgressEdit, error) {
	return o.addEgress(p, settings.KeyEgressAllow, texts)
}

// DenyEgress adds rules to terminal.egress_deny.
func (o *Ops) DenyEgress(p profiles.Profile, texts ...string) (EgressEdit, error) {
	return o.addEgress(p, settings.KeyEgressDeny, texts)
}

func ruleList(e settings.Egress, key string) []rules.Rule {
	if key == settings.KeyEgressDeny {
		return e.Deny
	}
	return e.Allow
}

func (o *Ops) addEgress(p profiles.Profile, key string, texts []string) (edit EgressEdit, err error) {
	wanted := make([]rules.Rule, len(texts))
	for i, text := range texts {
		if wanted[i], err = rules.Parse(text); err != nil {
			return edit, err
		}
	}
	inForce, loadErr := settings.Load(p.Home)
	if loadErr == nil && inForce.IsPinned(key) {
		return edit, fmt.Errorf("nothing was changed: root has pinned the egress rules of %s, so config.yaml has no say; edit isolation.profiles in supervisor.yaml", p.Name)
	}
	err = o.editConfig(p, key, func(config []byte) ([]byte, error) {
		s, err := fileSettings(p, config)
		if err != nil {
			return nil, err
		}
		list := ruleList(s.Egress, key)
		if key == settings.KeyEgressAllow && list == nil && s.Egress.On() && !slices.Contains(wanted, rules.Any()) {
			// Allowing one host must not take all others away.
			wanted = slices.Insert(wanted, 0, rules.Any())
			edit.notef("terminal.%s was absent, which allows every public host, so it now begins with \"*\"; to allow only what is listed, run: %s",
				key, s.EgressCommand("remove", "*"))
		}
		for _, rule := range wanted {
			if slices.Contains(list, rule) {
				continue
			}
			list, edit.Rules = append(list, rule), append(edit.Rules, rule.String())
			next, isList, err := yamledit.Append(config, []string{section, key}, yamledit.Text(rule.String()))
			if config, err = orSetRules(config, next, isList, err, key, list); err != nil {
				return nil, err
			}
		}
		return config, nil
	})
	if err != nil {
		return EgressEdit{}, err
	}
	edit.Changed = len(edit.Rules) > 0
	if s, err := settings.Load(p.Home); err == nil {
		edit.First = loadErr == nil && !inForce.FiltersEgress() && s.FiltersEgress()
		if inForce.IsInherited(key) && edit.Changed {
			edit.notef("terminal.%s was the %s; the profile now has its own copy, which later edits there do not change", key, inForce.Source(key))
		}
		edit.explainAdded(s, key, wanted)
	}
	return edit, nil
}

// orSetRules returns the outcome of an edit of a list's items. Where the file has no list, it writes the whole one.
func orSetRules(config, edited []byte, isList bool, err error, key string, list []rules.Rule) ([]byte, error) {
	if isList || err != nil {
		return edited, err
	}
	node := &yaml.Node{Kind: yaml.SequenceNode}
	for _, text := range settings.RuleTexts(list) {
		node.Content = append(node.Content, yamledit.Text(text))
	}
	return yamledit.Set(config, []string{section, key}, node)
}

func (e *EgressEdit) explainAdded(s settings.Settings, key string, added []rules.Rule) {
	if !s.Network {
		e.notef("terminal.docker_network is false, so the sandbox reaches nothing, whatever the rules say")
	}
	if e.First {
		reach := "only what terminal.egress_allow lists"
		if s.Egress.Allow == nil {
			reach = "only public hosts, on ports 80 and 443"
		}
		e.notef("this is the first rule: a sandbox now reaches %s. One that exists keeps its network until its next command replaces it; "+
			"later edits hold at once, in the same container", reach)
	}
	for _, rule := range added {
		if denial, denied := s.Egress.Policy().Overrules(rule); denied && key == settings.KeyEgressAllow {
			e.notef("%s is still refused, because terminal.%s has %s, and deny wins; to lift that, run: %s",
				rule, settings.KeyEgressDeny, denial, s.LiftDenial(denial))
		}
	}
}

// RemoveEgress takes rules out of both lists. A list that becomes empty stays, so that no removal
// gives a sandbox the whole network. Text that is no rule can be removed too.
func (o *Ops) RemoveEgress(p profiles.Profile, texts ...string) (edit EgressEdit, err error) {
	spell := func(text string) string {
		if rule, err := rules.Parse(text); err == nil {
			return rule.String()
		}
		return strings.TrimSpace(text)
	}
	matches := func(item string) bool {
		item = spell(item)
		found := slices.ContainsFunc(texts, func(text string) bool { return spell(text) == item })
		if found && !slices.Contains(edit.Rules, item) {
			edit.Rules = append(edit.Rules, item)
		}
		return found
	}
	err = o.editConfig(p, settings.KeyEgressAllow, func(config []byte) ([]byte, error) {
		s, _ := fileSettings(p, config) // With a mistake in the file, its lists are still edited.
		for _, key := range []string{settings.KeyEgressAllow, settings.KeyEgressDeny} {
			next, isList, err := yamledit.Remove(config, []string{section, key}, matches)
			list := ruleList(s.Egress, key)
			kept := slices.DeleteFunc(slices.Clone(list), func(rule rules.Rule) bool { return matches(rule.String()) })
			if !isList && err == nil && len(kept) == len(list) {
				continue
			}
			if config, err = orSetRules(config, next, isList, err, key, kept); err != nil {
				return nil, err
			}
		}
		return config, nil
	})
	if err != nil {
		return EgressEdit{}, err
	}
	edit.Changed = len(edit.Rules) > 0
	s, err := settings.Load(p.Home)
	if err != nil {
		return edit, nil // editConfig has warned of it.
	}
	if s.IsPinned(settings.KeyEgressAllow) {
		edit.notef("the rules in force are unchanged, because root has pinned them under isolation.profiles in supervisor.yaml")
		return edit, nil
	}
	for _, text := range texts {
		edit.explainRemoved(s, spell(text))
	}
	if edit.Changed && s.Egress.Allow != nil && len(s.Egress.Allow) == 0 {
		edit.notef("terminal.%s is empty, which allows nothing; to do without it, run: %s", settings.KeyEgressAllow, s.Command("config unset terminal."+settings.KeyEgressAllow))
	}
	return edit, nil
}

func (e *EgressEdit) explainRemoved(s settings.Settings, text string) {
	rule, _ := rules.Parse(text) // The zero rule has no example.
	t, one := rule.Example()
	switch decision := s.Egress.Policy().Decide(t); {
	case !one || !s.Egress.On() || !decision.Allowed():
	case decision.Secret != "":
		e.notef("%s is still allowed, as a host of %s in terminal.%s", text, decision.Secret, settings.KeyEgressSecrets)
	default:
		e.notef("%s is allowed by the rule %s; to refuse it, run: %s", text, decision.Rule, s.EgressCommand("deny", text))
	}
}
