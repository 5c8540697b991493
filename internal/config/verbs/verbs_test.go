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
	} {
		if got := ForApp(strings.Fields(line), false); got != want {
			t.Errorf("%q goes to the app: %t, want %t", line, got, want)
		}
	}
	if !ForApp([]string{"-p", "x", "gateway", "run"}, true) {
		t.Error("a supervised gateway run does not reach the app")
	}
}
