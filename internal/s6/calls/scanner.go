package calls

import "strings"

// token is a word without its quotes, or an operator. The zero token is the end of the text.
type token struct{ word, operator string }

// expansion stands in a word for what is known only when the script runs.
const expansion = "$"

// peek reports whether the text that is still unread starts with prefix.
func (p *parser) peek(prefix string) bool { return strings.HasPrefix(p.text, prefix) }

// skipPast drops the text up to and including end, and returns what came before end.
func (p *parser) skipPast(end string) (skipped string) {
	skipped, p.text, _ = strings.Cut(p.text, end)
	return skipped
}

func (p *parser) next() token {
	for {
		p.text = strings.TrimLeft(p.text, " \t\r")
		switch {
		case p.text == "":
			return token{}
		case p.peek("\\\n"), p.execline && p.peek("\n"):
			p.skipPast("\n")
		case p.peek("#"):
			p.skipPast("\n")
			p.text = "\n" + p.text
		case p.execline:
			return p.word()
		case p.peek("(("):
			p.skipPast("))")
			return token{word: expansion}
		case p.peek("<("), p.peek(">("):
			p.text = p.text[2:]
			p.list(")")
			return token{word: expansion}
		default:
			return p.operatorOrWord()
		}
	}
}

func (p *parser) operatorOrWord() token {
	if rest := strings.TrimLeft(p.text, "0123456789"); strings.HasPrefix(rest, ">") || strings.HasPrefix(rest, "<") {
		p.text = rest // The number is a descriptor.
	}
	for _, operator := range []string{"<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", ">|", "<", ">", "&&", "||", ";;", ";&", ";", "&", "|", "(", ")", "\n"} {
		if p.peek(operator) {
			if p.text = p.text[len(operator):]; operator == "\n" {
				p.skipHereDocuments()
			}
			return token{operator: operator}
		}
	}
	return p.word()
}

func (p *parser) skipHereDocuments() {
	for _, end := range p.hereDocuments {
		for p.text != "" {
			if strings.TrimSpace(p.skipPast("\n")) == end {
				break
			}
		}
	}
	p.hereDocuments = nil
}

// word reads one word, and the commands that are substituted in it.
func (p *parser) word() token {
	ends := " \t\r\n;&|()<>"
	if p.execline {
		ends = " \t\r\n"
	}
	var word strings.Builder
	for quoted := false; p.text != "" && (quoted || strings.IndexByte(ends, p.text[0]) < 0); {
		c := p.text[0]
		p.text = p.text[1:]
		switch {
		case c == '"':
			quoted = !quoted
		case c == '\\' && p.text != "":
			word.WriteString(strings.TrimPrefix(p.text[:1], "\n"))
			p.text = p.text[1:]
		case p.execline:
			word.WriteByte(c)
		case c == '\'' && !quoted:
			word.WriteString(p.skipPast("'"))
		case p.skipExpansion(c):
			word.WriteString(expansion)
		default:
			word.WriteByte(c)
		}
	}
	if word.Len() == 0 {
		return token{word: `""`} // An empty word must not look like the end of the text.
	}
	return token{word: word.String()}
}

// skipExpansion reads the rest of an expansion, if c begins one.
func (p *parser) skipExpansion(c byte) bool {
	switch {
	case c == '`':
		p.embedded(p.skipPast("`"))
	case c != '$':
		return false
	case p.peek("(("):
		p.skipPast("))")
	case p.peek("("):
		p.text = p.text[1:]
		p.list(")")
	case p.peek("{"):
		p.skipPast("}")
	}
	return true
}
