package settings

import (
	"bytes"
	"encoding/json"
)

// Conflict is a key to which config.yaml and a variable give different values. The variable's is
// in force here, but Hermes Agent uses the file's.
type Conflict struct {
	Key string
	// File is the line of config.yaml, and Variable says where the variable is set.
	File, Variable string
}

// Conflicts lists the keys whose value in config.yaml a variable overrides with another.
func (s Settings) Conflicts() []Conflict {
	var conflicts []Conflict
	for _, k := range keys() {
		in, overridden := s.overridden[k.name]
		if !overridden {
			continue
		}
		// Both are read anew, since the value in force may have been made absolute.
		fromFile, fromVariable := Defaults(s.home), Defaults(s.home)
		if k.assign(&fromFile, in.file) != nil || k.assign(&fromVariable, in.variable) != nil || !bytes.Equal(k.encode(&fromFile), k.encode(&fromVariable)) {
			conflicts = append(conflicts, Conflict{Key: k.name, File: in.file.source, Variable: in.variable.source})
		}
	}
	return conflicts
}

// override is the two inputs of a key that both config.yaml and a variable set.
type override struct{ file, variable input }

func (k key) encode(s *Settings) json.RawMessage {
	encoded, _ := json.Marshal(k.of(s).get()) // Strings, finite numbers and switches always encode.
	return encoded
}
