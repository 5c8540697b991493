package settings

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sys/safefile"
)

// MissingSkillEnv lists the variables that the profile's skills require and that no command gets.
// A skill that cannot be read requires nothing.
func (s Settings) MissingSkillEnv(home string) []string {
	skills := filepath.Join(home, "skills")
	var missing []string
	_ = fs.WalkDir(os.DirFS(skills), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "SKILL.md" {
			text, _ := safefile.ReadText(filepath.Join(skills, name))
			missing = append(missing, requiredVariables(text)...)
		} else if err == nil && (entry.Name() == "node_modules" || entry.Name() == ".git") && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	missing = slices.DeleteFunc(missing, func(name string) bool {
		_, forwarded := s.Forwarded[name]
		_, literal := s.Env[name]
		return forwarded || literal || !validName(name)
	})
	slices.Sort(missing)
	return slices.Compact(missing)
}

// requiredVariables reads a skill's front matter, where each is a name, or a map with a name.
func requiredVariables(skill []byte) []string {
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(skill), []byte("---"))
	front, _, _ := bytes.Cut(rest, []byte("\n---"))
	var matter struct {
		Required []yaml.Node `yaml:"required_environment_variables"`
	}
	if !ok || yaml.Unmarshal(front, &matter) != nil {
		return nil
	}
	var names []string
	for _, item := range matter.Required {
		entry := struct {
			Name     string
			Optional bool
		}{Name: item.Value}
		if item.Kind == yaml.ScalarNode || item.Decode(&entry) == nil && !entry.Optional {
			names = append(names, entry.Name)
		}
	}
	return names
}
