package lifecycle

import (
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyWorkReplacesARunningSandbox(t *testing.T) {
	for _, test := range []struct {
		state string
		fits  bool
		// want has the step for work, an edit, a read, jobs and a watch.
		want [5]step
	}{
		{sandbox.StateRunning, true, [5]step{attach, attach, attach, attach, attach}},
		{sandbox.StateRunning, false, [5]step{replace, replace, attach, attach, attach}},
		{StateExited, true, [5]step{restart, restart, restart, restart, refuse}},
		{StateExited, false, [5]step{replace, replace, replace, refuse, refuse}},
		{sandbox.StateAbsent, false, [5]step{create, create, create, refuse, refuse}},
	} {
		for purpose, want := range test.want {
			check.Equal(t, nextStep(test.state, test.fits, sandbox.Purpose(purpose)), want)
		}
	}
}

func TestTheWorkspaceIsRelocatedOnce(t *testing.T) {
	for _, test := range [][3]string{
		{"/home/kim/t/workspace", "/workspace/a", "/home/kim/t/workspace/a"},
		{"/home/kim/t/workspace", "/workspaces", "/workspaces"},
		{"/home/kim/t/workspace", "", ""},
		{"/workspace/kim/t/workspace", "/workspace", "/workspace/kim/t/workspace"},
		{"/workspace/kim/t/workspace", "/workspace/kim/t/home/a", "/workspace/kim/t/home/a"},
		{"/workspace", "/workspace/a", "/workspace/a"},
	} {
		check.Equal(t, (&conn{workspace: test[0]}).Relocate(test[1]), test[2])
	}
}
