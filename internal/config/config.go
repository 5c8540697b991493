// Package config reads supervisor.yaml and its drop-in files into service specs.
//
// Reading has three steps: Read finds the files, Parse merges and checks them without looking
// at the system, and Resolve ties the result to the users that exist.
package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
)

// MaxServices is the most services that a configuration may hold.
const MaxServices = 10_000

// Config is a whole, valid configuration.
type Config struct {
	// User is the service user as written, or "" for whoever started the supervisor.
	User string
	// DataDir is "" when there are no log files.
	DataDir string
	// App is the program to which `hermes` passes its verbs, or "".
	App  string
	Logs services.Logs
	// ServersOnDemand starts a sandbox server only when it is used, and not with its profile's gateway.
	ServersOnDemand bool
	// StopTimeout is how long the container's command has after TERM.
	StopTimeout time.Duration
	// Terminal holds the sandbox settings that every profile starts from.
	Terminal policy.Defaults
	// Isolation is nil when isolation is off.
	Isolation *policy.Policy
	// IdlePolicy is set for an `isolation:` block that nothing turns on or off.
	IdlePolicy bool

	// gateway is the template of each profile's service, or nil for a plain init.
	gateway  *service
	services []*service

	sources   Sources
	userAt    place
	dataDirAt place
	// isolationAt is the line that turns isolation on or off, if one does.
	isolationAt place
	// namedUsers holds the `user` of every file, also of those that a later one overrides.
	namedUsers []string
}

// service is a spec whose user is still a name, with the places that errors point at.
type service struct {
	services.Spec
	user string
	// absent is set when the variable that only_if_set names is not.
	absent bool

	at, userAt, commandAt, envFileAt place
	pipeToAt                         place
	needsAt, afterAt                 []place
}

// HasGateway reports whether there are profiles and gateways, or this is a plain init.
func (c *Config) HasGateway() bool { return c.gateway != nil }

// Parse merges and checks the files. getenv supplies HERMES_HOME and the ${VAR} values.
func Parse(sources Sources, getenv func(string) string) (*Config, error) {
	d := &decoder{getenv: getenv}
	c := &Config{
		sources: sources, StopTimeout: defaultStopTimeout,
		Logs: services.Logs{MaxSizeMB: 1, Keep: 10, Console: true},
	}
	root := &node{kind: mapNode}
	for _, file := range sources.Files {
		tree := d.parse(file)
		if user := tree.child("user"); user != nil && user.kind == textNode {
			c.namedUsers = append(c.namedUsers, strings.TrimSpace(new(decoder{getenv: getenv}).text(user)))
		}
		d.refuseBlanks(tree.child("isolation"), 0)
		d.keepProtection(tree.child("terminal"))
		overlay(root, tree)
	}
	if d.err() != nil {
		return nil, d.err()
	}
	d.top(root, c)
	d.checkNeeds(c)
	if d.err() != nil {
		return nil, d.err()
	}
	return c, nil
}

func (d *decoder) top(root *node, c *Config) {
	var gateway, list, notify, isolation *node
	d.fields(root, "", []field{
		{"user", func(n *node) { c.User, c.userAt = d.word(n), n.at }},
		{"data_dir", func(n *node) { c.DataDir, c.dataDirAt = d.path(n), n.at }},
		{"app", func(n *node) { c.App = d.word(n) }},
		{"logs", func(n *node) { d.logs(n, &c.Logs) }},
		{"stop", func(n *node) {
			d.fields(n, "stop", []field{{"timeout", func(n *node) { c.StopTimeout = d.duration(n) }}})
		}},
		{"sandbox_server", func(n *node) { c.ServersOnDemand = d.choice(n, "with-gateway", "on-demand") == "on-demand" }},
		{"terminal", func(n *node) { c.Terminal = d.terminal(n) }},
		{"isolation", func(n *node) { isolation = n }},
		{"gateway", func(n *node) { gateway = n }},
		{"notify", func(n *node) { notify = n }},
		{"services", func(n *node) { list = n }},
	})
	if home := strings.TrimSpace(d.getenv("HERMES_HOME")); home != "" {
		c.DataDir, c.dataDirAt = absolute(home), place{}
	}
	if gateway != nil {
		c.gateway = d.gateway(gateway, c)
	}
	d.isolation(isolation, c)
	if list != nil && d.is(list, mapNode) {
		d.namedServices(list, c)
	}
	if notify != nil {
		d.notify(notify, c)
	}
}

func (d *decoder) namedServices(list *node, c *Config) {
	if len(list.entries) > MaxServices {
		d.fail(list.at, "there are %d services; the limit is %d", len(list.entries), MaxServices)
		return
	}
	for _, e := range list.entries {
		if s := d.namedService(e, c); !s.absent {
			c.services = append(c.services, s)
		}
	}
}

func (d *decoder) gateway(n *node, c *Config) *service {
	s := newService("gateway", n.at, c)
	s.Stop.Timeout = gatewayStopTimeout
	s.Process.Command = []string{"hermes", "-p", "{profile}", "gateway", "run", "--replace"}
	d.service(n, s)
	for _, name := range []string{"only_if_set", "profile", "schedule", "timezone", "catch_up"} {
		if key := n.child(name); key != nil {
			d.fail(key.at, "%s: every profile has a gateway, which keeps running; remove this key", name)
		}
	}
	if c.DataDir == "" {
		d.fail(n.at, "gateways keep their profiles in a data folder; set data_dir, or HERMES_HOME")
	}
	return s
}

func (d *decoder) namedService(e entry, c *Config) *service {
	s := newService(e.key, e.at, c)
	if err := CheckName(e.key); err != nil {
		d.fail(e.at, "%v", err)
	}
	if _, taken := paths.GatewayProfile(e.key); taken && c.HasGateway() {
		d.fail(e.at, "the name %q is kept for a profile's gateway; choose one that does not start with gateway-", e.key)
	}
	if c.DataDir != "" {
		s.Logs.Dir = paths.ServiceLogs(c.DataDir, e.key)
	}
	d.service(e.value, s)
	d.schedule(e.value, s, c)
	if s.Process.Command == nil && e.value.kind == mapNode && e.value.child("command") == nil && (!s.Oneshot || s.Finish == nil) {
		d.fail(e.at, "service %q has no command", e.key)
	}
	return s
}

// CheckName says whether a service may have this name, which is also that of its log folder.
func CheckName(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > 128 || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+"_.@-") != "" {
		return fmt.Errorf("%q is not a service name: use up to 128 letters, digits and _.@-, starting with a letter or digit", name)
	}
	return nil
}

const (
	defaultStopTimeout = 8 * time.Second
	gatewayStopTimeout = 25 * time.Second
)

func newService(name string, at place, c *Config) *service {
	return &service{at: at, Spec: services.Spec{
		Name: name, Enabled: true, Logs: c.Logs,
		Process: services.Process{Origin: services.FromConfig},
		Restart: services.Restart{AgainCode: exitcode.TryAgain, GiveUpCode: exitcode.BadConfig},
		Stop:    services.Stop{Signal: syscall.SIGTERM, Timeout: defaultStopTimeout},
	}}
}

// all returns the services and, if there is one, the gateway's template.
func (c *Config) all() []*service {
	if c.gateway == nil {
		return c.services
	}
	return append(slices.Clip(c.services), c.gateway)
}

// NeedsRestart says which change from c to next cannot be made while the supervisor runs.
func (c *Config) NeedsRestart(next *Config) error {
	var key string
	var at place
	switch {
	case c.User != next.User:
		key, at = "user", next.userAt
	case c.DataDir != next.DataDir:
		key, at = "data_dir", next.dataDirAt
	case c.HasGateway() != next.HasGateway():
		key = "whether there is a gateway section"
	case (c.Isolation == nil) != (next.Isolation == nil):
		key, at = "whether isolation is on", next.isolationAt
	default:
		return nil
	}
	at.file = cmp.Or(at.file, next.sources.Main)
	return &Error{Problems: []string{at.String() + ": " + key + " cannot change while the supervisor runs; undo the edit, or restart the container"}}
}

func absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	here, _ := os.Getwd() // Without a working folder the path stays relative, and fails where it is used.
	return filepath.Join(here, path)
}

// Sources returns the files that the configuration was read from.
func (c *Config) Sources() Sources { return c.sources }
