package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
)

// isolatedKeys are those that an isolated profile may set to anything. The policy judges the ones that
// shape a container when that is planned. Any key that is not here, nor in boundedKeys, keeps its default.
const isolatedKeys = `auto_source_bashrc checkpoint_every checkpoint_keep checkpoint_max_size container_cpu container_disk container_memory
	container_persistent container_pids credential_files cwd docker_env docker_extra_args docker_forward_env docker_image
	docker_mount_cwd_to_workspace docker_network docker_orphan_reaper docker_persist_across_processes docker_run_as_host_user docker_shm_size
	docker_volumes egress_allow egress_deny egress_secrets env_passthrough forward_skill_env idle_stop lifetime_seconds preview_domain shell_init_files timeout`

// boundedKeys says, for each key that an isolated profile may set within bounds, what is wrong with its value.
func (s *Settings) boundedKeys() map[string]string {
	problems := map[string]string{"audit_days": "", "audit_max_size": "", "egress_ca_files": ""}
	for _, name := range s.idleKeys() {
		problems[name] = ""
	}
	if s.AuditDays < DefaultAuditDays {
		problems["audit_days"] = "an isolated profile cannot shorten or turn off its own audit record"
	}
	if s.AuditMaxSize != 0 && s.AuditMaxSize < DefaultAuditMaxSize {
		problems["audit_max_size"] = "an isolated profile cannot shrink its own audit record"
	}
	for _, file := range s.Egress.CAFiles {
		if !s.isInHome(file) {
			problems["egress_ca_files"] = fmt.Sprintf("%q is outside the profile", file)
		}
	}
	return problems
}

// isInHome reports whether an absolute path, as it is written, lies in the profile's folder.
func (s Settings) isInHome(path string) bool {
	return paths.Within(filepath.Clean(s.home), filepath.Clean(path))
}

// ProfileName is the name under which the policy knows the profile. Policy must not be nil.
func (s Settings) ProfileName() string { return s.Policy.ProfileAt(s.home) }

// refuse makes the error for a value that only root can allow, by pinning its key.
func (s Settings) refuse(key, problem string) error {
	// The advice stays whole, whatever Errorf leaves out of a value.
	return &Error{Key: key, Source: s.Source(key), Err: fmt.Errorf("%w; remove it, or have root pin it in supervisor.yaml as isolation.profiles.%s.terminal.%s",
		s.withoutSecrets(key, errors.New(problem)), s.ProfileName(), key)}
}

// isolate applies the rules of isolation that need no planned container. What it refuses is put back to its
// default, for those who read the settings in part.
func (s *Settings) isolate(secrets map[string]string, lookupEnv func(string) (string, bool)) error {
	if s.Policy == nil {
		return nil
	}
	var problems []error
	bounded := s.boundedKeys()
	for _, k := range keys() {
		problem, isBounded := bounded[k.name]
		if !isBounded && !slices.Contains(strings.Fields(isolatedKeys), k.name) && !k.isDefault(s) && !s.isClustersChoice(k.name) {
			problem = "isolation does not let a profile set this"
		}
		if problem != "" && !s.isRootsChoice(k.name) {
			problems = append(problems, s.refuse(k.name, problem))
			s.reset(k)
		}
	}
	// A default cwd alone is a folder in the sandbox, and no leave to mount the host's.
	rootMounts := s.IsPinned("cwd") || s.asDefault["cwd"] && s.isRootsChoice("docker_mount_cwd_to_workspace")
	if s.MountCwd && !s.isInHome(s.Cwd) && !rootMounts {
		problems, s.MountCwd = append(problems, s.refuse("cwd", "docker_mount_cwd_to_workspace would mount a folder outside the profile")), false
	}
	for _, name := range policy.EngineVariables() {
		_, pinned := s.PinnedVariable(name)
		if root, _ := lookupEnv(name); !pinned && secrets[name] != "" && secrets[name] != root {
			problems = append(problems, fmt.Errorf("%s in %s: isolation does not let a profile choose its engine; remove it, "+
				"or have root pin it in supervisor.yaml as isolation.profiles.%s.env.%[1]s", name, s.envFile(), s.ProfileName()))
		}
	}
	s.fillLimits()
	return errors.Join(append(problems, s.checkExternalSkills(), s.checkForwarding(secrets, lookupEnv))...)
}

// reset puts a key back to its default.
func (s *Settings) reset(k key) {
	defaults := Defaults(s.home)
	delete(s.sources, k.name)
	if f, isList := k.of(s).(list); isList {
		*f.to = nil
		return
	}
	_ = k.assign(s, input{text: Value{Value: k.encode(&defaults)}.String()}) // A default is a valid value.
}

// fillLimits gives each limit that the profile leaves unset, or sets to none, the policy's value.
// A default that is over the limit gives way to it too.
func (s *Settings) fillLimits() {
	limits := s.Policy.Limits
	fillLimit(s, "container_cpu", "cpu", &s.CPU, limits.CPU)
	fillLimit(s, "container_memory", "memory", &s.MemoryMB, limits.MemoryMB)
	fillLimit(s, "container_pids", "pids", &s.Pids, limits.Pids)
}

func fillLimit[T int64 | float64](s *Settings, key, name string, value *T, limit T) {
	if limit != 0 && !s.IsPinned(key) && (*value == 0 || s.Source(key) == SourceDefault || *value > limit && s.IsInherited(key)) {
		*value, s.sources[key] = limit, "isolation.limits."+name
	}
}

func (s *Settings) checkExternalSkills() (err error) {
	s.externalSkills = slices.DeleteFunc(s.externalSkills, func(dir string) bool {
		if s.isInHome(dir) || slices.ContainsFunc(s.Policy.Mounts, func(m policy.Mount) bool { return m.Source == filepath.Clean(dir) }) {
			return false
		}
		err = fmt.Errorf("skills.external_dirs (%s): a folder is outside the profile; move it there, or have root list it in supervisor.yaml under isolation.mounts",
			filepath.Join(s.home, configName))
		return true
	})
	return err
}

// visible returns the container's variables as far as the profile may know them, and those that granted names.
func (s Settings) visible(lookupEnv func(string) (string, bool), granted ...string) func(string) (string, bool) {
	if s.Policy == nil {
		return lookupEnv
	}
	return func(name string) (string, bool) {
		switch {
		case name == "HOME", name == "HERMES_HOME":
			return s.home, true
		case name == "HERMES_PROFILE", s.Policy.Gives(s.ProfileName(), name), slices.Contains(granted, name):
			return lookupEnv(name)
		}
		return "", false
	}
}

func (s Settings) forwardingKeys() map[string][]string {
	return map[string][]string{"docker_forward_env": s.ForwardEnv, "env_passthrough": s.Passthrough}
}

// forwardable is visible, with the variables that root has chosen to be forwarded.
func (s Settings) forwardable(lookupEnv func(string) (string, bool)) func(string) (string, bool) {
	granted := s.forwardedByRoot()
	for key, names := range s.forwardingKeys() {
		if s.IsPinned(key) {
			granted = append(granted, names...)
		}
	}
	return s.visible(lookupEnv, granted...)
}

// hidable is visible, with the variables that root has chosen as hidden secrets.
func (s Settings) hidable(lookupEnv func(string) (string, bool)) func(string) (string, bool) {
	if s.IsPinned(KeyEgressSecrets) {
		return lookupEnv
	}
	return s.visible(lookupEnv, s.hiddenByRoot()...)
}

// checkForwarding refuses a variable that only the container has, and that the profile's agent does not get.
func (s Settings) checkForwarding(secrets map[string]string, lookupEnv func(string) (string, bool)) error {
	named := s.forwardingKeys()
	for _, secret := range s.Egress.Secrets {
		named[KeyEgressSecrets] = append(named[KeyEgressSecrets], secret.Name)
	}
	for _, key := range Keys() {
		if len(named[key]) == 0 {
			continue
		}
		mayHave := s.forwardable(lookupEnv)
		if key == KeyEgressSecrets {
			mayHave = s.hidable(lookupEnv)
		}
		for _, name := range named[key] {
			_, isSet := lookupEnv(name)
			if _, has := lookUp(name, mayHave, secrets); isSet && !has && !s.IsPinned(key) {
				return &Error{Key: key, Source: s.Source(key), Err: fmt.Errorf(
					"%s is the container's variable, and isolation.env does not give it to this profile; set it in the profile's .env, or have root list it there", name)}
			}
		}
	}
	return nil
}
