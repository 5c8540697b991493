package settings

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/text/suggest"
)

// SourceDefault is the source of a key that nobody set.
const SourceDefault = "default"

// key ties a name to its field.
type key struct {
	name string
	of   func(*Settings) field
}

var keys = sync.OnceValue(func() []key {
	return []key{
		{"backend", func(s *Settings) field { return word{&s.Backend} }},
		{"docker_image", func(s *Settings) field { return imageName{&s.Image} }},
		{"cwd", func(s *Settings) field { return folder{&s.Cwd} }},
		{"timeout", func(s *Settings) field { return seconds{&s.Timeout} }},
		{"lifetime_seconds", func(s *Settings) field { return seconds{&s.Lifetime} }},
		{"container_cpu", func(s *Settings) field { return cores{&s.CPU} }},
		{"container_memory", func(s *Settings) field { return megabytes{&s.MemoryMB, 6} }},
		{"container_disk", func(s *Settings) field { return megabytes{&s.DiskMB, 1} }},
		{"container_pids", func(s *Settings) field { return count{&s.Pids} }},
		{"container_persistent", func(s *Settings) field { return toggle{&s.Persistent} }},
		{"sandbox_dir", func(s *Settings) field { return folder{&s.SandboxDir} }},
		{"docker_persist_across_processes", func(s *Settings) field { return toggle{&s.PersistAcrossProcesses} }},
		{"docker_orphan_reaper", func(s *Settings) field { return toggle{&s.OrphanReaper} }},
		{"docker_network", func(s *Settings) field { return toggle{&s.Network} }},
		{"docker_volumes", func(s *Settings) field { return list{&s.Volumes, `["/srv/data:/data:ro"]`} }},
		{"docker_mount_cwd_to_workspace", func(s *Settings) field { return toggle{&s.MountCwd} }},
		{"docker_run_as_host_user", func(s *Settings) field { return toggle{&s.RunAsHostUser} }},
		{"docker_env", func(s *Settings) field { return variables{&s.Env} }},
		{"docker_forward_env", func(s *Settings) field { return names{list{&s.ForwardEnv, `["GITHUB_TOKEN"]`}} }},
		{"credential_files", func(s *Settings) field { return list{&s.CredentialFiles, `["google_token.json"]`} }},
		{"docker_extra_args", func(s *Settings) field { return list{&s.ExtraArgs, `["--gpus", "all"]`} }},
	}
})

func (k key) assign(s *Settings, in input) error {
	f := k.of(s)
	if f.set(in) {
		return nil
	}
	err := fmt.Errorf("must be %s", f.wants())
	// A value from .env is never repeated, nor is a list or a map, which may hold secrets.
	if text, ok := in.scalar(); ok && !in.secret && !isCollection(f) {
		err = fmt.Errorf("%.80q is wrong; it %w", text, err)
	}
	return &Error{Key: k.name, Source: in.source, Err: err}
}

// Keys lists the keys under `terminal:`.
func Keys() []string {
	all := make([]string, len(keys()))
	for i, k := range keys() {
		all[i] = k.name
	}
	return all
}

// Variable names the variable that overrides a key.
func Variable(key string) string { return "TERMINAL_" + strings.ToUpper(key) }

// CleanKey turns a key as someone typed it, such as "Docker-Image", into its name.
func CleanKey(typed string) (string, error) {
	name := normalize(typed)
	if !slices.Contains(Keys(), name) {
		return "", fmt.Errorf("unknown key terminal.%.80s%s", typed, suggest.Hint(name, Keys()))
	}
	return name, nil
}

func normalize(typed string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(typed)), "-", "_")
}

// ParseValue checks a value typed on a command line (lists and maps in JSON or YAML's flow
// style) and returns the YAML to store under the key.
func ParseValue(typedKey, text string) (*yaml.Node, error) {
	name, err := CleanKey(typedKey)
	if err != nil {
		return nil, err
	}
	k := keys()[slices.Index(Keys(), name)]
	var s Settings
	if err := k.assign(&s, input{node: &yaml.Node{Kind: yaml.ScalarNode, Value: text}}); err != nil {
		return nil, err
	}
	var node yaml.Node
	return &node, node.Encode(k.of(&s).get())
}

// Value is one key as it is in force.
type Value struct {
	Key    string          `json:"key"`
	Value  json.RawMessage `json:"value"`
	Source string          `json:"source"`
}

// String is the value as one would type it: text as it is, anything else as JSON.
func (v Value) String() string {
	var text string
	if json.Unmarshal(v.Value, &text) == nil {
		return text
	}
	return string(v.Value)
}

// Values lists every key with its value and source.
func (s Settings) Values() []Value {
	all := make([]Value, len(keys()))
	for i, k := range keys() {
		encoded, _ := json.Marshal(k.of(&s).get()) // strings, finite numbers and switches always encode
		all[i] = Value{Key: k.name, Value: encoded, Source: s.Source(k.name)}
	}
	return all
}

// Source says where a key's value came from: SourceDefault, a file and line, or a variable.
func (s Settings) Source(key string) string {
	if source, ok := s.sources[key]; ok {
		return source
	}
	return SourceDefault
}
