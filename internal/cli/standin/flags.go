package standin

import (
	"fmt"
	"slices"
	"strings"
)

// Flag is one flag of a call, under its long name.
type Flag struct{ Name, Value string }

// Syntax lists the flags that a call takes. Each entry is a long name, then its other spellings:
// "--env -e".
type Syntax struct {
	Call             string
	Switches, Valued []string
	// Interspersed lets flags follow other words. Without it the first word ends them, as it does
	// before a command.
	Interspersed bool
}

// Parse splits a call's arguments into flags, in their order, and other words.
func (s Syntax) Parse(args []string) (flags []Flag, words []string, err error) {
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") && s.Interspersed {
			words = append(words, args[i])
			continue
		} else if !strings.HasPrefix(args[i], "-") {
			return flags, args[i:], nil
		}
		written, value, hasValue := strings.Cut(args[i], "=")
		if name := longName(s.Switches, args[i]); name != "" {
			flags = append(flags, Flag{Name: name})
			continue
		}
		name := longName(s.Valued, written)
		switch {
		case name == "":
			return nil, nil, Unsupported(fmt.Sprintf("the flag %.60q of `docker %s`", written, s.Call))
		case !hasValue && i+1 == len(args):
			return nil, nil, fmt.Errorf("the flag %s of `docker %s` needs a value", written, s.Call)
		case !hasValue:
			i++
			value = args[i]
		}
		flags = append(flags, Flag{Name: name, Value: value})
	}
	return flags, words, nil
}

func longName(table []string, written string) string {
	for _, entry := range table {
		if spellings := strings.Fields(entry); slices.Contains(spellings, written) {
			return spellings[0]
		}
	}
	return ""
}

// Unsupported is the error for a part of the docker CLI that the stand-in does not have.
func Unsupported(what string) error {
	return fmt.Errorf("%s is not supported, so nothing was run; this program takes only Hermes Agent's own calls (see `hermesctl sandbox --help` for the rest)", what)
}
