package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/text/dotenv"
	"hermes-supervisor/internal/text/suggest"
)

// SourceDefault is the source of a key that nobody set.
const SourceDefault = "default"

// Effect is what a new value of a key does to a sandbox that exists.
type Effect int

// The effects.
const (
	NextCommand Effect = iota // It travels with each command, and leaves the sandbox alone.
	Updates                   // The running sandbox is changed.
	AfterReset                // Only a new sandbox has it, and the old one stays until it is reset.
	Replaces                  // The next command makes a new sandbox.
)

// role says whether a sandbox or an export would reach more if a key were overlooked.
type role bool

const (
	ordinary role = false
	// What looks like a protective key and is not read as one is an error, not a warning.
	protective role = true
)

// key ties a name to its effect, its role and its field.
type key struct {
	name   string
	effect Effect
	role   role
	of     func(*Settings) field
}

var keys = sync.OnceValue(func() []key {
	return []key{
		{"backend", NextCommand, ordinary, func(s *Settings) field { return word{&s.Backend} }},
		{"docker_image", AfterReset, ordinary, func(s *Settings) field { return imageName{&s.Image} }},
		{"cwd", NextCommand, ordinary, func(s *Settings) field { return folder{&s.Cwd} }},
		{"timeout", NextCommand, ordinary, func(s *Settings) field { return seconds{&s.Timeout} }},
		{"lifetime_seconds", NextCommand, ordinary, func(s *Settings) field { return seconds{&s.Lifetime} }},
		{"idle_stop", NextCommand, ordinary, func(s *Settings) field { return interval{seconds{&s.IdleStop}} }},
		{"preview_domain", NextCommand, ordinary, func(s *Settings) field { return previewDomain{&s.PreviewDomain} }},
		{"container_cpu", Updates, ordinary, func(s *Settings) field { return cores{&s.CPU} }},
		{"container_memory", Updates, ordinary, func(s *Settings) field { return megabytes{&s.MemoryMB, 6} }},
		{"container_disk", AfterReset, ordinary, func(s *Settings) field { return megabytes{&s.DiskMB, 1} }},
		{"container_pids", Updates, ordinary, func(s *Settings) field { return count{&s.Pids} }},
		{"container_persistent", Replaces, protective, func(s *Settings) field { return toggle{&s.Persistent} }},
		{"audit_days", NextCommand, ordinary, func(s *Settings) field { return auditDays{&s.AuditDays} }},
		{"audit_max_size", NextCommand, ordinary, func(s *Settings) field { return auditSize{&s.AuditMaxSize} }},
		{"sandbox_dir", Replaces, ordinary, func(s *Settings) field { return folder{&s.SandboxDir} }},
		{"docker_persist_across_processes", Replaces, ordinary, func(s *Settings) field { return toggle{&s.PersistAcrossProcesses} }},
		{"checkpoint_every", NextCommand, ordinary, func(s *Settings) field { return interval{seconds{&s.CheckpointEvery}} }},
		{"checkpoint_keep", NextCommand, ordinary, func(s *Settings) field { return amount{&s.CheckpointKeep} }},
		{"checkpoint_max_size", NextCommand, ordinary, func(s *Settings) field { return sizeLimit{size{&s.CheckpointMaxSize}} }},
		{"docker_orphan_reaper", NextCommand, ordinary, func(s *Settings) field { return toggle{&s.OrphanReaper} }},
		{"docker_network", Replaces, protective, func(s *Settings) field { return toggle{&s.Network} }},
		{KeyEgressAllow, Replaces, protective, func(s *Settings) field { return ruleList{&s.Egress.Allow} }},
		{KeyEgressDeny, Replaces, protective, func(s *Settings) field { return ruleList{&s.Egress.Deny} }},
		{KeyEgressSecrets, Replaces, protective, func(s *Settings) field { return secretHosts{&s.Egress.Secrets} }},
		{"egress_ca_files", NextCommand, ordinary, func(s *Settings) field { return list{&s.Egress.CAFiles, `["corp-ca.pem"]`} }},
		{"docker_volumes", Replaces, ordinary, func(s *Settings) field { return list{&s.Volumes, `["/srv/data:/data:ro"]`} }},
		{"docker_mount_cwd_to_workspace", Replaces, ordinary, func(s *Settings) field { return toggle{&s.MountCwd} }},
		{"docker_run_as_host_user", Replaces, protective, func(s *Settings) field { return toggle{&s.RunAsHostUser} }},
		{"docker_env", NextCommand, ordinary, func(s *Settings) field { return variables{&s.Env} }},
		{"docker_forward_env", NextCommand, ordinary, func(s *Settings) field { return names{list{&s.ForwardEnv, `["GITHUB_TOKEN"]`}} }},
		{"credential_files", Replaces, protective, func(s *Settings) field { return list{&s.CredentialFiles, `["google_token.json"]`} }},
		{"docker_extra_args", Replaces, protective, func(s *Settings) field { return list{&s.ExtraArgs, `["--gpus", "all"]`} }},
		{"docker_shm_size", AfterReset, ordinary, func(s *Settings) field { return lenient{size{&s.ShmSize}} }},
		{"docker_snap_compat", AfterReset, ordinary, func(s *Settings) field { return lenient{toggle{&s.SnapCompat}} }},
		{"kubernetes_namespace", Replaces, ordinary, func(s *Settings) field { return objectName{&s.Kubernetes.Namespace, "a namespace"} }},
		{"kubernetes_storage_class", AfterReset, ordinary, func(s *Settings) field { return objectName{&s.Kubernetes.StorageClass, "a storage class"} }},
		{"kubernetes_runtime_class", Replaces, ordinary, func(s *Settings) field { return objectName{&s.Kubernetes.RuntimeClass, "a runtime class"} }},
		{"kubernetes_node_selector", AfterReset, ordinary, func(s *Settings) field { return nodeLabels{&s.Kubernetes.NodeSelector} }},
		{"kubernetes_pull_secrets", AfterReset, ordinary, func(s *Settings) field { return secretNames{&s.Kubernetes.PullSecrets} }},
		{"env_passthrough", NextCommand, ordinary, func(s *Settings) field { return lenient{names{list{&s.Passthrough, `["NOTION_TOKEN"]`}}} }},
		{"forward_skill_env", NextCommand, ordinary, func(s *Settings) field { return toggle{&s.ForwardSkillEnv} }},
		{"shell_init_files", NextCommand, ordinary, func(s *Settings) field { return lenient{list{&s.InitFiles, `["~/.nvm/nvm.sh"]`}} }},
		{"auto_source_bashrc", NextCommand, ordinary, func(s *Settings) field { return lenient{toggle{&s.SourceBashrc}} }},
		{"ssh_host", NextCommand, ordinary, func(s *Settings) field { return line{&s.SSH.Host, "a machine's name or address"} }},
		{"ssh_user", NextCommand, ordinary, func(s *Settings) field { return line{&s.SSH.User, "the name of an account"} }},
		{"ssh_port", NextCommand, ordinary, func(s *Settings) field { return portText{line{&s.SSH.Port, "a port's number"}} }},
		{"ssh_key", NextCommand, ordinary, func(s *Settings) field { return line{&s.SSH.Key, "the path of a private key's file"} }},
		{"singularity_image", AfterReset, ordinary, func(s *Settings) field { return line{&s.ApptainerImage, "a SIF file, a folder or a docker:// name"} }},
	}
})

// EffectOf returns the effect of one of the Keys.
func EffectOf(name string) Effect {
	k, _ := keyNamed(name)
	return k.effect
}

func keyNamed(name string) (key, bool) {
	if at := slices.IndexFunc(keys(), func(k key) bool { return k.name == name }); at >= 0 {
		return keys()[at], true
	}
	return key{}, false
}

// Fingerprint changes whenever a setting does that bears on the sandbox itself, and not only on a
// command. It is for comparing within one process, and is not stored.
func (s Settings) Fingerprint() string {
	var all []byte
	for _, k := range keys() {
		if k.effect != NextCommand && !k.holdsRules() {
			all = append(append(all, k.encode(&s)...), ' ')
		}
	}
	if s.Egress.On() {
		all = append(all, "egress "...) // The rules themselves are the server's, and not the sandbox's.
	}
	all = append(all, s.Policy.Version()...)
	if s.MountCwd {
		all = append(all, s.Cwd...) // It is then a mount's source.
	}
	return string(all)
}

func (k key) assign(s *Settings, in input) error {
	f := k.of(s)
	if f, ok := f.(ruleField); ok {
		return k.assignRules(f, in)
	}
	if in.secret && !isCollection(f) && dotenv.Glued(in.text) {
		return &Error{Key: k.name, Source: in.source, Err: errors.New(dotenv.GluedProblem)}
	}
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
	if isAgentsKey(name) {
		return "", fmt.Errorf("terminal.%s is Hermes Agent's own, and has no effect on the sandbox here; edit it in config.yaml", name)
	}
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
	k, _ := keyNamed(name)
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
		all[i] = Value{Key: k.name, Value: k.encode(&s), Source: s.Source(k.name)}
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
