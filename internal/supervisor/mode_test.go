package supervisor

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/config"
)

func TestTheCommandChoosesTheMode(t *testing.T) {
	const gateways, withApp, plain = "{data_dir: /d, gateway: {}}", "{data_dir: /d, gateway: {}, app: /agent}", ""
	verb := func(line string) mode { return mode{command: strings.Fields("hermes " + line), alone: true} }
	appVerb := func(line string) mode { return mode{command: verb(line).command, alone: true, initScripts: true} }
	program := func(line string) mode { return mode{command: strings.Fields(line)} }
	for _, c := range []struct {
		config, line string
		want         mode
	}{
		{gateways, "", mode{bootstrap: true}},
		{gateways, "hermes gateway run --replace", mode{bootstrap: true}},
		{gateways, "gateway run --no-supervise", mode{bootstrap: true, unsupervised: true}},
		{gateways, "gateway run --help", verb("gateway run --help")},
		{gateways, "gateway run -p x", verb("gateway run -p x")},
		{gateways, "hermes profile list", verb("profile list")},
		{gateways, "--help", verb("--help")},
		{gateways, "hermes proflie", verb("proflie")},
		{gateways, "sleep infinity", program("sleep infinity")},
		{gateways, "no-such-word", program("no-such-word")},
		{withApp, "no-such-word", appVerb("no-such-word")},
		{withApp, "-p x gateway", appVerb("-p x gateway run")},
		{withApp, "gateway", mode{bootstrap: true}},
		{withApp, "sandbox list", verb("sandbox list")},
		{withApp, "./job.sh", program("./job.sh")},
		{withApp, "sh", program("sh")},
		{plain, "", mode{}},
		{plain, "-- gateway run", program("gateway run")},
	} {
		parsed, err := config.Parse(config.Sources{Files: []config.File{{Text: []byte(c.config)}}}, func(string) string { return "" })
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c.want, chooseMode(strings.Fields(c.line), parsed), cmp.AllowUnexported(mode{})); diff != "" {
			t.Errorf("%q with %q: -want +got\n%s", c.line, c.config, diff)
		}
	}
}

func TestBootstrapStateStartsTheDefaultGatewayBesideAProgram(t *testing.T) {
	parsed, err := config.Parse(config.Sources{Files: []config.File{{Text: []byte("{data_dir: /d, gateway: {}}")}}}, func(string) string { return "" })
	if err != nil {
		t.Fatal(err)
	}
	for state, want := range map[string]bool{"running": true, "RUNNING": true, "stopped": false, "": false} {
		t.Setenv("HERMES_GATEWAY_BOOTSTRAP_STATE", state)
		if got := chooseMode([]string{"sleep", "infinity"}, parsed).bootstrap; got != want {
			t.Errorf("%q: bootstrap is %v", state, got)
		}
	}
}
