package profileops

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/secrets"
	"hermes-supervisor/internal/testutil/check"
)

func (f *fixture) hide(name, value string, hosts ...string) error {
	var list []rules.Rule
	for _, host := range hosts {
		rule, err := rules.ParseSecretHost(host)
		f.must(err)
		list = append(list, rule)
	}
	return f.SetHiddenSecret(f.volume.At(profiles.Default), name, value, list)
}

func TestAHiddenSecretIsForTheHostsLastNamed(t *testing.T) {
	f := newFixture(t, map[string]string{"config.yaml": "terminal:\n  timeout: 5 # kept\n"})
	p := f.volume.At(profiles.Default)
	f.must(f.hide("TOKEN", "first", "old.example", "a.example"))
	f.must(f.hide("OTHER", "other", "*.example.com", "http://[fd00::1]:8080"))
	check.Equal(t, len(f.warnings), 0)
	f.must(f.hide("TOKEN", "second", "https://A.example/path"))
	check.Equal(t, fmt.Sprint(f.warnings), "[old.example no longer gets TOKEN; to keep it, add --for old.example]")
	f.must(f.SetSecret(p, "TOKEN", "the third", false))
	listed, err := Secrets(p)
	f.must(err)
	check.Equal(t, fmt.Sprint(listed), "[{OTHER false [*.example.com http://[fd00::1]:8080]} {TOKEN false [a.example]}]")
	check.Equal(t, fmt.Sprint(readable(p).SecretValues()), "[the third other]")
	check.Contains(t, f.read("config.yaml"), "# kept")
}

func TestAHiddenSecretThatIsRefusedChangesNothing(t *testing.T) {
	const config = "terminal:\n  docker_forward_env: [SHOWN]\n  egress_secrets:\n    TOKEN: [a.example]\n"
	f := newFixture(t, map[string]string{"config.yaml": config, ".env": "TOKEN=old\n"})
	f.refused(f.hide("SHOWN", "new", "a.example"), "docker_forward_env")
	f.refused(f.hide("token", "new", "b.example"), "another letter case")
	f.refused(f.SetSecret(f.volume.At(profiles.Default), "TOKEN", "new", true), "docker_forward_env")
	check.Equal(t, f.read("config.yaml")+f.read(".env"), config+"TOKEN=old\n")
}

func TestTheAuthorityStaysOutOfExportsAndClones(t *testing.T) {
	f := newFixture(t, nil)
	p := f.volume.At(profiles.Default)
	f.must(f.hide("TOKEN", "the-value", "a.example"))
	own, err := secrets.SandboxRoots(readable(p))
	f.must(err)
	check.Contains(t, f.read(".sandbox-server/egress-ca.pem"), "PRIVATE KEY")

	var packed bytes.Buffer
	_, err = f.Export(t.Context(), p, &packed, Include{Secrets: true})
	f.must(err)
	unpacked, err := gzip.NewReader(&packed)
	f.must(err)
	all, err := io.ReadAll(unpacked)
	f.must(err)
	check.Contains(t, string(all), "the-value")
	check.Equal(t, strings.Contains(string(all), "PRIVATE KEY"), false)

	clone, _, err := f.Clone(t.Context(), p.Name, "copy")
	f.must(err)
	other, err := secrets.SandboxRoots(readable(clone))
	f.must(err)
	check.Contains(t, string(other), "BEGIN CERTIFICATE")
	check.Equal(t, bytes.Equal(own, other), false)
}
