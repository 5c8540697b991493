package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/cli/opts"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/docker/go-units"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/parse"
)

// setter reads a flag's value into the spec.
type setter func(value string) error

func applySwitch(toggle func(bool), value string, hasValue bool) error {
	if !hasValue {
		value = "true"
	}
	on, err := parse.Switch(value)
	toggle(on)
	return err
}

func text(to *string) setter {
	return func(value string) error { *to = value; return nil }
}

func integer[T int | int64 | uint16](to *T) setter {
	return func(value string) error {
		n, err := strconv.ParseInt(value, 10, 64)
		if *to = T(n); err != nil || int64(*to) != n {
			return fmt.Errorf("%q is not a whole number in range", value)
		}
		return nil
	}
}

func optional[T any](to **T, read func(*T) setter) setter {
	return func(value string) error {
		*to = new(T)
		return read(*to)(value)
	}
}

func mode[T interface {
	~string
	Valid() bool
}](to *T) setter {
	return func(value string) error {
		if *to = T(value); !(*to).Valid() {
			return fmt.Errorf("%q is not one of its modes", value)
		}
		return nil
	}
}

func appendTo[S ~[]T, T any](to *S, read func(string) (T, error)) setter {
	return func(value string) error {
		item, err := read(value)
		*to = append(*to, item)
		return err
	}
}

func putIn(to *map[string]string, check func(string) (string, error)) setter {
	return func(value string) error {
		value, err := check(value)
		key, value, _ := strings.Cut(value, "=")
		*to = with(*to, key, value)
		return err
	}
}

// with returns a copy of m that has one more entry.
func with(m map[string]string, key, value string) map[string]string {
	more := map[string]string{}
	maps.Copy(more, m)
	more[key] = value
	return more
}

func asIs(value string) (string, error) { return value, nil }

func pair(value string) (string, error) {
	if key, _, found := strings.Cut(value, "="); !found || key == "" {
		return "", errors.New("its value must be KEY=VALUE")
	}
	return value, nil
}

func capability(name string) (string, error) {
	return strings.TrimPrefix(opts.NormalizeCapability(name), "CAP_"), nil
}

func variable(value string) (string, error) {
	if strings.HasPrefix(value, "=") || value == "" {
		return "", errors.New("its value must be NAME=VALUE")
	}
	return opts.ValidateEnv(value)
}

func label(value string) (string, error) {
	if key, _, _ := strings.Cut(value, "="); slices.Contains(ownLabels(), key) {
		return "", fmt.Errorf("the label %s is how sandboxes are told apart; choose another name", key)
	}
	return opts.ValidateLabel(value)
}

// securityOption sends a seccomp profile's content, as the engine cannot read its file.
func (sp *Spec) securityOption(option string) (string, error) {
	end := strings.IndexAny(option, "=:")
	switch {
	case option == "no-new-privileges":
		return option, nil
	case end < 1 || end == len(option)-1:
		return "", fmt.Errorf("%q is not KEY=VALUE", option)
	case option == "systempaths=unconfined":
		return "", errors.New("systempaths=unconfined is not supported")
	}
	file := option[end+1:]
	if option[:end] != "seccomp" || file == "unconfined" || file == "builtin" || sp.site.Home == anyHome {
		return option, nil
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(sp.site.Home, file)
	}
	profile, err := safefile.ReadText(file)
	if err != nil {
		return "", fmt.Errorf("cannot read the seccomp profile: %w", err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, profile); err != nil {
		return "", fmt.Errorf("the seccomp profile %s is not JSON: %w", file, err)
	}
	return "seccomp=" + compact.String(), nil
}

// addDevice reads HOST[:TARGET][:PERMISSIONS], or a CDI name such as nvidia.com/gpu=all.
func (sp *Spec) addDevice(value string) error {
	if !path.IsAbs(value) && strings.Contains(value, "=") {
		sp.host.DeviceRequests = append(sp.host.DeviceRequests, container.DeviceRequest{Driver: "cdi", DeviceIDs: []string{value}})
		return nil
	}
	parts := strings.Split(value, ":")
	device := container.DeviceMapping{PathOnHost: parts[0], CgroupPermissions: "rwm"}
	if last := parts[len(parts)-1]; len(parts) > 1 && last != "" && strings.Trim(last, "rwm") == "" {
		device.CgroupPermissions, parts = last, parts[:len(parts)-1]
	}
	device.PathInContainer = parts[len(parts)-1]
	if len(parts) > 2 || !path.IsAbs(device.PathOnHost) || !path.IsAbs(device.PathInContainer) {
		return fmt.Errorf("%q is not /dev/NAME, with an optional :TARGET and :rwm", value)
	}
	sp.host.Devices = append(sp.host.Devices, device)
	return nil
}

func (sp *Spec) addGPUs(value string) error {
	var gpus opts.GpuOpts
	err := gpus.Set(value)
	sp.host.DeviceRequests = append(sp.host.DeviceRequests, gpus.Value()...)
	return err
}

func (sp *Spec) addUlimit(value string) error {
	limit, err := units.ParseUlimit(value)
	if err != nil {
		return err
	}
	sp.host.Ulimits = slices.DeleteFunc(sp.host.Ulimits, func(l *container.Ulimit) bool { return l.Name == limit.Name })
	sp.host.Ulimits = append(sp.host.Ulimits, limit)
	return nil
}

func (sp *Spec) addPublished(value string) error {
	_, bindings, err := nat.ParsePortSpecs([]string{value})
	if sp.host.PortBindings == nil {
		sp.host.PortBindings = nat.PortMap{}
	}
	for port, hostSide := range bindings {
		sp.host.PortBindings[port] = append(sp.host.PortBindings[port], hostSide...)
		sp.expose(port)
	}
	return err
}

func (sp *Spec) addExposed(value string) error {
	if strings.Contains(value, ":") {
		return fmt.Errorf("%q is not a port or a range; to reach it from the host use --publish", value)
	}
	ports, _, err := nat.ParsePortSpecs([]string{value})
	for port := range ports {
		sp.expose(port)
	}
	return err
}

func (sp *Spec) expose(port nat.Port) {
	if sp.config.ExposedPorts == nil {
		sp.config.ExposedPorts = nat.PortSet{}
	}
	sp.config.ExposedPorts[port] = struct{}{}
}

func (sp *Spec) setPlatform(value string) error {
	parts := strings.Split(strings.ToLower(value), "/")
	if parts[0] != "linux" {
		parts = append([]string{"linux"}, parts...)
	}
	if len(parts) > 3 || slices.Contains(parts, "") || slices.Contains(parts, "windows") {
		return fmt.Errorf("%q is not a Linux platform, such as linux/amd64", value)
	}
	parts = append(parts, "", "")
	arch := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(parts[1])
	sp.Platform = &ocispec.Platform{OS: "linux", Architecture: arch, Variant: parts[2]}
	return nil
}

func (sp *Spec) setPull(value string) error {
	if sp.Pull = PullPolicy(value); sp.Pull != PullMissing && sp.Pull != PullAlways && sp.Pull != PullNever {
		return fmt.Errorf("%q is not missing, always or never", value)
	}
	return nil
}

func (sp *Spec) setWorkdir(value string) error {
	if sp.Workdir = value; !path.IsAbs(value) {
		return fmt.Errorf("%q is not an absolute path", value)
	}
	return nil
}
