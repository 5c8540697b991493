// Package driver is what a backend implements to be in the registry, package backend. The part
// that runs commands is sandbox.Backend; this adds the checks, the diagnosis and the clean-up.
package driver

import (
	"context"
	"io"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
)

// Profile says whose sandboxes a Driver keeps.
type Profile struct {
	Volume string // the data volume's top folder
	Name   string
	Home   string
}

// Kind is one value of terminal.backend. A task's files, where they are on this machine, are in
// SANDBOX_DIR/NAME/TASK/workspace and home.
type Kind struct {
	Name string
	// New returns a profile's driver, which copies or runs the program sandboxd. It touches nothing.
	New func(profile Profile, sandboxd string) Driver
	// CheckValues, if set, finds the mistakes in the backend's own keys that show without an engine.
	CheckValues func(settings.Settings) error
	// CheckUse, if set, says why the backend must not run commands under these settings, and the fix.
	CheckUse func(settings.Settings) error
	// FiltersEgress says that, under egress rules, its sandboxes have no network but the one that sandboxd
	// offers at wire.ResolverAddress. Any other backend refuses such settings.
	FiltersEgress bool
	// StopRemoves says that it cannot stop a sandbox and keep it, so that Stop leaves only the persistent files.
	StopRemoves bool
	// RunState is a pattern, relative to the sandbox folder, for the files that a copy of a profile leaves out.
	RunState string
	// RemoveCommand removes sandboxes by hand when their ids are appended to it.
	RemoveCommand string
	// RemovesByName says that RemoveCommand takes their names instead.
	RemovesByName bool
}

// Driver is one profile's sandboxes on one backend. It must be closed.
type Driver interface {
	sandbox.Backend
	sandbox.Stopper
	// Engine names, without reaching it, where the sandboxes run. Profiles that share an engine give the same name.
	Engine(s settings.Settings) string
	// Diagnose examines the engine and changes no sandbox. An error says why it cannot be used, and the fix.
	Diagnose(ctx context.Context, s settings.Settings) (Diagnosis, error)
	// RemoveProfile removes all of the profile's sandboxes. The profile's folder need not exist.
	RemoveProfile(ctx context.Context, s settings.Settings, removal Removal) error
	// RemoteWorkspaces completes "the workspaces are …" if they are on another machine, and is empty if not.
	RemoteWorkspaces(s settings.Settings) string
}

// Removal says how a profile's sandboxes are removed.
type Removal struct {
	// Purge also removes the workspaces that are on another machine. Those in the profile's folder always stay.
	Purge bool
	// Warn, if set, lets the removal succeed without the engine where that is safe, and is told what may remain.
	Warn func(message string)
}

// RootFiles is implemented by a Driver whose sandboxes can leave files on this machine that only
// root may read or remove. Neither method follows a link.
type RootFiles interface {
	// Reclaim gives everything in a folder that no sandbox uses to this process's user.
	Reclaim(ctx context.Context, dir string) error
	// ReadTar returns a tar of a folder, whose names start with the folder's own.
	ReadTar(ctx context.Context, dir string) (io.ReadCloser, error)
}

// CheckpointImages is implemented by a Driver that keeps the packages of checkpoints outside the profile's folder.
type CheckpointImages interface {
	// MovePackages gives those of the driver's profile to another name. With no name it removes them.
	MovePackages(ctx context.Context, name string) error
}

// Registries is implemented by a Driver that pulls images with saved logins.
type Registries interface {
	// Login has the engine check a password, and saves it for the profile.
	Login(ctx context.Context, registry, user, password string) (Login, error)
	// Logout removes a login from the file that Login writes.
	Logout(registry string) (login Login, found bool, err error)
	// Logins lists those that the profile's pulls use.
	Logins() ([]Login, error)
}

// Login is a saved login, without its password.
type Login struct {
	Registry string `json:"registry"`
	// User is empty if a credential helper keeps the login.
	User string `json:"user"`
	File string `json:"file"`
}

// SharedEngine is implemented by a Driver that can spare the engine the same questions for each profile.
type SharedEngine interface {
	// DiagnoseOther is Diagnose for another profile with the same Engine, from the answers that
	// Diagnose got. It leaves Own and Foreign empty.
	DiagnoseOther(ctx context.Context, profile Profile, s settings.Settings) (Diagnosis, error)
}

// Diagnosis is what can be told of a reachable engine without running anything on it.
type Diagnosis struct {
	// Host is the engine's address. It is empty for a backend that has no engine.
	Host string
	// Platform names the engine, its version, and what sets it apart.
	Platform string
	// Advice is what the platform calls for, given the profile's settings and this process's mounts.
	Advice []Advice
	// SettingsErr is why the profile's settings give no sandbox.
	SettingsErr error
	// Unsupported are the limits that the settings ask for and the engine cannot apply.
	Unsupported []Limit
	// Foreign are the sandboxes of other installs or of none, which are never used or reaped.
	Foreign []sandbox.Sandbox
	// Own are this install's sandboxes on the engine, of every profile, including any that no longer exists.
	Own []sandbox.Sandbox
	// Abandoned are this profile's sandboxes that the reaper would remove now.
	Abandoned []sandbox.Sandbox
	// Strays are the profile's workspaces that Hermes Agent left outside the volume.
	Strays []Stray
}

// Advice is something to know or to change on one platform.
type Advice struct {
	Problem, Fix string
	// Serious is set when something fails, or will, without the fix.
	Serious bool
}

// Stray is a workspace that Hermes Agent, from inside a container, had the engine make at that
// container's path on the host.
type Stray struct {
	// Sandbox is the agent's container, with the name that its task has here.
	Sandbox sandbox.Sandbox
	// Workspace is the folder on the engine's host.
	Workspace string
}

// Limit is a limit that an engine cannot apply.
type Limit struct {
	Key string
	// Needs completes "the engine needs …".
	Needs string
	// Common is set when most engines lack it.
	Common bool
}
