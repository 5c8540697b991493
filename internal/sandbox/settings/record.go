package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/safefile"
)

// RecordName is the file in a profile that names the keys which were last in force, and whose loss
// would weaken or replace a sandbox. It tells an emptied file from one that never set them. Each
// line is a file's name and a key, without a value.
const RecordName = ".sandbox-keys"

// ErrIncomplete is in the error for a file that is being written, or has lost all its settings.
var ErrIncomplete = errors.New("it may be half written")

// listDecisive returns the lines of the record for these settings.
func (s *Settings) listDecisive(secrets map[string]string) (lines []string) {
	for _, k := range keys() {
		source, set := s.sources[k.name]
		if !set || s.IsPinned(k.name) || s.IsInherited(k.name) || k.role == ordinary && k.effect != Replaces || k.isDefault(s) {
			continue
		}
		// A variable in .env counts even when it is in the environment too, as it is in a gateway's.
		// Emptying .env is a usual way to drop an override, so only one that protects counts.
		if secrets[Variable(k.name)] != "" && k.role == protective {
			lines = append(lines, envName+" "+Variable(k.name))
		} else if _, overridden := s.overridden[k.name]; overridden || !strings.HasPrefix(source, Variable(k.name)) {
			lines = append(lines, configName+" terminal."+k.name)
		}
	}
	if secrets["DOCKER_HOST"] != "" {
		lines = append(lines, envName+" DOCKER_HOST")
	}
	return lines
}

func readRecord(home string) []string {
	text, _ := safefile.ReadText(filepath.Join(home, RecordName)) // Most profiles have none.
	return strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' })
}

// Remember records that these settings are in force. It does what it can: a full or read-only
// disk must not stop commands.
func (s Settings) Remember() {
	switch path := filepath.Join(s.home, RecordName); {
	case slices.Equal(readRecord(s.home), s.decisive):
	case len(s.decisive) == 0:
		_ = safefile.Remove(path)
	default:
		_ = safefile.Write(path, []byte(strings.Join(s.decisive, "\n")+"\n"), 0o644)
	}
}

// RememberEdit is Remember for files that one of our commands has just written, and that are so known to be whole.
func RememberEdit(home string) {
	if s, _, err := loadOnce(policy.InForce, home, os.LookupEnv); err == nil {
		s.Remember()
	}
}

// checkLost refuses a file that has lost keys together with all its other settings.
func checkLost(home string, lost, emptied []string) error {
	for _, line := range lost {
		if file, key, _ := strings.Cut(line, " "); slices.Contains(emptied, file) {
			state := "is now missing or empty"
			if file == configName {
				state = "is now missing or has no `terminal:` line"
			}
			return fmt.Errorf("%s set %.60s, and %s, so %w; put the settings back or, to go on with the defaults, remove %s",
				filepath.Join(home, file), key, state, ErrIncomplete, filepath.Join(home, RecordName))
		}
	}
	return nil
}
