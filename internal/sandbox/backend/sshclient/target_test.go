package sshclient

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func targetOf(config string) (Target, error) {
	s, err := settings.Parse("/data", []byte(config), nil, func(string) (string, bool) { return "", false })
	if err != nil {
		return Target{}, err
	}
	return FromSettings(s)
}

func TestAMachineIsNamedAsPeopleWriteIt(t *testing.T) {
	for config, want := range map[string]string{
		"terminal: {ssh_host: build.example.com, ssh_user: kim}":                                         "kim@build.example.com",
		"terminal: {ssh_host: 'kim@build.example.com:2222', ssh_user: lee, ssh_port: 23}":                "kim@build.example.com:2222",
		"terminal: {ssh_host: 'ssh://kim@192.0.2.7/', ssh_port: '', ssh_key: }":                          "kim@192.0.2.7",
		"terminal: {ssh_host: '2001:db8::7', ssh_user: kim, ssh_port: '23'}":                             "kim@[2001:db8::7]:23",
		"\ufeffterminal:\r\n  SSH_Host: ' Build.Example.com '\r\n  ssh-user: kim \r\n  ssh_port: 23\r\n": "kim@build.example.com:23",
	} {
		target, err := targetOf(config)
		check.Must(t, err)
		check.Equal(t, target.String(), want)
	}
}

func TestAWrongMachineNamesItsKeyAndNoPassword(t *testing.T) {
	for terminal, want := range map[string]string{
		"ssh_user: kim":                  "config set terminal.ssh_host",
		"ssh_host: a b":                  "terminal.ssh_host",
		"ssh_host: 'a,*'":                "terminal.ssh_host",
		"ssh_host: a/b":                  "terminal.ssh_host",
		"ssh_host: [a]":                  "terminal.ssh_host",
		"ssh_host: 'kim:hunter2@a'":      "a password is not supported",
		"ssh_host: a, ssh_port: 65536":   "terminal.ssh_port",
		"ssh_host: a, ssh_port: default": "terminal.ssh_port",
	} {
		_, err := targetOf("terminal: {" + terminal + "}")
		check.Contains(t, fmt.Sprint(err), want)
		check.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
	}
}

func TestNoLoginIsTriedWithAKeyThatCannotBeUsed(t *testing.T) {
	for want, config := range map[string]Config{
		"pin terminal.ssh_key": {Isolated: true, Target: Target{Key: "in-the-home"}},
		"not the key itself":   {Target: Target{Key: "-----BEGIN OPENSSH PRIVATE KEY----- hunter2"}},
	} {
		config.Volume, config.Home, config.Host, config.Port = t.TempDir(), t.TempDir(), "127.0.0.1", sandboxtest.ClosedPort(t)
		err := New(config).Ping(t.Context())
		check.Equal(t, sandbox.CodeOf(err), sandbox.CodeNoEngine)
		check.Contains(t, err.Error(), want)
		check.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
	}
}
