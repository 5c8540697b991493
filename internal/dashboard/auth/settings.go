package auth

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/parse"
)

// prefix begins the name of each of the dashboard's variables.
const prefix = "HERMES_DASHBOARD_"

// Settings say where the dashboard listens and who may use it.
type Settings struct {
	Host string
	Port int
	// URL is where people reach it through a proxy, or nil. Its path has no final slash.
	URL      *url.URL
	Password string
	// OpenID is nil unless it is set up.
	OpenID   *OpenID
	Insecure bool
}

// OpenID is a client of an OpenID Connect issuer.
type OpenID struct {
	Issuer, ClientID, ClientSecret string
	// Allow lists the e-mail addresses that may sign in.
	Allow []string
}

// Load reads the HERMES_DASHBOARD_* variables. It rejects settings that would expose the dashboard to a
// network by accident.
func Load(getenv func(string) string) (Settings, error) {
	get := func(name string) string { return strings.TrimSpace(getenv(prefix + name)) }
	s := Settings{Host: strings.Trim(cmp.Or(get("HOST"), "0.0.0.0"), "[]")}
	var problems [5]error
	s.Port, problems[0] = readPort(cmp.Or(get("PORT"), "9119"))
	s.URL, problems[1] = readURL("URL", strings.TrimRight(get("URL"), "/"))
	s.Password, problems[2] = readPassword(get("PASSWORD"), get("PASSWORD_FILE"))
	s.OpenID, problems[3] = readOpenID(get)
	if s.Insecure, problems[4] = parse.Switch(cmp.Or(get("INSECURE"), "off")); problems[4] != nil {
		problems[4] = fmt.Errorf("%sINSECURE: %w", prefix, problems[4])
	}
	if err := errors.Join(problems[:]...); err != nil {
		return s, err
	}
	if s.Exposed() && !s.Insecure {
		return s, fmt.Errorf("refusing to serve the dashboard on %[2]s with no sign-in; set %[1]sPASSWORD (or %[1]sPASSWORD_FILE), "+
			"or %[1]sOAUTH_CLIENT_ID with %[1]sOAUTH_ISSUER and %[1]sOAUTH_ALLOW, or %[1]sHOST=127.0.0.1; "+
			"%[1]sINSECURE=1 opens it to all who can reach it", prefix, s.Address())
	}
	return s, nil
}

// CheckIsolated rejects settings with no sign-in. Agents share the dashboard's loopback address.
func (s Settings) CheckIsolated() error {
	if s.SignIn() {
		return nil
	}
	return fmt.Errorf("isolation is on, so the dashboard needs a sign-in even on loopback, where every agent could use it; "+
		"set %[1]sPASSWORD (or %[1]sPASSWORD_FILE), or %[1]sOAUTH_CLIENT_ID with %[1]sOAUTH_ISSUER and %[1]sOAUTH_ALLOW", prefix)
}

// Address is what to listen on.
func (s Settings) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// SignIn reports whether people must sign in.
func (s Settings) SignIn() bool { return s.Password != "" || s.OpenID != nil }

// Exposed reports whether other machines can use the dashboard without signing in.
func (s Settings) Exposed() bool { return !s.SignIn() && !loopback(s.Host) }

func loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

func readPort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%sPORT is %q; use a number from 1 to 65535", prefix, text)
	}
	return int(port), nil
}

func readURL(name, text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("%s%s is not a plain web address; write it like https://example.com", prefix, name)
	}
	// A browser omits the default port from Origin.
	usual := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), usual)
	return u, nil
}

func readPassword(password, file string) (string, error) {
	switch {
	case file == "":
		return password, nil
	case password != "":
		return "", fmt.Errorf("both %[1]sPASSWORD and %[1]sPASSWORD_FILE are set; keep one", prefix)
	}
	text, err := safefile.ReadText(file)
	if err != nil {
		return "", fmt.Errorf("%sPASSWORD_FILE must be a file that the service user can read: %w", prefix, err)
	}
	password = strings.TrimSpace(string(text))
	if password == "" || strings.ContainsAny(password, "\r\n") {
		return "", fmt.Errorf("%s (%sPASSWORD_FILE) must hold the password, on one line", file, prefix)
	}
	return password, nil
}

func readOpenID(get func(string) string) (*OpenID, error) {
	o := &OpenID{
		Issuer: get("OAUTH_ISSUER"), ClientID: get("OAUTH_CLIENT_ID"), ClientSecret: get("OAUTH_CLIENT_SECRET"),
		Allow: strings.FieldsFunc(get("OAUTH_ALLOW"), func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }),
	}
	if o.Issuer+o.ClientID+o.ClientSecret+get("OAUTH_ALLOW") == "" {
		return nil, nil
	}
	var missing []string
	if o.ClientID == "" {
		missing = append(missing, prefix+"OAUTH_CLIENT_ID (the id that the issuer gave this dashboard)")
	}
	if o.Issuer == "" {
		missing = append(missing, prefix+"OAUTH_ISSUER (such as https://accounts.google.com)")
	}
	if len(o.Allow) == 0 {
		missing = append(missing, prefix+"OAUTH_ALLOW (the e-mail addresses that may sign in)")
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("OpenID Connect is only partly set up; set %s", strings.Join(missing, " and "))
	}
	for _, address := range o.Allow {
		if user, domain, _ := strings.Cut(address, "@"); user == "" || domain == "" || strings.ContainsAny(address, `*<>"`) {
			return nil, fmt.Errorf("%sOAUTH_ALLOW holds %q; list whole e-mail addresses, with commas between them", prefix, address)
		}
	}
	_, err := readURL("OAUTH_ISSUER", o.Issuer)
	return o, err
}
