package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sys/policy"
)

// CheckPin finds the mistake in a value that root pins for a key.
func CheckPin(typedKey string, pin policy.Pin) error {
	name, err := CleanKey(typedKey)
	if err != nil {
		return err
	}
	k, _ := keyNamed(name)
	return k.assign(new(Settings), pinned(policy.Pin{Value: pin.Value}))
}

func pinned(pin policy.Pin) input {
	return input{node: &yaml.Node{Kind: yaml.ScalarNode, Value: pin.Value}, source: pin.Source}
}

// ParseLimit returns settings that hold one key alone. Its error does not name the key.
func ParseLimit(name, text string) (s Settings, err error) {
	k, _ := keyNamed(name)
	if f := k.of(&s); !f.set(input{text: text}) {
		return s, fmt.Errorf("%.80q is wrong; it must be %s", text, f.wants())
	}
	return s, nil
}

func (s Settings) pins() policy.Pins {
	if s.Policy == nil {
		return policy.Pins{}
	}
	return s.Policy.Profiles[s.ProfileName()]
}

// IsPinned reports whether root decides a key, and not the profile.
func (s Settings) IsPinned(key string) bool {
	pins := s.pins()
	_, isPinned := pins.Terminal[key]
	return isPinned || strings.HasPrefix(key, "egress_") && pins.PinsEgress()
}

// PinnedVariable returns the value that root has pinned for one of policy.ServerVariables.
func (s Settings) PinnedVariable(name string) (value string, isPinned bool) {
	value, isPinned = s.pins().Env[name]
	return value, isPinned
}

// pinOver returns what takes the place of a profile's own value for a pinned key.
func (s *Settings) pinOver(k key, own input, hasOwn bool) (in input, found bool) {
	pin, found := s.pins().Terminal[k.name]
	delete(s.overridden, k.name)
	if in = pinned(pin); hasOwn && (!found || !k.sameValue(own, in)) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s: terminal.%s has no effect here, because root has pinned it under isolation.profiles", own.source, k.name))
	}
	return in, found
}

func (k key) sameValue(a, b input) bool {
	var x, y Settings
	return k.assign(&x, a) == nil && k.assign(&y, b) == nil && slices.Equal(k.encode(&x), k.encode(&y))
}

// PinnedShape stands for the pinned values that only a new container can follow. Stored labels hold it.
func (s Settings) PinnedShape() string {
	var parts []string
	for _, k := range keys() {
		if s.IsPinned(k.name) && k.effect == Replaces && !k.holdsRules() {
			parts = append(parts, k.name, s.pins().Terminal[k.name].Value)
		}
	}
	if s.IsPinned(KeyEgressAllow) {
		parts = append(parts, "egress")
	}
	return naming.Hash(parts...)
}

// isolateExtras drops what a task asks of a pinned key, as the profile's files are passed over. A limit
// that it gives as a flag becomes that limit's key, so that it needs no entry under isolation.flags.
func (s *Settings) isolateExtras(extras Extras, source string) Extras {
	if s.Policy == nil {
		return extras
	}
	extras.Flags = slices.DeleteFunc(slices.Clone(extras.Flags), func(flag string) bool { return s.takeLimit(flag, source) })
	extras.NoNetwork = extras.NoNetwork && !s.IsPinned("docker_network")
	if s.IsPinned("docker_image") {
		extras.Image = ""
	}
	for key, list := range map[string]*[]string{"credential_files": &extras.CredentialFiles, "docker_volumes": &extras.Volumes, "docker_extra_args": &extras.Flags} {
		if s.IsPinned(key) && len(*list) > 0 {
			*list, s.Warnings = nil, append(slices.Clip(s.Warnings), source+": what it adds to terminal."+key+" has no effect, because root has pinned that under isolation.profiles")
		}
	}
	s.fillLimits()
	return extras
}

func (s *Settings) takeLimit(flag, source string) (taken bool) {
	name, value, _ := strings.Cut(flag, "=")
	k, isLimit := keyNamed(map[string]string{"--cpus": "container_cpu", "--memory": "container_memory", "--pids-limit": "container_pids"}[name])
	if bytes, err := units.RAMInBytes(value); name == "--memory" && err == nil {
		value = strconv.FormatInt(bytes/units.MiB, 10)
	}
	return isLimit && (s.IsPinned(k.name) || s.set(k, input{text: value, source: source}) == nil)
}
