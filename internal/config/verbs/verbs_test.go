package verbs

import (
	"strings"
	"testing"
)

func TestForApp(t *testing.T) {
	for line, want := range map[string]bool{
		"": true, "chat -q hi": true, "status": true, "profile list": true, "gateway setup": true, "-p sandbox chat": true,
		"gateway start": false, "-p x gateway stop": false, "gateway --profile=x status": false, "-px gateway restart": false,
		"service list": false, "sandbox exec -- -p": false, "events": false, "health": false, "gateway run": false,
		"-p x gateway": false, "gateway --accept-hooks": false, "gateway --help": true,
	} {
		if got := ForApp(strings.Fields(line), false); got != want {
			t.Errorf("%q goes to the app: %t, want %t", line, got, want)
		}
	}
	if !ForApp([]string{"-p", "x", "gateway", "run"}, true) {
		t.Error("a supervised gateway run does not reach the app")
	}
}

func TestGatewayWithNoVerbMeansRun(t *testing.T) {
	for line, want := range map[string]string{
		"gateway": "gateway run", "-p gateway gateway -v": "-p gateway gateway run -v", "gateway -p x": "gateway run -p x",
		"gateway stop": "gateway stop", "gateway -h": "gateway -h", "-p gateway": "-p gateway", "": "",
	} {
		if got := strings.Join(WithGatewayVerb(strings.Fields(line)), " "); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}

func TestAdviceSaysHermesctlOnlyWhereItMust(t *testing.T) {
	for _, want := range []string{
		"create it with: hermesctl profile create x",
		"see `hermesctl -p x logs -f`, or 'hermes service list'",
		"  hermesctl status\n  hermes -p x gateway start\nSee 'hermesctl --help' or 'hermesctl gateway --help'.",
		"docker exec -i hermes hermesctl -p x secret set KEY",
		"the user hermes cannot read /opt/hermes logs; try hermes chat",
	} {
		if got := Advise(strings.ReplaceAll(want, "hermesctl", "hermes")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
