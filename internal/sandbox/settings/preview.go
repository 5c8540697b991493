package settings

import (
	"strconv"
	"strings"
)

// previewDomain is a domain whose subdomains lead to the sandbox server. It may have a scheme and a port.
type previewDomain struct{ to *string }

func (f previewDomain) get() any { return *f.to }
func (f previewDomain) wants() string {
	return "a domain such as preview.example.com, localhost:18642 or https://preview.example.com, with no path"
}

func (f previewDomain) set(in input) bool {
	text, ok := in.scalar()
	scheme, host, found := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	if !found {
		scheme, host = "", scheme
	}
	// The domain is often pasted from a wildcard record or an address bar.
	name, port, hasPort := strings.Cut(strings.TrimSuffix(host, "/"), ":")
	name = strings.Trim(strings.TrimPrefix(name, "*."), ".")
	*f.to = name
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		*f.to, ok = name+":"+port, ok && err == nil && number > 0
	}
	if found {
		*f.to, ok = scheme+"://"+*f.to, ok && (scheme == "http" || scheme == "https")
	}
	return ok && isDomain(name)
}

// isDomain is false for an address, which has no subdomains.
func isDomain(name string) bool {
	const maxLength, maxLabel = 220, 63 // A token and a dot must fit before it.
	const digits = "0123456789"
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz-"+digits) != "" {
			return false
		}
	}
	return len(name) <= maxLength && strings.Trim(labels[len(labels)-1], digits) != ""
}

// PreviewURL is the link with this token. It has the server's own port, unless terminal.preview_domain
// has a port or a scheme, and so describes a proxy or a published port in front.
func (s Settings) PreviewURL(token, ownPort string) string {
	if scheme, host, found := strings.Cut(s.PreviewDomain, "://"); found {
		return scheme + "://" + token + "." + host + "/"
	}
	host := s.PreviewDomain
	if !strings.Contains(host, ":") {
		host += ":" + ownPort
	}
	return "http://" + token + "." + host + "/"
}
