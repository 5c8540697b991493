package spec

import (
	"hermes-supervisor/internal/sandbox/naming"
)

// The labels on a sandbox. Every value keeps to the characters that naming.Clean allows.
const (
	LabelAgent   = "hermes-agent"
	LabelInstall = "hermes-install"
	LabelProfile = "hermes-profile"
	LabelTask    = "hermes-task-id"
	// LabelProcess is on a sandbox that ends with the process that made it.
	LabelProcess = "hermes-process"
	// LabelShape is a hash of all that only a new container can change; see Spec.Matches.
	LabelShape = "hermes-shape"
	// LabelImage is a hash of the image name that was asked for, which engines rewrite.
	LabelImage = "hermes-image"
	// LabelStandIn marks a sandbox on the supervisor's image, in place of the default one.
	LabelStandIn = "hermes-stand-in"
	// LabelDisk is the disk limit that was asked for, in MB, whether or not the engine applied it.
	LabelDisk = "hermes-disk"
	// LabelAgentMounts stands for the mounts of external skills and of caches, if there are any.
	LabelAgentMounts = "hermes-agent-mounts"
	// LabelShm is terminal.docker_shm_size in bytes, if that was set.
	LabelShm = "hermes-shm"
	// LabelSnapCompat marks a sandbox made under terminal.docker_snap_compat.
	LabelSnapCompat = "hermes-snap-compat"
	// LabelCheckpoint is on the image of a checkpoint, and holds the key by which the checkpoint names it.
	LabelCheckpoint = "hermes-checkpoint"
	// LabelGrants is on a sandbox made under isolation, and stands for what the policy allowed it.
	LabelGrants = "hermes-grants"

	// LabelOurImage is on the supervisor's image, and so on every image built on it.
	LabelOurImage = "io.hermes-supervisor.image"
)

func ownLabels() []string {
	return []string{LabelCheckpoint, LabelAgent, LabelInstall, LabelProfile, LabelTask, LabelProcess, LabelShape, LabelImage, LabelStandIn, LabelDisk, LabelAgentMounts, LabelGrants, LabelShm, LabelSnapCompat}
}

// Identity says whose a sandbox is.
type Identity struct {
	Install string
	Profile string
	Task    string
	Process string // empty when the sandbox is shared between processes
}

const namePrefix = "hermes-"

// Name is the container's name. The engine keeps names unique, so racing callers make one container.
func (id Identity) Name() string {
	return namePrefix + naming.Hash(id.Install, id.Profile, naming.Clean(id.Task), id.Process)
}

// Shared is the identity without its process. The persistent folders belong to that.
func (id Identity) Shared() Identity {
	id.Process = ""
	return id
}

// Labels returns the labels by which the sandbox is found.
func (id Identity) Labels() map[string]string {
	labels := map[string]string{LabelAgent: "1", LabelInstall: id.Install, LabelProfile: naming.Clean(id.Profile), LabelTask: naming.Clean(id.Task)}
	if id.Process != "" {
		labels[LabelProcess] = id.Process
	}
	return labels
}
