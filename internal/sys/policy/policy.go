// Package policy is what root's `isolation:` block lets a profile's settings ask for. Package config reads
// the block, package settings applies the pins, and each backend judges what it is about to make.
package policy

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// Policy is the block. Its zero value is the defaults: any image, and no mount, flag or limit.
type Policy struct {
	// Images are patterns. Nil allows any image, and an empty list none.
	Images []string `json:"images"`
	Mounts []Mount  `json:"mounts,omitempty"`
	// Flags are long names without dashes.
	Flags []string `json:"flags,omitempty"`
	// Env names the container's variables that named agents get.
	Env []string `json:"env,omitempty"`
	// HomeSockets lets an agent make unix sockets in its home even where the kernel cannot keep its sandboxes from them.
	HomeSockets bool `json:"home_sockets,omitempty"`
	// Own names the variables that gateway.env sets.
	Own []string `json:"own,omitempty"`
	// Granted stands for the image, mounts and flags of the Defaults, so that Version changes with them.
	Granted string `json:"granted,omitempty"`
	// Volume is the data folder.
	Volume   string          `json:"volume,omitempty"`
	Limits   Limits          `json:"limits"`
	Profiles map[string]Pins `json:"profiles,omitempty"`
}

// Limits are the most that one sandbox may have, and the most sandboxes of one profile. 0 is no limit.
type Limits struct {
	CPU       float64 `json:"cpu,omitempty"`
	MemoryMB  int64   `json:"memory_mb,omitempty"`
	Pids      int64   `json:"pids,omitempty"`
	Sandboxes int     `json:"sandboxes,omitempty"`
}

// Pins are the values that root has set for one profile. They are root's, so the rest of the policy does not bound them.
type Pins struct {
	// Terminal has keys of config.yaml's `terminal:`.
	Terminal map[string]Pin `json:"terminal,omitempty"`
	// Env has some of the ServerVariables.
	Env map[string]string `json:"env,omitempty"`
}

// Pin is one value. A list or a map is in JSON.
type Pin struct {
	Value string `json:"value"`
	// Source is a file and a line.
	Source string `json:"source"`
}

// PinsEgress reports whether any egress_* key is pinned, which pins them all, and the proxy variables.
func (p Pins) PinsEgress() bool {
	for key := range p.Terminal {
		if strings.HasPrefix(key, "egress_") {
			return true
		}
	}
	return false
}

// DefaultProfile is the profile whose home is the whole volume.
const DefaultProfile = "default"

// ProfileAt names the profile that has this home.
func (p *Policy) ProfileAt(home string) string {
	if home = path.Clean(home); home == p.Volume || path.Base(path.Dir(home)) != "profiles" {
		return DefaultProfile
	}
	return path.Base(home)
}

// Version changes with the policy. It is empty for nil, which is isolation that is off.
func (p *Policy) Version() string {
	if p == nil {
		return ""
	}
	text, _ := json.Marshal(p) // It holds strings and finite numbers.
	return string(text)
}

// RefusalError is about settings that would be right without the policy.
type RefusalError struct{ Err error }

func (e RefusalError) Error() string { return e.Err.Error() }

func (e RefusalError) Unwrap() error { return e.Err }

// Mount is a path on the engine's host, or a volume's name, that a sandbox may mount.
type Mount struct {
	Source   string `json:"source"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// ParseMount reads SOURCE, SOURCE:ro or SOURCE:rw.
func ParseMount(text string) (Mount, error) {
	source, mode, hasMode := strings.Cut(text, ":")
	source, mode = strings.TrimSpace(source), strings.ToLower(strings.TrimSpace(mode))
	switch {
	case hasMode && mode != "ro" && mode != "rw":
		return Mount{}, fmt.Errorf("%q is not SOURCE or SOURCE:ro; the profile chooses the target", text)
	case strings.ContainsAny(source, "*?"):
		return Mount{}, fmt.Errorf("%q is a pattern; list each folder by its own name", text)
	case path.IsAbs(source):
		source = path.Clean(source)
	case !regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`).MatchString(source):
		return Mount{}, fmt.Errorf("%q is neither an absolute path nor a volume's name", text)
	}
	return Mount{Source: source, ReadOnly: mode == "ro"}, nil
}

// Exposes reports whether a sandbox with m could put a link in the place of inner.
func (m Mount) Exposes(inner Mount) bool {
	return !m.ReadOnly && m.Source != inner.Source && strings.HasPrefix(inner.Source, strings.TrimSuffix(m.Source, "/")+"/")
}
