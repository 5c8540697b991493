package spec

import (
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyAnIsolatedSandboxOnThisKernelHasRulesOnSockets(t *testing.T) {
	plain, isolated := plan(t, ""), mustPlanUnder(t, somePolicy(), "")
	before, after := plain.Request(Image{}, able), isolated.Request(Image{}, able)
	check.Equal(t, strings.Join(EntryOf(before.Config, before.Host).Attach, " "), "/.hermes/sandboxd attach")
	attach := EntryOf(after.Config, after.Host).Attach
	check.Equal(t, attach[0], "/proc/1/exe")
	for _, flag := range []string{"--shared=/workspace", "--shared=/root"} {
		check.Equal(t, slices.Contains(attach, flag) && slices.Contains(after.Config.Cmd, flag), true)
	}
	after.Host.PidMode = "private" // Podman reports the default so.
	check.Equal(t, EntryOf(after.Config, after.Host).Attach[0], "/proc/1/exe")
	check.Equal(t, isolated.AllowsSharedSockets(before.Config), true)
	check.Equal(t, isolated.AllowsSharedSockets(after.Config), false)

	for _, flags := range []string{`["--runtime", "runsc"]`, `["--privileged"]`} {
		exempt := mustPlanUnder(t, withPins(somePolicy(), "docker_extra_args", flags), "")
		check.Equal(t, len(sharedFlagsOf(exempt.Request(Image{}, able).Config)), 0)
	}
}

func TestNoDescriptorGoesToASandboxThatMayChangeInterfaces(t *testing.T) {
	for flags, want := range map[string]bool{
		"": true, "--cap-add, SYS_PTRACE": true,
		"--cap-add, net_admin": false, "--cap-add, CAP_NET_ADMIN": false, "--cap-add, ALL": false, "--privileged": false,
	} {
		r := request(t, "docker_extra_args: ["+flags+"]")
		if got := EntryOf(r.Config, r.Host).MayPass; got != want {
			t.Errorf("with [%s], MayPass is %v", flags, got)
		}
	}
}
