package agents

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/sys/confine/layout"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/text/dotenv"
)

// describe works out from the configuration and the container's variables what agents are kept from.
func describe(c *config.Resolved, user identity.Identity, env []string) layout.Layout {
	l := layout.Layout{
		DataDir: cmp.Or(c.DataDir, lookup(env, "HERMES_HOME")), App: c.App, User: user, HomeSockets: c.Isolation.HomeSockets,
		Sockets: []string{"/var/run/docker.sock"},
		Keys:    []string{"/var/run/secrets/kubernetes.io", "/var/run/secrets/eks.amazonaws.com", "/var/run/secrets/azure"},
		Private: []string{"/run/secrets", "/var/run/secrets", paths.S6Environment, lookup(env, "HERMES_DASHBOARD_PASSWORD_FILE")},
		Path:    filepath.SplitList(lookup(env, "PATH")),
	}
	given := policy.Policy{Env: c.Isolation.Env} // What the gateway's own section sets is not the container's to give.
	for _, entry := range env {
		if name, _, _ := strings.Cut(entry, "="); !alwaysPassed(name) && !given.Gives("", name) {
			l.Withheld = append(l.Withheld, name)
		}
	}
	for _, spec := range c.Specs {
		l.Private = append(l.Private, spec.Process.EnvFile)
	}
	gatewayEnv, gatewayFile := c.Environment("", "*")
	l.Private = append(l.Private, gatewayFile)

	addEngine(&l, env)
	for _, base := range append(rootsEnvFiles(gatewayFile, user), nil) {
		addEngine(&l, slices.Concat(env, base, gatewayEnv))
	}
	for _, profile := range slices.Sorted(maps.Keys(c.Isolation.Profiles)) {
		pins := c.Isolation.Profiles[profile]
		addEngine(&l, slices.Concat(env, gatewayEnv, entries(pins.Env)))
		l.Keys = append(l.Keys, pins.Terminal["ssh_key"].Value)
	}
	for _, list := range []*[]string{&l.Sockets, &l.Keys, &l.Logins, &l.Private} {
		*list = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(*list, func(path string) bool { return !filepath.IsAbs(path) }))))
	}
	return l
}

// alwaysPassed is true of the variables that tell an agent's commands where they are.
func alwaysPassed(name string) bool {
	return slices.Contains([]string{"TERM", "HERMES_HOME", "HERMES_DOCKER_BINARY", "SUPERVISOR_DATA_DIR", "SUPERVISOR_RUN_DIR"}, name)
}

// addEngine adds what a sandbox server with these variables would use.
func addEngine(l *layout.Layout, env []string) {
	get := func(name string) string { return lookup(env, name) }
	l.Logins = append(l.Logins, get("DOCKER_CONFIG"), filepath.Join(l.User.Home, ".docker"))
	l.Keys = append(l.Keys, append(filepath.SplitList(get("KUBECONFIG")), get("TERMINAL_SSH_KEY"))...)
	if dir := get("DOCKER_CERT_PATH"); dir != "" {
		l.Keys = append(l.Keys, dir, filepath.Join(dir, "key.pem"))
	}
	if socket, local := strings.CutPrefix(get("DOCKER_HOST"), "unix://"); local {
		l.Sockets = append(l.Sockets, socket)
	}
	address, tcp := strings.CutPrefix(get("DOCKER_HOST"), "tcp://")
	engine := layout.Engine{Address: address, TLS: get("DOCKER_CERT_PATH")+get("DOCKER_TLS_VERIFY")+get("DOCKER_TLS") != ""}
	if tcp && !slices.Contains(l.Engines, engine) {
		l.Engines = append(l.Engines, engine)
	}
	if tcp && engine.TLS && get("DOCKER_CERT_PATH") == "" {
		l.Keys = append(l.Keys, filepath.Join(cmp.Or(get("DOCKER_CONFIG"), filepath.Join(l.User.Home, ".docker")), "key.pem"))
	}
}

// rootsEnvFiles reads the gateways' env files that only root can write, which sandbox servers get too.
func rootsEnvFiles(pattern string, user identity.Identity) (files [][]string) {
	for _, path := range expand([]string{pattern}) {
		if _, err := os.Stat(path); os.IsNotExist(err) || privilege.Writable(pattern, user) || privilege.Writable(path, user) {
			continue
		}
		_ = privilege.AsRoot(func() error { // A file that cannot be read stops its server too.
			values, err := dotenv.Load(path)
			files = append(files, entries(values))
			return err
		})
	}
	return files
}

func entries(values map[string]string) (env []string) {
	for name, value := range values {
		env = append(env, name+"="+value)
	}
	return env
}
