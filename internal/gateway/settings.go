package gateway

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/dotenv"
	"hermes-supervisor/internal/text/parse"
)

const (
	defaultHost  = "127.0.0.1"
	minKeyLength = 8
)

// Variables is one family of variables that set up a TCP listener.
type Variables struct {
	prefix, defaultPort string
	// command is ours in advice. Beside an agent, `hermes` may be the agent's.
	command string
}

// The built-in gateway has the agent's names. Beside the agent's gateway those are the agent's own.
var (
	GatewayVariables = Variables{"API_SERVER_", "8642", "hermes"}
	SandboxVariables = Variables{"SANDBOX_API_", "8641", "hermesctl"}
)

// Host names the variable that holds the address to listen on.
func (v Variables) Host() string { return v.prefix + "HOST" }

// Port names the variable that holds the port.
func (v Variables) Port() string { return v.prefix + "PORT" }

// Key names the variable that holds the bearer key.
func (v Variables) Key() string { return v.prefix + "KEY" }

// TCPSettings is what the variables ask for. Without an address there is no TCP listener.
type TCPSettings struct {
	Address string
	Key     string
}

// Load reads a profile's variables. The environment wins over its .env, but counts only for
// the default profile, so that two gateways do not take one port from the container's variables.
func (v Variables) Load(p profiles.Profile, getenv func(string) string) (TCPSettings, error) {
	lines, err := settings.ReadEnv(p.EnvFile())
	if err != nil {
		return TCPSettings{}, err
	}
	file := map[string]string{}
	for _, line := range lines {
		file[line.Name] = line.Value
	}
	return v.parse(p, func(name string) setting {
		if value := strings.TrimSpace(getenv(name)); value != "" && p.Name == profiles.Default {
			return setting{name, value, "the environment"}
		}
		return setting{name, strings.TrimSpace(file[name]), p.EnvFile()}
	})
}

type setting struct{ name, value, source string }

// wrong never quotes the value: a line that is joined to it may hold a secret.
func (s setting) wrong(problem string) error {
	if dotenv.Glued(s.value) {
		problem += "; " + dotenv.GluedProblem
	}
	return fmt.Errorf("%s in %s: %s", s.name, s.source, problem)
}

func (v Variables) parse(p profiles.Profile, get func(name string) setting) (TCPSettings, error) {
	enabled := get(v.prefix + "ENABLED")
	on, err := parse.Switch(cmp.Or(enabled.value, "false"))
	if err != nil {
		return TCPSettings{}, enabled.wrong("the value is not a switch; use true or false")
	}
	if !on {
		return TCPSettings{}, nil
	}

	host, port, key := get(v.Host()), get(v.Port()), get(v.Key())
	name := strings.ToLower(strings.Trim(cmp.Or(host.value, defaultHost), "[]"))
	number, err := strconv.ParseUint(cmp.Or(port.value, v.defaultPort), 10, 16)
	newKey := fmt.Sprintf("set one with: openssl rand -hex 32 | %s -p %s secret set %s", v.command, p.Name, key.name)
	switch {
	case name == "" || strings.ContainsFunc(name, notInHost) || strings.Count(name, ":") == 1:
		return TCPSettings{}, host.wrong("the value is not a host; use one such as 127.0.0.1 or 0.0.0.0, without a port")
	case err != nil || number == 0:
		return TCPSettings{}, port.wrong("the value is not a port; use a number from 1 to 65535")
	case key.value == "":
		return TCPSettings{}, fmt.Errorf("%s is on, and there is no %s (%d characters or more); %s", enabled.name, key.name, minKeyLength, newKey)
	case utf8.RuneCountInString(key.value) < minKeyLength:
		if key.source != p.EnvFile() {
			newKey = "use a longer one, such as the output of: openssl rand -hex 32"
		}
		return TCPSettings{}, key.wrong(fmt.Sprintf("the key is shorter than %d characters; %s", minKeyLength, newKey))
	case strings.ContainsFunc(key.value, unicode.IsControl):
		return TCPSettings{}, key.wrong("the key holds a line break or another control character, which no HTTP header can carry")
	}
	return TCPSettings{Address: net.JoinHostPort(name, strconv.FormatUint(number, 10)), Key: key.value}, nil
}

func notInHost(c rune) bool {
	return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune(".-_:%", c)
}
