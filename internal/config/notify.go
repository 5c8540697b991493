package config

import (
	"encoding/json"
	"errors"
	"net/url"
	"strings"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

const maxReceivers = 16

// notify reads the receivers of alerts, and adds the service that sends them.
func (d *decoder) notify(n *node, c *Config) {
	entries := listOf(n)
	if len(entries) > maxReceivers {
		d.fail(n.at, "notify: there are %d entries; the limit is %d", len(entries), maxReceivers)
		return
	}
	var receivers []control.Receiver
	for _, entry := range entries {
		receivers = append(receivers, d.receiver(entry))
	}
	if receivers == nil {
		return
	}
	for _, other := range c.services {
		if other.Name == control.NotifyService {
			d.fail(other.at, "the name %q is kept for the service that sends alerts; choose another", other.Name)
		}
	}
	list, _ := json.Marshal(receivers) // Text always has an encoding.
	s := newService(control.NotifyService, n.at, c)
	s.Restart.Policy, s.commandAt = services.Always, n.at
	s.Process.Command, s.Process.Env = []string{"hermesctl", "notify", "serve"}, []string{control.NotifyVariable + "=" + string(list)}
	// It runs commands that may lie on the volume, so under isolation it is confined as an agent is.
	s.Process.Origin = services.FromElsewhere
	if c.DataDir != "" {
		s.Logs.Dir = paths.ServiceLogs(c.DataDir, s.Name)
	}
	c.services = append(c.services, s)
}

func (d *decoder) receiver(n *node) control.Receiver {
	r := control.Receiver{On: control.ProblemKinds()}
	d.fields(n, "notify", []field{
		{"url", func(n *node) { r.URL = parsed(d, n, secretURL) }},
		{"command", func(n *node) { r.Command = d.command(n) }},
		{"on", func(n *node) {
			r.On = nil
			for _, item := range listOf(n) {
				r.On = append(r.On, d.choice(item, control.ProblemKinds()...))
			}
			if r.On == nil {
				d.fail(n.at, "on: it would hear of nothing; name some of %s, or remove this key for all", strings.Join(control.ProblemKinds(), ", "))
			}
		}},
	})
	if n.kind == mapNode && (n.child("url") == nil) == (n.child("command") == nil) {
		d.fail(n.at, "notify: each entry has either a url or a command")
	}
	return r
}

// secretURL checks a URL without repeating it.
func secretURL(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty; if it names a variable, set that one on the container")
	}
	if u, err := url.Parse(text); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return "", errors.New("it is not a URL; write it like https://hooks.example.com/TOKEN")
	}
	return text, nil
}
