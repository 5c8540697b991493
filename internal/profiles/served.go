package profiles

import (
	"encoding/json"

	"hermes-supervisor/internal/sys/safefile"
)

// ServedProfiles returns the profiles that this profile's gateway says it serves, in the key
// served_profiles of gateway_state.json. A file that cannot be read names none.
func (p Profile) ServedProfiles() []string {
	var state struct {
		Served []string `json:"served_profiles"`
	}
	if text, err := safefile.ReadText(p.StateFile()); err != nil || json.Unmarshal(text, &state) != nil {
		return nil
	}
	return state.Served
}
