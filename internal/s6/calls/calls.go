// Package calls finds the commands in a shell or execline script, so that a call can be told from a mention.
// It expands nothing and accepts any text: where it is in doubt, it finds less.
package calls

import (
	"slices"
	"strings"
)

// maxDepth bounds the nesting that is read.
const maxDepth = 100

// Command is one simple command.
type Command struct {
	// Words are without their quotes, and Files are the targets of its redirections.
	Words, Files []string
	// Tolerated is set when the script goes on by design if the command fails.
	Tolerated bool
	// Conditional is set when it runs only on some condition.
	Conditional bool
	// Function names the function that has it, or is "".
	Function string
}

// Shell returns the commands of a shell script.
func Shell(text string) []Command {
	p := parser{text: text}
	p.list()
	return p.commands
}

// Execline returns the commands of an execline script.
func Execline(text string) []Command {
	p := parser{text: text, execline: true}
	commands := []Command{{}}
	for t := p.next(); t.word != ""; t = p.next() {
		if last := &commands[len(commands)-1]; t.word == "{" || t.word == "}" {
			commands = append(commands, Command{})
		} else {
			last.Words = append(last.Words, t.word)
		}
	}
	return commands
}

type parser struct {
	// text is what is still unread.
	text     string
	execline bool
	depth    int
	// hereDocuments are the end markers of those that begin on the next line.
	hereDocuments []string
	commands      []Command
}

// embedded reads a script that is a word of this one.
func (p *parser) embedded(text string) {
	inner := parser{text: text, depth: p.depth}
	inner.list()
	p.commands = append(p.commands, inner.commands...)
}

// mark changes the commands that have been read since there were this many.
func (p *parser) mark(since int, change func(*Command)) {
	for i := since; i < len(p.commands); i++ {
		change(&p.commands[i])
	}
}

func tolerate(c *Command)        { c.Tolerated = true }
func makeConditional(c *Command) { c.Conditional = true }

// list reads commands up to one of the operators or keywords in ends, and returns that one.
func (p *parser) list(ends ...string) string {
	if p.depth++; p.depth > maxDepth {
		p.text = ""
	}
	defer func() { p.depth-- }()
	// The current chain of && and || begins at first. Its commands before untolerated are marked already.
	first, joiner := len(p.commands), ""
	for untolerated := first; ; {
		start := len(p.commands)
		end := p.command(ends)
		if joiner != "" && joiner != "|" {
			p.mark(start, makeConditional)
		}
		if joiner == "||" && !slices.ContainsFunc(p.commands[start:], isFailure) {
			for ; untolerated < first; untolerated++ {
				tolerate(&p.commands[untolerated])
			}
		}
		switch {
		case end == "" || slices.Contains(ends, end):
			return end
		case end == "&&" || end == "||" || end == "|":
			first, joiner = len(p.commands), end
		case end != "\n" || len(p.commands) > start:
			untolerated, joiner = len(p.commands), ""
		}
	}
}

// isFailure reports whether a command ends the script with an error.
func isFailure(c Command) bool {
	return len(c.Words) > 0 && c.Words[0] == "exit" && !slices.Contains(c.Words, "0")
}

// command reads one command, simple or compound, and returns the operator or keyword that ends it.
func (p *parser) command(ends []string) string {
	var c Command
	defer func() { p.add(c) }()
	for {
		switch t := p.next(); {
		case t.word != "" && len(c.Words) > 0:
			c.Words = append(c.Words, t.word)
		case slices.Contains(ends, t.word):
			return t.word
		case t.word == "[[":
			for ; t != (token{}) && t.word != "]]"; t = p.next() {
				c.Words = append(c.Words, t.word)
			}
		case t.word != "":
			if !p.compound(t.word) {
				c.Words = []string{t.word}
			}
		case t.operator == "<<" || t.operator == "<<-":
			p.hereDocuments = append(p.hereDocuments, p.next().word)
		case strings.ContainsAny(t.operator, "<>"):
			c.Files = append(c.Files, p.next().word)
		case t.operator != "(":
			return t.operator
		case len(c.Words) == 0:
			p.list(")")
		case strings.HasSuffix(c.Words[len(c.Words)-1], "="): // The words of an array follow.
			p.skipTo(")")
		default:
			p.function(c.Words[0])
			c.Words = nil
		}
	}
}

// add records a command, and reads the script that it gives to a shell.
func (p *parser) add(c Command) {
	if len(c.Words)+len(c.Files) > 0 {
		p.commands = append(p.commands, c)
	}
	for _, call := range c.Calls() {
		switch {
		case len(call) > 1 && (call[0] == "eval" || call[0] == "trap"):
			p.embedded(call[1])
		case len(call) > 2 && isShell(call[0]) && strings.HasPrefix(call[1], "-") && strings.HasSuffix(call[1], "c"):
			p.embedded(call[2])
		}
	}
}

// compound reads what a keyword begins. It is false for any other word.
func (p *parser) compound(keyword string) bool {
	start := len(p.commands)
	switch keyword {
	case "!", "else":
	case "{":
		p.list("}")
	case "do":
		p.list("done")
	case "function":
		p.function(p.next().word)
	case "while", "until":
		p.list("do")
		p.mark(start, tolerate)
		p.list("done")
		p.mark(start, makeConditional)
	case "if":
		for end := "elif"; end == "elif"; end = p.list("elif", "fi") {
			condition := len(p.commands)
			p.list("then")
			p.mark(condition, tolerate)
		}
		p.mark(start, makeConditional)
	case "case":
		for more := p.skipTo(")"); more; {
			more = p.list(";;", ";&", "esac") != "esac" && p.skipTo(")")
		}
		p.mark(start, makeConditional)
	default:
		return false
	}
	return true
}

// skipTo drops tokens up to an operator. It is false if the text or a case statement ends first.
func (p *parser) skipTo(operator string) bool {
	for t := p.next(); t != (token{}) && t.word != "esac"; t = p.next() {
		if t.operator == operator {
			return true
		}
	}
	return false
}

// function reads a function's body, which follows its name and brackets.
func (p *parser) function(name string) {
	start := len(p.commands)
	p.text = strings.TrimLeft(strings.TrimPrefix(strings.TrimLeft(p.text, " \t"), "("), " \t")
	p.text = strings.TrimLeft(strings.TrimPrefix(p.text, ")"), " \t\r\n")
	if p.next().operator == "(" {
		p.list(")")
	} else {
		p.list("}")
	}
	p.mark(start, func(c *Command) { c.Function = name })
}
