package folders

import (
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/paths"
)

// sourcesDir is where, in its package, s6-overlay defines the stages of a boot. Images add services there
// to have them run before cont-init.d, or in every image that is built on them.
const sourcesDir = "etc/s6-rc/sources"

// isStage reports whether a folder in sourcesDir is one of s6-overlay's own.
func isStage(name string) bool {
	return slices.Contains([]string{"base", "top", "fix-attrs", "legacy-cont-init", legacyServices}, name)
}

// findPackage returns s6-overlay's package. An image that no longer installs s6-overlay has no link to the
// folder that it copies its additions to.
func findPackage() string {
	found, _ := filepath.Glob(paths.S6Package + "-[0-9]*/" + sourcesDir) // The pattern is valid.
	if exists(paths.S6Package) || len(found) == 0 {
		return paths.S6Package
	}
	return strings.TrimSuffix(found[len(found)-1], "/"+sourcesDir)
}

// hasAdditions reports whether the image has added a service to s6-overlay's package.
func (s Settings) hasAdditions() bool {
	names, _ := list(filepath.Join(s.Package, sourcesDir)) // A folder that cannot be listed holds no service.
	return slices.ContainsFunc(names, func(name string) bool { return !isStage(name) })
}

// inPackage returns a word of a command line, with the package's missing link resolved.
func (s Settings) inPackage(word string) string {
	if rest, ok := strings.CutPrefix(word, paths.S6Package+"/"); ok {
		return filepath.Join(s.Package, rest)
	}
	return word
}

// stage returns the services that the image has added to the contents or dependencies of a stage.
func (r *reading) stage(dir string) []mention {
	for _, name := range []string{"up", "down"} {
		if text, _ := r.text(filepath.Join(dir, name)); text != "" && !isStageScript(text) {
			r.Problems.add(Notice, filepath.Join(dir, name), "a change to s6-overlay's own stage is not run; make it a oneshot in %s", filepath.Join(r.Etc, rcDir))
		}
	}
	added := slices.Concat(r.members(filepath.Join(dir, "contents")), r.members(filepath.Join(dir, "dependencies")))
	return slices.DeleteFunc(added, func(m mention) bool { return isStage(m.name) || m.name == UserBundle || m.name == LateBundle })
}

func isStageScript(line string) bool {
	return strings.HasPrefix(line, paths.S6Package) && !strings.ContainsAny(line, " \n") &&
		slices.Contains([]string{"fix-attrs", "cont-init", "cont-finish", "services-up", "services-down"}, filepath.Base(line))
}

// joinStages has the boot start what was added to the stages. It needs every service's dependencies.
func (l *linker) joinStages(stages map[string][]mention) {
	g := l.graph
	members := func(names ...string) (found []string) {
		for _, name := range names {
			for _, m := range stages[name] {
				found = append(found, l.flatten(m)...)
			}
		}
		return found
	}
	g.BeforeInit = members("fix-attrs", "legacy-cont-init")
	g.members[UserBundle] = slices.Concat(g.members[UserBundle], members("base", legacyServices))
	for _, name := range members("top") {
		bundle := UserBundle
		if slices.ContainsFunc(g.Needed([]string{name}), func(need string) bool { return slices.Contains(g.AfterLegacy, need) }) {
			bundle = LateBundle
		}
		g.members[bundle] = slices.Concat(g.members[bundle], []string{name})
	}
}
