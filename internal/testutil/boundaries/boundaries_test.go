package boundaries

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

type layer struct {
	name, packages string
	// independent forbids imports between the layer's entries.
	independent bool
}

// links is what one program may link: our packages, other modules, and costly standard packages.
type links struct{ packages, modules, standard string }

func TestProgramsLinkOnlyWhatIsAllowed(t *testing.T) {
	packages := listPackages(t)
	for name := range packages {
		if _, listed := programs[name]; strings.HasPrefix(name, "cmd/") && !listed {
			t.Errorf("%s has no entry in programs; list what it may link in rules_test.go", name)
		}
	}
	for name, allowed := range programs {
		t.Run(name, func(t *testing.T) {
			ours, modules, standard := newPatterns(allowed.packages), newPatterns(allowed.modules), newPatterns(allowed.standard)
			for _, path := range packages[name].Deps {
				switch dep := packages[path]; {
				case dep.Standard:
					if slices.Contains(strings.Fields(costlyStandard), path) && standard.match(path) == "" {
						t.Errorf("it links %s, which rules_test.go does not allow", path)
					}
				case dep.Module.Main:
					if ours.match(path) == "" {
						t.Errorf("it links %s, which rules_test.go does not allow", path)
					}
				case modules.match(dep.Module.Path) == "":
					t.Errorf("it links %s, whose module %s rules_test.go does not allow", path, dep.Module.Path)
				}
			}
			ours.requireAllMatched(t)
			modules.requireAllMatched(t)
			standard.requireAllMatched(t)
		})
	}
}

func TestImportsPointDownTheLayers(t *testing.T) {
	depthOf, list := map[string]int{}, ""
	for depth, l := range layers {
		list += " " + l.packages
		for entry := range strings.FieldsSeq(l.packages) {
			depthOf[entry] = depth
		}
	}
	entries, packages := newPatterns(list), listPackages(t)
	for name, p := range packages {
		if !p.Module.Main {
			continue
		}
		from := entries.match(name)
		if from == "" {
			t.Errorf("%s is in no layer; add it to one in rules_test.go", name)
			continue
		}
		for _, path := range p.Imports {
			to := entries.match(path)
			switch own := layers[depthOf[from]]; {
			case to == "" || to == from:
			case depthOf[to] < depthOf[from]:
				t.Errorf("%s (%s) imports %s, from the higher layer %s", name, own.name, path, layers[depthOf[to]].name)
			case depthOf[to] == depthOf[from] && own.independent:
				t.Errorf("%s imports %s, but %s packages must not import one another", name, path, own.name)
			}
		}
	}
	entries.requireAllMatched(t)
}

func TestOnlyItsBackendImportsDocker(t *testing.T) {
	importers, docker := newPatterns(dockerImporters), newPatterns(dockerPackages)
	for name, p := range listPackages(t) {
		for _, path := range p.Imports {
			if p.Module.Main && docker.match(path) != "" && importers.match(name) == "" {
				t.Errorf("%s imports %s; go through the backend interface", name, path)
			}
		}
	}
	importers.requireAllMatched(t)
	docker.requireAllMatched(t)
}

func TestGoModHasNoOtherTestDependencies(t *testing.T) {
	packages, linked := listPackages(t), map[string]bool{}
	for name := range programs {
		for _, path := range packages[name].Deps {
			linked[packages[path].Module.Path] = true
		}
	}
	var goMod struct {
		Require []struct {
			Path     string
			Indirect bool
		}
	}
	check.Must(t, json.Unmarshal(goCommand(t, "mod", "edit", "-json"), &goMod))
	allowed := newPatterns(testModules)
	for _, required := range goMod.Require {
		if !required.Indirect && !linked[required.Path] && allowed.match(required.Path) == "" {
			t.Errorf("go.mod requires %s, which no program links; move the tests that need it to e2e/", required.Path)
		}
	}
	allowed.requireAllMatched(t)
}

func TestInternalHasFewFolders(t *testing.T) {
	entries, err := os.ReadDir(root + "/internal")
	check.Must(t, err)
	folders := slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() })
	if len(folders) > maxFolders {
		t.Errorf("internal/ has %d folders, and the limit is %d; put the new one under the process that runs it", len(folders), maxFolders)
	}
}
