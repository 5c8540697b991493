package profileops

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/dotenv"
	"hermes-supervisor/internal/text/yamledit"
)

// SetHiddenSecret writes a value to .env, for these hosts and no others. Sandbox commands get a placeholder.
func (o *Ops) SetHiddenSecret(p profiles.Profile, name, value string, hosts []rules.Rule) error {
	unlock, err := lockEdits(p)
	if err != nil {
		return err
	}
	defer unlock()
	before, texts := readable(p), settings.RuleTexts(hosts)
	config, err := draftConfig(p, func(old []byte) ([]byte, error) { return setHosts(p, old, name, texts) })
	if err != nil {
		return err
	}
	// The name is hidden before it has the value, which env_passthrough or a skill would pass on.
	err = editEnv(p, func(old []byte) (next []byte, err error) {
		if next, err = dotenv.Set(old, name, value); err == nil {
			err = config.save()
		}
		return next, err
	})
	if err != nil {
		return err
	}
	for _, host := range hostsOf(before, name) {
		if !slices.Contains(texts, host) {
			o.warnf("%s no longer gets %s; to keep it, add --for %[1]s", host, name)
		}
	}
	o.warnOfEffect(p, settings.KeyEgressSecrets)
	return nil
}

func setHosts(p profiles.Profile, config []byte, name string, hosts []string) ([]byte, error) {
	s, err := fileSettings(p, config)
	switch {
	case err != nil || slices.Equal(hostsOf(s, name), hosts):
		return config, err
	case slices.Contains(s.ForwardEnv, name):
		return nil, fmt.Errorf("%s is in terminal.%s, which shows it to commands; take it off that list first, since it cannot be in terminal.%s too",
			name, forwardKey, settings.KeyEgressSecrets)
	}
	if s.IsInherited(settings.KeyEgressSecrets) { // The profile's map takes the place of the default, whose names must stay hidden.
		for _, secret := range s.Egress.Secrets {
			if config, err = writeHosts(config, secret.Name, settings.RuleTexts(secret.Hosts)); err != nil {
				return nil, err
			}
		}
	}
	next, err := writeHosts(config, name, hosts)
	if err != nil {
		return nil, err
	}
	// yamledit matches a key in any letter case, and variables differ by theirs.
	if s, err = fileSettings(p, next); err == nil && !slices.Equal(hostsOf(s, name), hosts) {
		err = fmt.Errorf("terminal.%s has %s in another letter case; spell it the same, or edit the file by hand", settings.KeyEgressSecrets, name)
	}
	return next, err
}

func writeHosts(config []byte, name string, hosts []string) ([]byte, error) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, host := range hosts {
		list.Content = append(list.Content, yamledit.Text(host))
	}
	return yamledit.Set(config, []string{section, settings.KeyEgressSecrets, name}, list)
}

func hostsOf(s settings.Settings, name string) []string {
	for _, secret := range s.Egress.Secrets {
		if secret.Name == name {
			return settings.RuleTexts(secret.Hosts)
		}
	}
	return nil
}
