package sshclient

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sandbox/settings"
)

// Target is an account on a machine, and the key that opens it.
type Target struct {
	Host string `json:"host"`
	Port int    `json:"port"`
	User string `json:"user"`
	// Key is the private key's path as it was written. With none, the usual files and SSH_AUTH_SOCK are tried.
	Key string `json:"key,omitempty"`
}

// Address is HOST:PORT.
func (t Target) Address() string { return net.JoinHostPort(t.Host, strconv.Itoa(t.Port)) }

// String names the account and the machine.
func (t Target) String() string { return t.User + "@" + strings.TrimSuffix(t.Address(), ":22") }

// FromSettings reads the ssh_* keys. As on ssh's command line, a user or a port in the host comes first.
func FromSettings(s settings.Settings) (Target, error) {
	port, err := parsePort(s.SSH.Port)
	if err != nil {
		return Target{}, s.Errorf("ssh_port", "%w", err)
	}
	if s.SSH.Host == "" {
		return Target{}, s.Errorf("ssh_host", "the ssh backend needs a machine; %s", s.HowToSet("ssh_host", "HOST"))
	}
	host := strings.TrimPrefix(s.SSH.Host, "ssh://")
	if strings.Contains(host, ":") && net.ParseIP(host) != nil {
		host = "[" + host + "]"
	}
	t, path, err := parse("ssh://"+host, Target{Port: port, User: s.SSH.User, Key: KeyOf(s)})
	if err == nil && path != "" {
		err = errNoMachine
	}
	if err != nil {
		return Target{}, s.Errorf("ssh_host", "%w", err)
	}
	return t, nil
}

// FromURL reads ssh://[USER@]HOST[:PORT][/PATH].
func FromURL(text, key string) (t Target, path string, err error) {
	return parse(text, Target{Port: 22, Key: key})
}

// KeyOf returns the key that the settings name. Under isolation only root names one.
func KeyOf(s settings.Settings) string {
	if s.Policy != nil && !s.IsPinned("ssh_key") {
		return os.Getenv(settings.Variable("ssh_key"))
	}
	return s.SSH.Key
}

// errNoMachine does not repeat the text, which may hold a password.
var errNoMachine = errors.New("it must name a machine, as build.example.com, kim@192.0.2.7 and [2001:db8::7]:2222 do")

func parse(text string, t Target) (_ Target, path string, err error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(u.Hostname(), ",*!") || u.RawQuery+u.Fragment != "" {
		return t, "", errNoMachine
	}
	if _, has := u.User.Password(); has {
		return t, "", errors.New("a password is not supported; remove it, and name a key in terminal.ssh_key")
	}
	if u.Port() != "" {
		if t.Port, err = parsePort(u.Port()); err != nil {
			return t, "", err
		}
	}
	t.Host, t.User = strings.ToLower(u.Hostname()), cmp.Or(u.User.Username(), t.User)
	if t.User == "" {
		own, err := user.Current()
		if err != nil {
			return t, "", errors.New("it names no account; write USER@HOST")
		}
		t.User = own.Username
	}
	return t, strings.TrimSuffix(u.Path, "/"), nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(cmp.Or(text, "22"), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.40q is not a port; use a number from 1 to 65535", text)
	}
	return int(port), nil
}
