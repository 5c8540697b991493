package search

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// glob matches a file's name. With a slash in it, it matches the end of the file's path, and * crosses folders,
// as in `find -path`.
type glob struct {
	re                 *regexp.Regexp
	hasSlash, absolute bool
}

// compileGlob returns nil, which matches everything, for an empty text.
func compileGlob(text string, ignoreCase bool) (*glob, error) {
	if text == "" {
		return nil, nil //nolint:nilnil // A nil glob is usable.
	}
	text = strings.TrimPrefix(text, "./")
	flags := "(?s)"
	if ignoreCase {
		flags = "(?si)"
	}
	// The text also matches itself, for names such as [id].tsx.
	re, err := regexp.Compile(flags + "(?:^|/)(?:" + globExpr(text) + "|" + regexp.QuoteMeta(text) + ")$")
	if err != nil {
		return nil, fmt.Errorf("%.200q is not a glob such as *.py or src/*.{ts,tsx}; put a backslash before a [ or { that is part of the name", text)
	}
	return &glob{re: re, hasSlash: strings.Contains(text, "/"), absolute: strings.HasPrefix(text, "/")}, nil
}

func (g *glob) matches(absolute, shown string) bool {
	switch {
	case g == nil:
		return true
	case g.absolute:
		return g.re.MatchString(absolute)
	case g.hasSlash:
		return g.re.MatchString(shown)
	}
	return g.re.MatchString(path.Base(absolute))
}

var globToken = regexp.MustCompile(`(?s)\*\*/|\\.|\[[!^]?\]?(?:\[:[a-z]+:\]|[^\]])*\]|.`)

// globExpr translates a glob into a regular expression.
func globExpr(text string) string {
	var expr strings.Builder
	open, closers := 0, strings.Count(text, "}")
	for _, token := range globToken.FindAllString(text, -1) {
		switch {
		case token == "**/":
			token = "(?:.*/)?"
		case token == "*":
			token = ".*"
		case token == "?":
			token = "."
		case token == "{" && open < closers:
			token, open = "(?:", open+1
		case token == "," && open > 0:
			token = "|"
		case token == "}" && open > 0:
			token, open, closers = ")", open-1, closers-1
		case len(token) > 1 && token[0] == '\\':
			token = regexp.QuoteMeta(token[1:])
		default:
			token = classOrText(token)
		}
		expr.WriteString(token)
	}
	return expr.String()
}

// classOrText takes brackets that are no character class, as in [my-id], for text.
func classOrText(token string) string {
	if class := strings.Replace(token, "[!", "[^", 1); token[0] == '[' {
		if _, err := regexp.Compile(class); err == nil {
			return class
		}
	}
	return regexp.QuoteMeta(token)
}

var quoteGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `{`, `\{`).Replace
