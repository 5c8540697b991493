package settings

import (
	"fmt"

	"go.yaml.in/yaml/v3"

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
