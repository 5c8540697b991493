package settings

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sys/policy"
)

// CheckDefault finds the mistake in a value that root gives every profile.
func CheckDefault(name string, value policy.Pin) error {
	if err := CheckPin(name, value); err != nil {
		return err
	}
	if dir := strings.TrimSpace(value.Value); name == "sandbox_dir" && !filepath.IsLocal(strings.TrimPrefix(dir, "~/")) {
		return &Error{Key: name, Err: errors.New("all profiles would share their workspaces there; give a path inside the profile, or set it for each profile")}
	}
	return nil
}

// IsProtective reports whether a sandbox or an export would reach more if a key were overlooked.
func IsProtective(name string) bool {
	k, _ := keyNamed(name)
	return k.role == protective
}

// rootsOwn returns settings that hold root's default for one key, and nothing else.
func (s Settings) rootsOwn(name string) (own Settings, isSet bool) {
	k, _ := keyNamed(name)
	value, isSet := s.defaults[name]
	isSet = isSet && k.assign(&own, pinned(value)) == nil
	return own, isSet
}

// IsInherited reports whether a key has its value from root's defaults.
func (s Settings) IsInherited(key string) bool {
	value, isSet := s.defaults[key]
	return isSet && s.Source(key) == value.Source
}

// Inherited maps each key that has its value from root's defaults to that file and line. It is nil if there is none.
func (s Settings) Inherited() (sources map[string]string) {
	for key, value := range s.defaults {
		if s.IsInherited(key) {
			if sources == nil {
				sources = map[string]string{}
			}
			sources[key] = value.Source
		}
	}
	return sources
}

// isRootsChoice reports whether a key is pinned, or has the value of root's default, wherever that is written.
func (s Settings) isRootsChoice(key string) bool { return s.IsPinned(key) || s.asDefault[key] }

// IsRootsImage reports whether root's defaults name this image.
func (s Settings) IsRootsImage(name string) bool {
	own, isSet := s.rootsOwn("docker_image")
	return isSet && own.Image == name
}

// RootsList returns root's default for docker_volumes or docker_extra_args.
func (s Settings) RootsList(key string) []string {
	own, _ := s.rootsOwn(key)
	return slices.Concat(own.Volumes, own.ExtraArgs)
}

// forwardedByRoot lists the container's variables that root's defaults pass on to every profile's commands.
func (s Settings) forwardedByRoot() []string {
	forwarded, _ := s.rootsOwn("docker_forward_env")
	passed, _ := s.rootsOwn("env_passthrough")
	return slices.Concat(forwarded.ForwardEnv, slices.DeleteFunc(passed.Passthrough, isProtected))
}

// hiddenByRoot lists the container's variables that root's defaults hide, and that still go only where root sends them.
// An authority of the profile's own could vouch for any host.
func (s Settings) hiddenByRoot() (names []string) {
	if len(s.Egress.CAFiles) > 0 && !s.isRootsChoice("egress_ca_files") {
		return nil
	}
	own, _ := s.rootsOwn(KeyEgressSecrets)
	for _, secret := range own.Egress.Secrets {
		if slices.ContainsFunc(s.Egress.Secrets, func(used rules.Secret) bool {
			return used.Name == secret.Name && slices.Equal(used.Hosts, secret.Hosts)
		}) {
			names = append(names, secret.Name)
		}
	}
	return names
}
