package search

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

const maxPattern = 128 << 10

// pattern matches one line at a time.
type pattern struct {
	re     *regexp.Regexp
	filter filter
	// wantsCR is set if the pattern spells out a carriage return, and so is also tried on a line's CR.
	wantsCR bool
}

var (
	spellsCR = regexp.MustCompile(`\r|\\r|\\x0[dD]|\\x\{0*[dD]\}|\\015`)
	// perlOnly matches the start of what Go's parser rejects, where Perl's syntax has a meaning for it.
	perlOnly   = regexp.MustCompile(`^(?:\(\?|\\[1-9CGHNRVXcgkopP]|\\b)`)
	possessive = regexp.MustCompile(`(?:[\]).]|\\\w)\+\+|[*?}]\+|\(\*[A-Z]+[):]`)
)

// compilePattern takes a pattern that is no regular expression as plain text. Each line of a pattern is an
// alternative, as for grep.
func compilePattern(query Query) (p pattern, plainText bool, err error) {
	lines := strings.FieldsFunc(strings.ReplaceAll(query.Pattern, "\r\n", "\n"), func(r rune) bool { return r == '\n' })
	var choices []string
	for _, line := range lines {
		expr := translate(line)
		_, err := syntax.Parse(expr, syntax.Perl)
		switch {
		case query.Literal:
			expr = regexp.QuoteMeta(line)
		case err != nil && needsPerl(line, err):
			return p, false, fmt.Errorf("the pattern is not supported (%.300s). The syntax is RE2, which has no lookahead, lookbehind, backreferences, "+
				"possessive repeats or counts over 1000. Rewrite it, set literal=true for plain text, or run grep -P as a command", err.Error())
		case err != nil:
			expr, plainText = regexp.QuoteMeta(line), true
		case len(lines) > 1:
			expr += "|" + regexp.QuoteMeta(line)
		}
		choices = append(choices, "(?:"+expr+")")
	}
	expr := strings.Join(choices, "|")
	if query.IgnoreCase {
		expr = "(?i)" + expr
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err == nil {
		p.re, err = regexp.Compile(expr)
	}
	if err != nil {
		return p, false, fmt.Errorf("the pattern is not supported (%.300s); search for a simpler one", err.Error())
	}
	p.filter, p.wantsCR = newFilter(tree), spellsCR.MatchString(query.Pattern)
	return p, plainText, nil
}

// needsPerl tells a pattern that grep -P would run from one that is no regular expression at all.
func needsPerl(text string, err error) bool {
	failure, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return false
	}
	switch failure.Code {
	case syntax.ErrInvalidRepeatSize, syntax.ErrLarge, syntax.ErrNestingDepth:
		return true
	case syntax.ErrInvalidRepeatOp, syntax.ErrMissingRepeatArgument:
		return possessive.MatchString(text)
	case syntax.ErrInvalidPerlOp, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidEscape, syntax.ErrInvalidCharRange:
		return perlOnly.MatchString(failure.Expr)
	default:
		return false
	}
}

// wordChars starts and ends with a class, so that a hyphen beside it makes no range.
const wordChars = `\pL_\pM\pN`

var (
	patternToken = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|\{,\d+\}|.`)
	classToken   = regexp.MustCompile(`(?s)\\.|\[:[a-z]+:\]`)

	// inClass and outsideClass replace what Go lacks, or limits to ASCII.
	inClass = map[string]string{
		`\w`: wordChars, `\h`: `\t\p{Zs}`, `\e`: `\x1b`,
		`[:alpha:]`: `\pL`, `[:alnum:]`: `\pL\pN`, `[:upper:]`: `\p{Lu}`, `[:lower:]`: `\p{Ll}`,
	}
	outsideClass = map[string]string{
		`\w`: `[` + wordChars + `]`, `\W`: `[^` + wordChars + `]`, `\h`: `[\t\p{Zs}]`, `\e`: `\x1b`, `\Z`: `$`, `\K`: `(?:)`,
	}
)

// translate rewrites grep's syntax as Go's.
func translate(text string) string {
	tokens := patternToken.FindAllString(text, -1)
	var expr strings.Builder
	for i, token := range tokens {
		switch replacement, known := outsideClass[token]; {
		case known:
			token = replacement
		// Go's \b knows only ASCII letters. At either end of a pattern, a neighbouring character can stand in.
		case token == `\b` && !isASCII(text) && (i == 0 || tokens[i-1] == "|" || tokens[i-1] == "("):
			token = `(?:\b|^|[^` + wordChars + `])`
		case token == `\b` && !isASCII(text) && (i == len(tokens)-1 || tokens[i+1] == "|" || tokens[i+1] == ")"):
			token = `(?:\b|$|[^` + wordChars + `])`
		case strings.HasPrefix(token, `\Q`):
			token = regexp.QuoteMeta(strings.TrimSuffix(token[2:], `\E`))
		case strings.HasPrefix(token, "{,"):
			token = "{0" + token[1:]
		case token[0] == '\\' && !isASCII(token):
			token = token[1:]
		case token[0] == '[':
			token = classToken.ReplaceAllStringFunc(token, func(part string) string {
				if replacement, known := inClass[part]; known {
					return replacement
				}
				return part
			})
		}
		expr.WriteString(token)
	}
	return expr.String()
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// find returns a line without its CR, and where the pattern matches in it, or -1.
func (p *pattern) find(line []byte) (text []byte, at int) {
	text = trimCR(line)
	matched := text
	if !p.re.Match(matched) {
		if matched = line; !p.wantsCR || !p.re.Match(matched) {
			return text, -1
		}
	}
	if len(text) <= lineWidth {
		return text, 0 // The whole line is shown, so the place does not matter.
	}
	return text, p.re.FindIndex(matched)[0]
}

func trimCR(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		return line[:n-1]
	}
	return line
}
