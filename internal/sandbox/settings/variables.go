package settings

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/text/dotenv"
)

// checkEnvFile finds the lines of .env that do not do what they seem to.
func (s *Settings) checkEnvFile(path string, lines []dotenv.Assignment) error {
	var mistakes []error
	earlier := map[string]input{}
	for _, line := range lines {
		if len(mistakes) >= maxMistakes {
			break
		}
		where, in := path+":"+strconv.Itoa(line.Line), input{text: line.Value}
		if k, alike := strayVariable(line.Name, line.Value); alike {
			mistakes = append(mistakes, mistake(where, "this variable has no effect, and looks like %s; correct it or remove it", Variable(k.name)))
		}
		for _, k := range protectiveKeys() {
			variable := Variable(k.name)
			if first, twice := earlier[k.name]; line.Name == variable && twice && k.undoes(first, in) {
				mistakes = append(mistakes, mistake(where, "%s is set again, to another value; remove one of the two", variable))
			} else if line.Name == variable && strings.TrimSpace(line.Value) != "" {
				earlier[k.name] = in
			}
			if strings.Contains(line.Value, variable+"=") {
				mistakes = append(mistakes, mistake(where, "%s is part of another variable's value; put it on a line of its own", variable))
			}
		}
		if line.Doubt != "" && len(s.Warnings) < maxWarnings {
			s.Warnings = append(s.Warnings, where+": "+line.Doubt)
		}
	}
	return errors.Join(mistakes...)
}

// checkEnvironment finds misspelt protective variables among NAME=value pairs.
func checkEnvironment(environ []string) (err error) {
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if k, alike := strayVariable(name, value); alike {
			err = errors.Join(err, mistake(name+" in the environment", "it has no effect, and looks like %s; correct it or remove it", Variable(k.name)))
		}
	}
	return err
}

// strayVariable finds the protective key that a variable was meant to set, and does not.
func strayVariable(name, value string) (key, bool) {
	prefix, rest, _ := strings.Cut(strings.TrimPrefix(strings.ReplaceAll(normalize(name), ".", "_"), "hermes_"), "_")
	if k, known := keyNamed(rest); known && name == Variable(k.name) || strings.TrimSpace(value) == "" {
		return key{}, false
	}
	if isTypo(prefix, "terminal") {
		return resemblesLoosely(rest)
	}
	// DOCKER_NETWORK=my-net is another program's, but DOCKER_NETWORK=false is not.
	k, known := keyNamed(prefix + "_" + rest)
	return k, known && k.role == protective && k.accepts(input{text: value})
}

// warnOfReferences names the values in which someone expects a variable to be expanded.
func (s *Settings) warnOfReferences() {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if dotenv.HasReference(s.Env[name]) && len(s.Warnings) < maxWarnings {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s: terminal.docker_env is not expanded, so %s holds its $ as written; "+
				"write the value itself or, for a secret, put %[2]s in .env and list it in terminal.docker_forward_env", s.Source("docker_env"), name))
		}
	}
	if slices.ContainsFunc(s.ExtraArgs, dotenv.HasReference) {
		s.Warnings = append(s.Warnings, s.Source("docker_extra_args")+": terminal.docker_extra_args is not expanded, so a flag holds its $ as written; "+
			"write the value itself or, for a secret, use terminal.docker_forward_env")
	}
}

// withoutSecrets takes a key's value out of an error about it, if the value came from .env.
func (s Settings) withoutSecrets(name string, err error) error {
	k, known := keyNamed(name)
	if !known || !strings.HasPrefix(s.Source(name), Variable(name)+" in "+s.envFile()) {
		return err
	}
	text := regexp.MustCompile(`"(\\.|[^"\\])*"`).ReplaceAllString(err.Error(), "the value")
	var values []string
	switch f := k.of(&s).(type) {
	case folder:
		values = []string{*f.to}
	case imageName:
		values = []string{*f.to}
	case list:
		values = *f.to
	}
	for _, value := range values {
		// A message may hold one side of a mount or a flag. Shorter parts are also ordinary words.
		for _, part := range append([]string{value}, strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(":=, ", c) })...) {
			if len(part) >= 6 {
				text = strings.ReplaceAll(text, part, "…")
			}
		}
	}
	return errors.New(text)
}
