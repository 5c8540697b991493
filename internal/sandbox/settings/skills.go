package settings

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/parse"
	"hermes-supervisor/internal/text/yamlread"
)

// MissingSkillEnv lists the variables that the profile's skills require and that no command gets.
func (s Settings) MissingSkillEnv() []string {
	var missing []string
	for _, variable := range s.skillVariables() {
		_, forwarded := s.Forwarded[variable.name]
		_, literal := s.Env[variable.name]
		if !forwarded && !literal && !variable.optional && !s.IsHidden(variable.name) {
			missing = append(missing, variable.name)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

type skillVariable struct {
	name     string
	optional bool
}

// skillScan is what one reading of the skills found. It is not changed once made.
type skillScan struct {
	roots     []string
	variables []skillVariable
	// modified has the time of each folder and SKILL.md, by which a later change shows.
	modified map[string]time.Time
}

// lastScan spares each command the reading of every skill.
var lastScan atomic.Pointer[skillScan]

// clockTick is more than the coarsest time stamps. Within it, a second edit may keep a file's time.
const clockTick = 2 * time.Second

// skillVariables lists what the profile's skills declare. A skill that cannot be read declares nothing.
func (s Settings) skillVariables() []skillVariable {
	roots := []string{filepath.Join(s.home, "skills")}
	for _, folder := range s.ExternalSkills() {
		roots = append(roots, folder.Source)
	}
	if last := lastScan.Load(); last != nil && slices.Equal(last.roots, roots) && last.isCurrent() {
		return last.variables
	}
	scan := &skillScan{roots: roots, modified: map[string]time.Time{}}
	settled := time.Now().Add(-clockTick)
	for _, root := range roots {
		scan.walk(root)
	}
	for _, at := range scan.modified {
		if at.After(settled) {
			return scan.variables
		}
	}
	lastScan.Store(scan)
	return scan.variables
}

func (scan *skillScan) walk(root string) {
	scan.modified[root] = modifiedAt(root)
	if _, err := safefile.Stat(root); errors.Is(err, safefile.ErrLeavesProfile) {
		return
	}
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch path := filepath.Join(root, name); {
		case err != nil || name == ".":
		case entry.IsDir() && holdsNoSkills(entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
			scan.modified[path] = modifiedAt(path)
		case entry.Name() == "SKILL.md":
			scan.modified[path] = modifiedAt(path)
			text, _ := safefile.ReadText(path)
			scan.variables = append(scan.variables, declaredVariables(text)...)
		}
		return nil
	})
}

// holdsNoSkills knows the folders of archived skills, tools' own data and installed packages.
func holdsNoSkills(folder string) bool {
	return strings.HasPrefix(folder, ".") || slices.Contains([]string{"node_modules", "venv", "site-packages", "__pycache__"}, folder)
}

func (scan *skillScan) isCurrent() bool {
	for path, at := range scan.modified {
		if !modifiedAt(path).Equal(at) {
			return false
		}
	}
	return true
}

// modifiedAt is the zero time for what is missing.
func modifiedAt(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// declaredVariables reads a skill's front matter, where each is a name, or a map with a name.
func declaredVariables(skill []byte) []skillVariable {
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(skill), []byte("---"))
	front, _, _ := bytes.Cut(rest, []byte("\n---"))
	documents, _ := yamlread.Documents(front) // What cannot be read declares nothing.
	if !ok || len(documents) == 0 {
		return nil
	}
	var variables []skillVariable
	for _, item := range items(valueOf(documents[0].Content[0], "required_environment_variables")) {
		name := strings.TrimSpace(cmp.Or(item.Value, valueOf(item, "name").Value, valueOf(item, "env_var").Value))
		if validName(name) && !isNull(item) {
			optional, _ := parse.Switch(valueOf(item, "optional").Value) // Anything else means required.
			variables = append(variables, skillVariable{name, optional})
		}
	}
	return variables
}

// valueOf returns what a map has under a key, or an empty node.
func valueOf(node *yaml.Node, key string) *yaml.Node {
	for _, p := range slices.Backward(pairs(node)) {
		if p.key.Value == key && !isNull(p.value) {
			return p.value
		}
	}
	return new(yaml.Node)
}
