package folders

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/text/suggest"
)

// legacyServices is the name by which a definition asks to come after services.d.
const legacyServices = "legacy-services"

// linker turns the names in the definitions into a graph.
type linker struct {
	*reading
	defined map[string]*definition
	names   []string
	graph   *Graph
	// open holds the bundles that are being flattened.
	open []string
}

func (r *reading) link(defined map[string]*definition, stages map[string][]mention) *Graph {
	// s6-overlay's own services stand for stages of the boot, which keeps their order by itself.
	for _, name := range []string{"base", "fix-attrs", "legacy-cont-init", legacyServices, "s6rc-oneshot-runner", "s6rc-fdholder", UserBundle, LateBundle} {
		if defined[name] == nil {
			defined[name] = new(definition)
		}
	}
	defined["base"].contents = append(defined["base"].contents, stages["base"]...)
	l := &linker{reading: r, defined: defined, graph: &Graph{members: make(map[string][]string), needs: make(map[string][]string)}}
	l.names = slices.Sorted(maps.Keys(defined))
	for _, name := range l.names {
		l.pipe(name, defined[name])
	}
	for _, name := range l.names {
		l.namePipeline(name, defined[name])
	}
	l.names = slices.Sorted(maps.Keys(defined))
	for _, name := range l.names {
		l.flatten(mention{name: name})
		l.depend(defined[name])
	}
	if cycle := services.FindCycle(r.Specs()); cycle != nil {
		r.Problems.add(Fatal, defined[cycle[0]].Source, "these services depend on one another, so none could start: %s; remove one of the dependencies", strings.Join(cycle, " -> "))
	}
	l.graph.sort()
	l.joinStages(stages)
	for _, name := range l.graph.Needed(l.graph.members[UserBundle]) {
		if slices.Contains(l.graph.AfterLegacy, name) {
			r.Problems.add(Fatal, defined[name].Source, "it depends on %s, which start after the %s bundle that starts it; move it to the %s bundle", legacyServices, UserBundle, LateBundle)
		}
	}
	return l.graph
}

func (l *linker) find(m mention) *definition {
	d := l.defined[m.name]
	if d == nil {
		l.Problems.add(Fatal, m.path, "there is no service %.80q; add its folder to %s, or remove the name%s",
			m.name, filepath.Join(l.Etc, rcDir), suggest.Hint(m.name, l.names))
	}
	return d
}

// flatten returns the longruns and oneshots that a name stands for.
func (l *linker) flatten(m mention) []string {
	if members, done := l.graph.members[m.name]; done {
		return members
	}
	d := l.find(m)
	if d == nil {
		return nil
	}
	if i := slices.Index(l.open, m.name); i >= 0 {
		l.Problems.add(Fatal, m.path, "these bundles contain one another: %s -> %s; remove one of the names", strings.Join(l.open[i:], " -> "), m.name)
		return nil
	}
	var members []string
	if d.Spec != nil {
		members = []string{m.name}
	}
	l.open = append(l.open, m.name)
	for _, inner := range d.contents {
		members = append(members, l.flatten(inner)...)
	}
	l.open = l.open[:len(l.open)-1]
	slices.Sort(members)
	l.graph.members[m.name] = slices.Compact(members)
	return l.graph.members[m.name]
}

func (l *linker) depend(d *definition) {
	if d.Spec == nil {
		return
	}
	for _, m := range d.dependencies {
		d.After = append(d.After, l.flatten(m)...)
		if m.name == legacyServices {
			l.graph.AfterLegacy = append(l.graph.AfterLegacy, d.Name)
		}
	}
	slices.Sort(d.After)
	d.After = slices.Compact(d.After)
	l.graph.needs[d.Name] = d.After
	l.Services = append(l.Services, d.Service)
}

// pipe joins a producer to its consumer. Each has to name the other.
func (l *linker) pipe(name string, d *definition) {
	agrees := func(m mention, file string, names func(*definition) []mention) bool {
		other := l.find(m)
		if other == nil {
			return false
		}
		if other.Spec == nil || other.Oneshot {
			l.Problems.add(Fatal, m.path, "%s is not a longrun, and only longruns can be piped; change its type", m.name)
			return false
		}
		named := slices.ContainsFunc(names(other), func(back mention) bool { return back.name == name })
		if !named {
			l.Problems.add(Fatal, m.path, "%s does not name %s in return; write that into %s", m.name, name, filepath.Join(other.Source, file))
		}
		return named
	}
	for _, m := range d.consumerFor {
		d.Piped = agrees(m, "producer-for", func(other *definition) []mention { return other.producerFor })
	}
	for i, m := range d.producerFor {
		if i > 0 {
			l.Problems.add(Fatal, m.path, "a service has one consumer at most; keep one name")
		} else if agrees(m, "consumer-for", func(other *definition) []mention { return other.consumerFor }) {
			d.PipeTo, d.After = m.name, []string{m.name}
		}
	}
}

// namePipeline makes a bundle of a last consumer and all that feeds it.
func (l *linker) namePipeline(name string, d *definition) {
	if len(d.pipelineName) == 0 || len(d.consumerFor) == 0 || len(d.producerFor) > 0 {
		return
	}
	title := d.pipelineName[0]
	if l.defined[title.name] != nil {
		l.Problems.add(Fatal, title.path, "there is a service or bundle %q already; choose another name", title.name)
		return
	}
	bundle := &definition{contents: []mention{{name, title.path}}}
	for i := 0; i < len(bundle.contents); i++ {
		consumer := bundle.contents[i].name
		for _, m := range l.defined[consumer].consumerFor {
			if producer := l.defined[m.name]; producer != nil && producer.Spec != nil && producer.PipeTo == consumer {
				bundle.contents = append(bundle.contents, m)
			}
		}
	}
	l.defined[title.name] = bundle
}
