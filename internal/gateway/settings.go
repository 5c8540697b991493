package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/text/dotenv"
	"hermes-supervisor/internal/text/parse"
)

const (
	defaultHost  = "127.0.0.1"
	defaultPort  = "8642"
	minKeyLength = 8
)

// TCPSettings is what API_SERVER_* asks for. Without an address there is no TCP listener.
type TCPSettings struct {
	Address string
	Key     string
}

// LoadTCP reads a profile's API_SERVER_*. The environment wins over its .env, but counts only for
// the default profile, so that two gateways do not take one port from the container's variables.
func LoadTCP(p profiles.Profile, getenv func(string) string) (TCPSettings, error) {
	file, err := dotenv.Load(p.EnvFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return TCPSettings{}, err
	}
	return parseTCP(p, func(name string) setting {
		if value := strings.TrimSpace(getenv(name)); value != "" && p.Name == profiles.Default {
			return setting{name, value, "the environment"}
		}
		return setting{name, strings.TrimSpace(file[name]), p.EnvFile()}
	})
}

type setting struct{ name, value, source string }

func (s setting) wrong(problem string) error {
	return fmt.Errorf("%s in %s: %s", s.name, s.source, problem)
}

func parseTCP(p profiles.Profile, get func(name string) setting) (TCPSettings, error) {
	enabled := get("API_SERVER_ENABLED")
	on, err := parse.Switch(cmp.Or(enabled.value, "false"))
	if err != nil {
		return TCPSettings{}, enabled.wrong(err.Error())
	}
	if !on {
		return TCPSettings{}, nil
	}

	host, port, key := get("API_SERVER_HOST"), get("API_SERVER_PORT"), get("API_SERVER_KEY")
	name := strings.ToLower(strings.Trim(cmp.Or(host.value, defaultHost), "[]"))
	number, err := strconv.ParseUint(cmp.Or(port.value, defaultPort), 10, 16)
	newKey := fmt.Sprintf("set one with: openssl rand -hex 32 | hermes -p %s secret set API_SERVER_KEY", p.Name)
	switch {
	case name == "" || strings.ContainsAny(name, "/ ") || strings.Count(name, ":") == 1:
		return TCPSettings{}, host.wrong(fmt.Sprintf("%q is not a host; use one such as 127.0.0.1 or 0.0.0.0, without a port", host.value))
	case err != nil || number == 0:
		return TCPSettings{}, port.wrong(fmt.Sprintf("%q is not a port; use a number from 1 to 65535", port.value))
	case key.value == "":
		return TCPSettings{}, fmt.Errorf("API_SERVER_ENABLED is on, and there is no API_SERVER_KEY (%d characters or more); %s", minKeyLength, newKey)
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
