package gateway

import (
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/testutil/check"
)

func load(t *testing.T, profile, file string, env map[string]string) (TCPSettings, error) {
	p := profiles.Profile{Name: profile, Home: t.TempDir()}
	check.Must(t, os.WriteFile(p.EnvFile(), []byte(file), 0o600))
	return GatewayVariables.Load(p, func(name string) string { return env[name] })
}

const enabled = "API_SERVER_ENABLED=true\nAPI_SERVER_KEY=12345678\n"

func TestTCPSettings(t *testing.T) {
	for file, address := range map[string]string{
		"":                                 "",
		"API_SERVER_PORT=nonsense":         "",
		enabled:                            "127.0.0.1:8642",
		enabled + "API_SERVER_HOST=[::1]":  "[::1]:8642",
		enabled + "API_SERVER_HOST=::":     "[::]:8642",
		enabled + "API_SERVER_ENABLED=off": "",
		"\uFEFFexport API_SERVER_ENABLED = \"Yes\"\r\nAPI_SERVER_KEY=' 12345678 '\r\nAPI_SERVER_PORT=09000 # ours\r\n": "127.0.0.1:9000",
	} {
		want := TCPSettings{}
		if address != "" {
			want = TCPSettings{Address: address, Key: "12345678"}
		}
		got, err := load(t, "coder", file, nil)
		check.Must(t, err)
		check.Equal(t, got, want)
	}
}

func TestAWrongSettingIsNamedAndTheKeyIsNot(t *testing.T) {
	for file, words := range map[string]string{
		"API_SERVER_ENABLED=maybe":                      "API_SERVER_ENABLED in /",
		"API_SERVER_ENABLED=1":                          "hermes -p coder secret set API_SERVER_KEY",
		enabled + "API_SERVER_KEY=s3cr3t7":              "shorter than 8",
		enabled + `API_SERVER_KEY="s3cr3t\nmore"`:       "line break",
		enabled + `API_SERVER_KEY="s3cr3t`:              "line 3",
		enabled + "API_SERVER_PORT=65536":               "API_SERVER_PORT",
		enabled + "API_SERVER_PORT=8643TOKEN=s3cr3t":    "a line of its own",
		enabled + "API_SERVER_HOST=0.0.0.0TOKEN=s3cr3t": "API_SERVER_HOST",
		"API_SERVER_ENABLED=trueTOKEN=s3cr3t":           "API_SERVER_ENABLED",
		enabled + "API_SERVER_PORT=0":                   "API_SERVER_PORT",
		enabled + "API_SERVER_HOST=localhost:80":        "without a port",
		enabled + "API_SERVER_HOST=http://a":            "API_SERVER_HOST",
	} {
		_, err := load(t, "coder", file, nil)
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q: got %v, want an error with %q and without the key", file, err, words)
		}
	}
}

func TestTheEnvironmentWinsForTheDefaultProfileOnly(t *testing.T) {
	for profile, want := range map[string]string{"default": "127.0.0.1:1", "coder": "127.0.0.1:2"} {
		got, err := load(t, profile, enabled+"API_SERVER_PORT=2", map[string]string{"API_SERVER_PORT": "1"})
		check.Must(t, err)
		check.Equal(t, got.Address, want)
	}
}
