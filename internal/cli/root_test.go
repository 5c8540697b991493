package cli

import (
	"testing"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/config/verbs"
)

func TestTheSupervisorKnowsEveryVerb(t *testing.T) {
	for _, cmd := range newRoot(new(session), "").Commands() {
		if !verbs.Ours(cmd.Name()) {
			t.Errorf("`docker run IMAGE %s` would look for a program; add it to package verbs", cmd.Name())
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() && !cmd.Hidden && cmd.Example == "" {
			t.Errorf("%s --help has no example", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot(new(session), ""))
}

func TestAFirstWordBuildsItsOwnCommandOnly(t *testing.T) {
	for _, cmd := range newRoot(new(session), "").Commands() {
		if built := newRoot(new(session), cmd.Name()).Commands(); len(built) != 1 || built[0].Name() != cmd.Name() {
			t.Errorf("%s builds %d commands, and first %s", cmd.Name(), len(built), built[0].Name())
		}
	}
}
