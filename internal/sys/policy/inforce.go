package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"hermes-supervisor/internal/sys/safefile"
)

// InForce returns the policy that the supervisor has published, or nil when isolation is off.
// After an error nothing may be allowed.
func InForce() (*Policy, error) {
	data, err := safefile.Read(file())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // No policy is an answer.
	}
	p := new(Policy)
	if err == nil {
		err = json.Unmarshal(data, p)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the isolation policy in force: %w; restart the container", err)
	}
	return p, nil
}
