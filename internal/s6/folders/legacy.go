package folders

import (
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/services"
)

// HookService is the name under which S6_STAGE2_HOOK runs.
const HookService = "stage2-hook"

// HookScript returns the oneshot that runs S6_STAGE2_HOOK, if that is set.
func (r *Reader) HookScript() Set {
	in := &reading{Reader: r}
	if r.Hook != "" {
		spec := in.oneshot(HookService, in.commandRunner(r.Admin, strings.Fields(r.Hook)))
		spec.Process.Command = []string{"/bin/sh", "-c", r.Hook}
		in.guardScripts(spec, namedScript(strings.Fields(r.Hook)))
		in.Services = append(in.Services, Service{Spec: spec, Source: "S6_STAGE2_HOOK"})
	}
	return in.Set
}

// InitScripts returns a oneshot for each script of cont-init.d, in the order in which to run them.
func (r *Reader) InitScripts() Set {
	in := r.scripts(initDir, "cont-init-")
	if attrs := filepath.Join(r.Etc, attrsDir); len(in.entries(attrs, false)) > 0 {
		in.Problems.add(Notice, attrs, "this is not supported; set owners and modes in the Dockerfile, or from a script in cont-init.d")
	}
	return in.Set
}

// FinishScripts returns a oneshot for each script of cont-finish.d. They do nothing until they
// are stopped, which a shutdown does last and in name order.
func (r *Reader) FinishScripts() Set {
	in := r.scripts(finishDir, "cont-finish-")
	for i, s := range in.Services {
		s.Finish = &services.Finish{Command: s.Process.Command, Timeout: r.FinishLimit}
		s.Process.Command, s.Stop.Last = nil, true
		if i+1 < len(in.Services) {
			s.After = []string{in.Services[i+1].Name}
		}
	}
	return in.Set
}

func (r *Reader) scripts(dir, prefix string) *reading {
	in := &reading{Reader: r}
	for _, path := range in.entries(filepath.Join(r.Etc, dir), false) {
		spec := in.oneshot(prefix+filepath.Base(path), in.runner(path))
		with(spec.Process.User, func() { spec.Process.Command = in.script(path, path) })
		in.guardScripts(spec, path)
		in.Services = append(in.Services, Service{Spec: spec, Source: path})
	}
	return in
}

// HasLegacy reports whether services.d has a folder by this name.
func (r *Reader) HasLegacy(name string) bool { return exists(filepath.Join(r.Etc, legacyDir, name)) }
