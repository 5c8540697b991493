package spec

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func TestAFlagPutsNoHiddenValueInTheContainer(t *testing.T) {
	t.Setenv("TOKEN", "the-real-value")
	for _, flags := range []string{"-e, TOKEN", "--env=TOKEN=the-real-value"} {
		env := fmt.Sprint(request(t, "egress_secrets: {TOKEN: [a.example]}, docker_extra_args: ["+flags+"]").Config.Env)
		check.Contains(t, env, "TOKEN="+settings.Placeholder("TOKEN"))
		check.Equal(t, strings.Contains(env, "the-real-value"), false)
	}
}

func TestTheAuthoritysKeyIsNotMounted(t *testing.T) {
	for _, terminal := range []string{
		"credential_files: [.sandbox-server/egress-ca.pem]", "credential_files: [.sandbox-server]", `docker_volumes: ["./.sandbox-server:/x:ro"]`,
	} {
		_, err := tryPlan(site(), terminal)
		check.Contains(t, fmt.Sprint(err), "the key of the profile's certificate authority")
	}
}
