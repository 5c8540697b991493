package history

import (
	"fmt"
	"strings"

	"hermes-supervisor/internal/text/suggest"
)

// Level is how serious a line says it is.
type Level uint8

// The levels, in order.
const (
	NoLevel Level = iota
	Trace
	Debug
	Info
	Warning
	Error
	Critical
)

// LevelNames returns the usual name of each level, lowest first.
func LevelNames() []string { return []string{"trace", "debug", "info", "warning", "error", "critical"} }

func (l Level) String() string {
	if l == NoLevel || l > Critical {
		return ""
	}
	return LevelNames()[l-1]
}

// MarshalText gives the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// ParseLevel reads a level's name, or a common short form of it, in any case.
func ParseLevel(name string) (Level, error) {
	level := levelNamed(strings.TrimSpace(name))
	if level == NoLevel {
		return level, fmt.Errorf("unknown level %q%s (the levels are %s)",
			name, suggest.Hint(strings.ToLower(name), LevelNames()), strings.Join(LevelNames(), ", "))
	}
	return level, nil
}

func levelNamed(name string) Level {
	if len(name) < len("err") || len(name) > len("emergency") {
		return NoLevel
	}
	switch strings.ToUpper(name) {
	case "TRACE", "TRC":
		return Trace
	case "DEBUG", "DBG":
		return Debug
	case "INFO", "INF", "NOTICE", "SUCCESS":
		return Info
	case "WARNING", "WARN", "WRN":
		return Warning
	case "ERROR", "ERR", "SEVERE":
		return Error
	case "CRITICAL", "CRIT", "FATAL", "FTL", "PANIC", "PNC", "DPANIC", "ALERT", "EMERG", "EMERGENCY":
		return Critical
	}
	return NoLevel
}

// levelNumbered reads the numbers of pino and bunyan: 10 for trace to 60 for fatal.
func levelNumbered(number string) Level {
	if len(number) != 2 || number[0] < '1' || number[0] > '6' || !isDigit(number[1]) {
		return NoLevel
	}
	return Level(number[0] - '0')
}

// leadingLevel finds a level that comes before the message. It may follow a time, a logger's name and the
// like, but not ordinary words.
func leadingLevel(text string) Level {
	if strings.HasPrefix(text, "fatal error: ") {
		return Critical
	}
	if indented(text) {
		return NoLevel
	}
	words, names, timed := 0, 0, false
	for word := range strings.FieldsSeq(text) {
		if level := wordLevel(word, words == 0); level != NoLevel {
			return level
		}
		switch words++; {
		case isDigit(strings.TrimLeft(word+" ", "[")[0]):
			timed = timed || strings.Contains(word, ":")
		case !isWordByte(word[0]), strings.HasSuffix(word, ":"), strings.HasSuffix(word, "]"):
		case timed && names < 1:
			names++
		default:
			return NoLevel
		}
		if words > 8 {
			break
		}
	}
	return NoLevel
}

// wordLevel recognises WARNING, WARNING:root:text and [warning], and also warning: as a line's first word.
func wordLevel(word string, first bool) Level {
	name := strings.TrimLeft(word, "[<(|")
	bracketed := len(name) < len(word)
	end := strings.IndexAny(name, "]>)|:")
	if end >= 0 {
		name = name[:end]
	}
	level := levelNamed(name)
	if level != NoLevel && (bracketed || first && end >= 0 || name == strings.ToUpper(name)) {
		return level
	}
	return NoLevel
}
