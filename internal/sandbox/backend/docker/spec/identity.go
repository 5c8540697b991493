package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// The labels on a sandbox. Every value keeps to what Clean allows.
const (
	LabelAgent   = "hermes-agent"
	LabelInstall = "hermes-install"
	LabelProfile = "hermes-profile"
	LabelTask    = "hermes-task-id"
	// LabelProcess is on a sandbox that ends with the process that made it.
	LabelProcess = "hermes-process"
	// LabelShape is Spec.Shape.
	LabelShape = "hermes-shape"
	// LabelImage is a hash of the image name that was asked for, which engines rewrite.
	LabelImage = "hermes-image"
	// LabelStandIn marks a sandbox on the supervisor's image, in place of the default one.
	LabelStandIn = "hermes-stand-in"
	// LabelDisk is the disk limit that was asked for, in MB, whether or not the engine applied it.
	LabelDisk = "hermes-disk"

	// LabelOurImage is on the supervisor's image, and so on every image built on it.
	LabelOurImage = "io.hermes-supervisor.image"
)

func ownLabels() []string {
	return []string{LabelAgent, LabelInstall, LabelProfile, LabelTask, LabelProcess, LabelShape, LabelImage, LabelStandIn, LabelDisk}
}

// Identity says whose a sandbox is.
type Identity struct {
	Install string
	Profile string
	Task    string
	Process string // empty when the sandbox is shared between processes
}

// Name is the container's name. The engine keeps names unique, so racing callers make one container.
func (id Identity) Name() string {
	return "hermes-" + Hash(id.Install, id.Profile, Clean(id.Task), id.Process)
}

// Shared is the identity without its process. The persistent folders belong to that.
func (id Identity) Shared() Identity {
	id.Process = ""
	return id
}

// Labels returns the labels by which the sandbox is found.
func (id Identity) Labels() map[string]string {
	labels := map[string]string{LabelAgent: "1", LabelInstall: id.Install, LabelProfile: Clean(id.Profile), LabelTask: Clean(id.Task)}
	if id.Process != "" {
		labels[LabelProcess] = id.Process
	}
	return labels
}

// Clean makes a name fit for a label and a folder. A name that has to change gets a hash of the
// original, so that two names stay two. Cleaning a clean name leaves it as it is.
func Clean(name string) string {
	const most, suffix = 63, 12
	clean := strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '-' {
			return c
		}
		return '_'
	}, name)
	if clean == name && len(name) <= most && strings.Trim(name, ".") != "" {
		return name
	}
	return clean[:min(len(clean), most-suffix-1)] + "-" + Hash(name)[:suffix]
}

// Hash is 16 hex digits that stand for these strings in this order. Names and labels on existing
// containers come from it, so it must never change.
func Hash(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = fmt.Appendf(joined, "%d:%s", len(part), part)
	}
	sum := sha256.Sum256(joined)
	return hex.EncodeToString(sum[:8])
}
