package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/secrets"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

const hiddenValue = "the-real-value"

func TestEveryWayInGivesThePlaceholder(t *testing.T) {
	b, placeholder := newBox(t), settings.Placeholder("TOKEN")
	b.sh("export TOKEN=set-before-it-was-hidden")
	b.Write(t, ".env", "TOKEN="+hiddenValue+"\nALIAS="+hiddenValue+"\n")
	b.Configure(t, "egress_secrets: {TOKEN: [a.example]}, env_passthrough: [TOKEN], docker_forward_env: [ALIAS], docker_env: {TOKEN: literal, URL: x"+hiddenValue+"}")
	const show = `echo $TOKEN $ALIAS $URL $ONCE`
	once := map[string]string{"TOKEN": "an older value", "ONCE": "Bearer " + hiddenValue}
	for _, cmd := range []sandbox.Command{{Line: show, Env: once}, {Argv: []string{"sh", "-c", show}, Direct: true, Env: once}} {
		check.Equal(t, b.run(cmd).stdout, fmt.Sprintf("%s %[1]s x%[1]s Bearer %[1]s\n", placeholder))
	}
	check.Equal(t, b.sh("echo $TOKEN"), placeholder)
	job := b.run(sandbox.Command{Line: ": " + hiddenValue, Background: true})
	check.Must(t, job.err)
	check.Equal(t, job.Job.Command, ": ***")
}

func TestAVariableMadeFromAPlaceholderOutlivesTheValue(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "egress_secrets: {TOKEN: [a.example]}")
	b.sh(`export AUTH="Bearer $TOKEN"`)
	b.Write(t, ".env", "TOKEN="+hiddenValue+"\n")
	check.Equal(t, b.sh(`test "$AUTH" = "Bearer $TOKEN" && echo $TOKEN`), settings.Placeholder("TOKEN"))
}

func TestCommandsTrustTheProfileBesideWhatTheyDid(t *testing.T) {
	b := newBox(t)
	certificate := func(home string) string {
		authority, err := secrets.OpenAuthority(home)
		check.Must(t, err)
		return strings.TrimSpace(string(authority.Certificate()))
	}
	own, corporate, images := certificate(b.Home), certificate(t.TempDir()), certificate(t.TempDir())
	b.Write(t, "corp.pem", corporate)
	b.Write(t, "image.pem", images)
	b.Configure(t, "egress_secrets: {TOKEN: [a.example]}, egress_ca_files: [corp.pem], docker_env: {PIP_CERT: "+b.Home+"/image.pem}")
	bundle := b.sh(`printenv SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT | uniq -c | awk '$1 == 6 {print $2}'`)
	check.Equal(t, b.sh(`apt-config shell file Acquire::https::CAInfo`), "file='"+bundle+"'")
	check.Must(t, os.Remove(bundle))
	text := b.run(sandbox.Command{Argv: []string{"sh", "-c", `cat "$SSL_CERT_FILE"`}, Direct: true}).stdout
	system, err := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	check.Must(t, err)
	check.Contains(t, text, own, corporate, images, string(system[:500]))
	check.Equal(t, strings.Contains(text, "PRIVATE KEY"), false)

	b.Configure(t, "egress_secrets: {TOKEN: [a.example]}, egress_ca_files: [gone.pem]")
	check.Contains(t, fmt.Sprint(b.run(sandbox.Command{Line: "true"}).err), "terminal.egress_ca_files", "gone.pem")
	b.Configure(t, "")
	check.Equal(t, b.sh("echo $SSL_CERT_FILE $TOKEN") == bundle, false)
}
