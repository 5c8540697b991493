// Package layout is what the supervisor publishes about the container while isolation is on: where the things are
// that agents are kept from. It holds no secret.
package layout

import (
	"encoding/json"
	"fmt"

	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// Layout is that file. A path in a list may have a *, which stands for any profile's name.
type Layout struct {
	// DataDir is "" when there are no profiles.
	DataDir string            `json:"data_dir"`
	App     string            `json:"app"`
	User    identity.Identity `json:"user"`
	// Sockets are the engines' sockets.
	Sockets []string `json:"sockets"`
	// Engines are those that are reached over TCP.
	Engines []Engine `json:"engines"`
	// Keys are the files and folders that open an engine, a cluster or another machine. No agent may read them.
	Keys []string `json:"keys"`
	// Logins are folders of registry logins. An agent may read only those in its own home.
	Logins []string `json:"logins"`
	// Private are the files with others' secrets, which a named agent may not read.
	Private []string `json:"private"`
	// Path lists the folders in which root and sandbox servers look for programs.
	Path []string `json:"path"`
	// Withheld names the container's variables that named agents do not get.
	Withheld []string `json:"withheld"`
	// HomeSockets is the policy's.
	HomeSockets bool `json:"home_sockets,omitempty"`
}

// Engine is an engine on TCP.
type Engine struct {
	Address string `json:"address"`
	TLS     bool   `json:"tls"`
}

// Read returns the layout in force.
func Read(run paths.RunDir) (l Layout, err error) {
	data, err := safefile.Read(run.Layout())
	if err == nil {
		err = json.Unmarshal(data, &l)
	}
	if err != nil {
		return l, fmt.Errorf("cannot read what the supervisor has published about isolation: %w", err)
	}
	return l, nil
}
