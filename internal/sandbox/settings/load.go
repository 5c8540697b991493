package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/dotenv"
)

const (
	configName = "config.yaml"
	envName    = ".env"
)

func (s Settings) envFile() string { return filepath.Join(s.home, envName) }

// Load reads the settings of the profile whose folder is home. A file that it never had means the defaults.
func Load(home string) (Settings, error) { return whole(LoadPartly(home)) }

// LoadWith is Load with another environment than this process's.
func LoadWith(home string, lookupEnv func(string) (string, bool)) (Settings, error) {
	return whole(loadSettled(policy.InForce, home, lookupEnv))
}

// LoadUnder is Load under a given policy, which may be nil, and not the one in force.
func LoadUnder(p *policy.Policy, home string) (Settings, error) {
	return whole(loadPartly(func() (*policy.Policy, error) { return p, nil }, home))
}

// policySource gives the policy under which settings are read.
type policySource func() (*policy.Policy, error)

// LoadPartly returns, beside an error, the keys that could be read. It is for finding and removing
// what a profile has. No sandbox may be made from such settings, and no secret judged by them.
func LoadPartly(home string) (Settings, error) { return loadPartly(policy.InForce, home) }

func loadPartly(under policySource, home string) (Settings, error) {
	s, err := loadSettled(under, home, os.LookupEnv)
	if stray := checkEnvironment(os.Environ()); stray != nil {
		err = errors.Join(err, stray)
	}
	s.partial = err != nil
	return s, err
}

// Partial reports whether LoadPartly met an error, so that any key may differ from what the user wants.
func (s Settings) Partial() bool { return s.partial }

// loadSettled believes that a remembered key is gone only when the files have stopped changing.
func loadSettled(under policySource, home string, lookupEnv func(string) (string, bool)) (Settings, error) {
	remembered := readRecord(home)
	for deadline := time.Now().Add(settleTime); ; time.Sleep(pollInterval) {
		s, emptied, err := loadOnce(under, home, lookupEnv)
		lost := slices.DeleteFunc(slices.Clone(remembered), func(entry string) bool { return slices.Contains(s.decisive, entry) })
		if len(lost) == 0 {
			return s, err
		}
		if err != nil {
			// A mistake in one file must not hide that the other is empty, or mending it would forget the lost keys.
			return s, errors.Join(err, checkLost(home, lost, emptied))
		}
		if time.Now().After(deadline) || isSettled(home) {
			return s, checkLost(home, lost, emptied)
		}
	}
}

// loadOnce also names the files that hold no settings at all.
func loadOnce(under policySource, home string, lookupEnv func(string) (string, bool)) (s Settings, emptied []string, err error) {
	config, configErr := ReadFile(filepath.Join(home, configName))
	if errors.Is(configErr, fs.ErrNotExist) {
		configErr = checkOtherName(home)
	} else if configErr != nil {
		configErr = fmt.Errorf("cannot read the sandbox settings: %w", configErr)
	}
	env, envErr := ReadFile(filepath.Join(home, envName))
	lines, envErr := assignments(filepath.Join(home, envName), env, envErr)
	secrets := make(map[string]string, len(lines))
	for _, line := range lines {
		secrets[line.Name] = line.Value
	}
	s, err = parsePartly(under, home, config, secrets, lookupEnv)
	for _, other := range []error{configErr, envErr, s.checkEnvFile(s.envFile(), lines)} {
		if err == nil {
			err = other
		} else if other != nil {
			err = errors.Join(err, other)
		}
	}
	s.decisive = s.listDecisive(secrets)
	if s.lacksTerminal && configErr == nil {
		emptied = append(emptied, configName)
	}
	if len(env) == 0 && envErr == nil {
		emptied = append(emptied, envName)
	}
	return s, emptied, err
}

// ReadEnv reads a .env file as ReadFile does. A missing one sets nothing.
func ReadEnv(path string) ([]dotenv.Assignment, error) {
	data, err := ReadFile(path)
	return assignments(path, data, err)
}

func assignments(path string, data []byte, readErr error) ([]dotenv.Assignment, error) {
	if readErr != nil && !errors.Is(readErr, fs.ErrNotExist) {
		return nil, readErr
	}
	lines, err := dotenv.Assignments(data)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	return lines, nil
}

// checkOtherName looks for protective keys in a file that was meant to be config.yaml.
func checkOtherName(home string) error {
	for _, name := range []string{"config.yml", "Config.yaml", "config.yaml.txt"} {
		path := filepath.Join(home, name)
		data, err := safefile.Read(path)
		if err != nil {
			continue
		}
		other, err := readSection(path, data)
		if err == nil && slices.ContainsFunc(protectiveKeys(), func(k spelledKey) bool { return other.values[k.name].node != nil }) {
			return mistake(path, "this file is not read; rename it to %s", configName)
		}
	}
	return nil
}
