package standin

import (
	"encoding/hex"
	"fmt"
	"strings"
)

// Target is the sandbox that a container id stands for.
type Target struct{ Profile, Task string }

// ID returns the id that the agent is given. It spells out the profile and the task, so it needs
// no record and stays valid when the container is replaced.
func (t Target) ID() string { return hex.EncodeToString([]byte(t.Profile + "/" + t.Task)) }

// ParseID is the inverse of Target.ID.
func ParseID(id string) (Target, error) {
	text, err := hex.DecodeString(id)
	profile, task, _ := strings.Cut(string(text), "/")
	if err != nil || profile == "" || task == "" {
		return Target{}, fmt.Errorf("%.80q is not an id that this program gave out; use the one that `docker run` or `docker ps` printed", id)
	}
	return Target{Profile: profile, Task: task}, nil
}
