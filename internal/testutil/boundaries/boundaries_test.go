// Package boundaries holds the project's imports to one direction: from cmd, through the wiring
// and the four core packages, to the leaves.
package boundaries

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "hermes-supervisor/"

var core = []string{"internal/services", "internal/profiles", "internal/logs", "internal/sandbox"}

// linked maps each of the project's packages to all that it links, directly or not.
func linked(t *testing.T) map[string][]string {
	t.Helper()
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"cmd/...", module+"internal/...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := make(map[string][]string)
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
		// Reading the folder makes `go test` drop its cached result when a file in it changes.
		if _, err := os.ReadDir("../../../" + words[0]); err != nil {
			t.Fatal(err)
		}
	}
	return packages
}

// within returns the root that name is, or lies beneath, or "".
func within(name string, roots ...string) string {
	for _, root := range roots {
		if name == root || strings.HasPrefix(name, root+"/") {
			return root
		}
	}
	return ""
}

func TestSmallProgramsStaySmall(t *testing.T) {
	heavy := []string{
		"github.com/docker/docker", "github.com/docker/cli", "github.com/modelcontextprotocol", "github.com/mark3labs",
		"github.com/prometheus", "internal/cli", "internal/gateway", "internal/dashboard",
	}
	packages := linked(t)
	for program, banned := range map[string][]string{
		"cmd/supervisor": slices.Concat(heavy, []string{"internal/sandbox", "internal/s6/tools"}),
		"cmd/sandboxd":   slices.Concat(heavy, []string{"net/http"}),
		"cmd/s6tools":    slices.Concat(heavy, core, []string{"go.yaml.in", "github.com/spf13", "github.com/rs"}),
		"cmd/shim":       slices.Concat(heavy, core, []string{"net", "encoding/json", "go.yaml.in", "github.com/spf13"}),
	} {
		if len(packages[program]) == 0 {
			t.Errorf("%s is not among the packages", program)
		}
		for _, name := range packages[program] {
			if within(name, banned...) != "" {
				t.Errorf("%s links %s", program, name)
			}
		}
	}
}

// A leaf or wiring package that joined two core packages for a third would show here too.
func TestCorePackagesDoNotLinkOneAnother(t *testing.T) {
	packages := linked(t)
	for _, root := range core {
		if len(packages[root]) == 0 {
			t.Errorf("%s is not among the packages", root)
		}
	}
	for name, links := range packages {
		own := within(name, core...)
		for _, link := range links {
			if other := within(link, core...); own != "" && other != "" && other != own {
				t.Errorf("%s links %s", name, link)
			}
		}
	}
}
