package folders

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/s6/calls"
	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/suggest"
)

// The bundles that a boot starts, before and after services.d.
const (
	UserBundle = "user"
	LateBundle = "user2"
)

// mention is a service's name, and the file that has it.
type mention struct{ name, path string }

// definition is one folder of s6-rc.d. A bundle has no Spec.
type definition struct {
	Service
	dependencies, contents   []mention
	producerFor, consumerFor []mention
	pipelineName             []mention
}

// RC returns the services of s6-rc.d, all of them down, and how they depend on one another.
func (r *Reader) RC() (Set, *Graph) {
	in := &reading{Reader: r}
	defined := make(map[string]*definition)
	stages, sources := make(map[string][]mention), filepath.Join(r.Package, sourcesDir)
	for _, source := range []string{filepath.Join(r.Etc, rcDir), r.bundles(), sources} {
		for _, dir := range in.entries(source, true) {
			if name := filepath.Base(dir); source == sources && isStage(name) {
				stages[name] = in.stage(dir)
				continue
			}
			d, name, as := new(definition), filepath.Base(dir), in.runner(dir)
			with(as, func() { d = in.define(dir, as) })
			switch first := defined[name]; {
			case first == nil:
				defined[name] = d
			case first.Spec == nil && d.Spec == nil:
				first.contents = append(first.contents, d.contents...)
			default:
				in.Problems.add(Fatal, dir, "%s has this name too; rename one of them", first.Source)
			}
		}
	}
	graph := in.link(defined, stages)
	return in.Set, graph
}

func (r *reading) define(dir string, as identity.Identity) *definition {
	name, file := filepath.Base(dir), func(name string) string { return filepath.Join(dir, name) }
	d := &definition{Service: Service{Source: dir}}
	kind, typed := r.text(file("type"))
	if !typed && (name == UserBundle || name == LateBundle) {
		kind, typed = "bundle", true // That file came with s6-overlay.
	}
	switch kind = strings.ToLower(kind); {
	case !typed:
		r.Problems.add(Fatal, file("type"), "it is missing; write longrun, oneshot or bundle into it")
	case kind == "bundle":
		d.contents = r.members(file("contents"))
	case kind == "oneshot":
		d.Spec = r.rcOneshot(dir, as)
	case kind == "longrun":
		d.Service = r.rcLongrun(dir, as)
		d.producerFor, d.consumerFor, d.pipelineName = r.lines(file("producer-for")), r.lines(file("consumer-for")), r.lines(file("pipeline-name"))
	default:
		r.Problems.add(Fatal, file("type"), "%.40q is not a type; write longrun, oneshot or bundle%s", kind, suggest.Hint(kind, []string{"longrun", "oneshot", "bundle"}))
	}
	if d.Spec != nil {
		d.Enabled, d.Ready.Timeout = false, r.millis(file("timeout-up"), 0)
		d.dependencies = r.members(file("dependencies"))
	}
	if exists(file("flag-essential")) {
		r.Problems.add(Notice, file("flag-essential"), "this is not supported; `s6-rc -d change` stops the service like any other")
	}
	return d
}

func (r *reading) rcLongrun(dir string, as identity.Identity) Service {
	s, grace := r.place(dir, paths.S6RCCopies, as), forever
	if limit := r.millis(filepath.Join(dir, "timeout-down"), 0); limit != 0 {
		grace = limit + r.KillGrace
	}
	r.anyMode = true
	defer func() { r.anyMode = false }()
	if r.longrun(s, s.Name, grace); s.Stop.Timeout == forever {
		s.Stop.LeftoverTimeout = r.KillGrace
	}
	if run := filepath.Join(dir, "run"); !exists(run) {
		r.Problems[slices.IndexFunc(r.Problems, func(p Problem) bool { return p.Place == run })].Severity = Fatal
	}
	if log := filepath.Join(dir, "log"); exists(log) {
		r.Problems.add(Notice, log, "s6-rc runs no log folder; make the logger a longrun, and join the two with producer-for and consumer-for")
	}
	return s
}

func (r *reading) rcOneshot(dir string, as identity.Identity) *services.Spec {
	if up := filepath.Join(dir, "up"); !exists(up) {
		r.Problems.add(Broken, up, "it is missing, so this oneshot does nothing; write its command line there")
	}
	up, down := r.transition(filepath.Join(dir, "up")), r.transition(filepath.Join(dir, "down"))
	spec := r.oneshot(filepath.Base(dir), r.commandRunner(r.commandRunner(as, up), down))
	r.guardScripts(spec, namedScript(up), namedScript(down))
	with(spec.Process.User, func() { spec.Process.Command, down = r.called(dir, up), r.called(dir, down) })
	if len(down) > 0 {
		spec.Finish = &services.Finish{Command: down, Timeout: r.millis(filepath.Join(dir, "timeout-down"), 0)}
	}
	return spec
}

// transition returns the argv in an up or down file.
func (r *reading) transition(path string) []string {
	text, _ := r.text(path)
	r.checkCalls(path, calls.Execline(text))
	argv := r.commandLine(path, text)
	for i, word := range argv {
		argv[i] = r.inPackage(word)
	}
	return argv
}

// called checks the script that an argv names, where that is kept with the folders. Any other
// program may be made by an earlier service.
func (r *reading) called(dir string, argv []string) []string {
	if len(argv) > 0 && filepath.Dir(argv[0]) == "/usr/bin" && !exists(argv[0]) && filepath.Base(argv[0]) == "with-contenv" {
		argv = slices.Concat([]string{"with-contenv"}, argv[1:])
	}
	last := execline.Unwrap(argv)
	if len(last) == 0 || !strings.HasPrefix(last[0], filepath.Dir(filepath.Dir(dir))+"/") {
		return argv
	}
	return slices.Concat(argv[:len(argv)-len(last)], r.script(last[0], last[0]), last[1:])
}

// members returns the names in the folder path.d or, without one, in the file path.
func (r *reading) members(path string) (members []mention) {
	if info, err := os.Stat(path + ".d"); err != nil || !info.IsDir() {
		return r.lines(path)
	}
	names, err := list(path + ".d")
	if err != nil {
		r.Problems.add(Fatal, path+".d", "cannot list it: %v; let uid %d read it", cause(err), r.User.UID)
	}
	if exists(path) {
		r.Problems.add(Notice, path, "it is not read, because %s.d is there; move its names into that folder", filepath.Base(path))
	}
	for _, name := range names {
		members = append(members, mention{name, filepath.Join(path+".d", name)})
	}
	return members
}

// lines returns the names in a file that has one a line.
func (r *reading) lines(path string) (names []mention) {
	text, _ := r.text(path)
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			names = append(names, mention{line, path})
		}
	}
	return names
}
