package folders

import (
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/text/parse"
)

// Settings are the S6_* variables.
type Settings struct {
	// Etc holds the folders: /etc, or that of S6_RUNTIME_PROFILE.
	Etc string
	// Bundles, if set, takes the place of user-bundles.d.
	Bundles string
	// Package is s6-overlay's own folder.
	Package string
	Hook    string
	// CommandPrefix goes before the container's command.
	CommandPrefix []string
	KeepEnv       bool
	// OnFailure is 0 to go on, 1 to warn as well, and 2 to stop the container.
	OnFailure int
	// Verbosity is 0 for errors, 1 for warnings too, and 2 for all.
	Verbosity int
	// AwaitLegacy has the boot wait until the services of services.d are ready.
	AwaitLegacy bool
	// BootLimit, unless 0, is how long the boot may take.
	BootLimit   time.Duration
	LegacyGrace time.Duration
	KillGrace   time.Duration
	FinishLimit time.Duration
}

// ReadSettings reads the variables. A value that makes no sense gives the default, as under s6-overlay.
func ReadSettings(getenv func(string) string) (Settings, Problems) {
	var problems Problems
	number := func(name string, otherwise int) int {
		text := strings.TrimSpace(getenv(name))
		if n, err := strconv.ParseUint(text, 10, 31); err == nil {
			return int(n)
		} else if text != "" {
			problems.add(Notice, name, "%q is not a whole number; using %d", text, otherwise)
		}
		return otherwise
	}
	on := func(name string) bool {
		if on, err := parse.Switch(getenv(name)); err == nil {
			return on
		}
		return number(name, 0) != 0
	}
	millis := func(name string, otherwise int) time.Duration {
		return time.Duration(number(name, otherwise)) * time.Millisecond
	}
	s := Settings{
		Etc: "/etc", Hook: strings.TrimSpace(getenv("S6_STAGE2_HOOK")), CommandPrefix: strings.Fields(getenv("S6_CMD_ARG0")),
		KeepEnv: on("S6_KEEP_ENV"), OnFailure: number("S6_BEHAVIOUR_IF_STAGE2_FAILS", 0), Verbosity: number("S6_VERBOSITY", 2),
		AwaitLegacy: on("S6_CMD_WAIT_FOR_SERVICES"), BootLimit: millis("S6_CMD_WAIT_FOR_SERVICES_MAXTIME", 0),
		LegacyGrace: millis("S6_SERVICES_GRACETIME", 3000), KillGrace: millis("S6_KILL_GRACETIME", 3000),
		Bundles: strings.TrimSpace(getenv("S6_RUNTIME_BUNDLEDIR")), Package: findPackage(),
		FinishLimit: millis("S6_KILL_FINISH_MAXTIME", 5000),
	}
	if profile := strings.TrimSpace(getenv("S6_RUNTIME_PROFILE")); profile != "" {
		s.Etc = filepath.Join("/etc/cont-profile.d", profile)
	}
	for _, absent := range [][2]string{
		{"S6_LOGGING", "output goes to the container's stdout, and to the files that `hermesctl logs` reads"},
		{"S6_CATCHALL_USER", "there is no catch-all logger"},
		{"S6_CMD_USE_TERMINAL", "the command always has the terminal"},
		{"S6_FIX_ATTRS_HIDDEN", "fix-attrs.d is not applied"},
		{"S6_WAIT_FOR_CLOSING_FD", "wait for the container manager in a script of cont-init.d"},
		{"S6_SYNC_DISKS", "call sync from a script in cont-finish.d"},
	} {
		if value := strings.TrimSpace(getenv(absent[0])); value != "" && value != "0" {
			problems.add(Notice, absent[0], "this is not supported; %s", absent[1])
		}
	}
	return s, problems
}
