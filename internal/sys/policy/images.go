package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// ParseImage checks a pattern of image names.
func ParseImage(pattern string) (string, error) {
	if !regexp.MustCompile(`^[a-zA-Z0-9*][a-zA-Z0-9*_./:@-]*$`).MatchString(pattern) || strings.Contains(pattern, "//") {
		return "", fmt.Errorf("%q is not an image's name, in which * may stand for a part, as in python:*", pattern)
	}
	return pattern, nil
}

// AllowsImage reports whether a name matches one of the patterns.
func (p *Policy) AllowsImage(name string) bool {
	return p.Images == nil || slices.ContainsFunc(p.Images, func(pattern string) bool { return matchImage(pattern, name) })
}

// matchImage compares the registry apart from the rest. Otherwise python:* would match python:5000/x,
// which is on the registry python:5000.
func matchImage(pattern, name string) bool {
	wantRegistry, wantRest := splitImage(pattern)
	registry, rest := splitImage(name)
	return pattern == "*" || matchStars(wantRegistry, registry) && matchStars(wantRest, rest)
}

// splitImage completes a name as the engine does.
func splitImage(name string) (registry, rest string) {
	registry, rest, found := strings.Cut(name, "/")
	if !found || !strings.ContainsAny(registry, ".:") && registry != "localhost" && registry == strings.ToLower(registry) {
		registry, rest = "docker.io", name
	}
	if registry == "index.docker.io" {
		registry = "docker.io"
	}
	if registry == "docker.io" && !strings.Contains(rest, "/") {
		rest = "library/" + rest
	}
	if !strings.ContainsAny(rest, ":@") && !strings.HasSuffix(rest, "*") {
		rest += ":latest"
	}
	return registry, rest
}

// matchStars lets no star stand for a digest: the engine ignores a tag that has one.
func matchStars(pattern, text string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^@]*`)
	if strings.HasSuffix(pattern, ":*") || strings.HasSuffix(pattern, "/*") {
		expression += `(@.*)?` // Any version will do.
	}
	matches, _ := regexp.MatchString("^"+expression+"$", text) // It is quoted.
	return matches
}
