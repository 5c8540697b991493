package reconcile

import (
	"os"
	"testing"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/testutil/check"
)

func (f *fixture) status(profile string) services.Status {
	status, _ := f.Loop.Status("gateway-" + profile) // One that is not registered has no state.
	return status
}

func TestARenamedFolderIsWhatTheNextBootWouldMakeOfIt(t *testing.T) {
	for action, want := range map[services.Action]services.State{services.ActionUp: services.Running, services.ActionDown: services.Stopped} {
		f := newFixture(t)
		f.must(f.ask(action))
		writer := f.Volume.At("writer")
		f.must(os.Rename(f.coder.Home, writer.Home))
		check.Eventually(t, "the new name to follow the intent", func() bool {
			f.must(f.Scan())
			return f.status("coder").Spec == nil && f.status("writer").State == want && len(f.names(func(gw *gateway) bool { return gw.renamed })) == 0
		})
		check.Equal(t, writer.Plan(false).Start, want == services.Running)
	}
}

func TestACopyStaysDownAndSaysWhatTheNextBootDoes(t *testing.T) {
	f := newFixture(t)
	f.must(os.CopyFS(f.Volume.At("copy").Home, os.DirFS(f.coder.Home)))
	f.must(f.Scan())
	check.Equal(t, f.status("copy").State, services.Stopped)
	check.Contains(t, f.status("copy").Reason, "the next boot starts it")
}
