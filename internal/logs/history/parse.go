package history

import (
	"encoding/json"
	"strings"
	"time"

	"hermes-supervisor/internal/text/bom"
)

// parser finds the time and level of each line of one log, in order.
type parser struct {
	stamped bool
	time    time.Time
	level   Level
	trace   trace
}

// trace is the kind of traceback that the last line was in.
type trace uint8

const (
	noTrace trace = iota
	pythonTrace
	goTrace
)

// ownTracebackAfter is the delay after which a traceback counts as a crash of its own, not as part of the
// line before it.
const ownTracebackAfter = 2 * time.Second

// parse returns the line with its time and level, and whether it continues the line before it.
func (p *parser) parse(raw string) (line Line, continues bool) {
	var at time.Time
	text := raw
	if p.stamped {
		at, text = cutStamp(raw)
	}
	plain := withoutColour(bom.Trim(strings.TrimSuffix(text, "\r")))
	found := readFields(plain, !p.stamped)
	if !p.stamped {
		at = found.time
	}
	late := at.Sub(p.time) > ownTracebackAfter
	if !at.IsZero() {
		p.time = at
	}
	continues = p.classify(plain, found, late)
	return Line{Time: p.time, Level: p.level, Text: text, Raw: raw}, continues
}

func (p *parser) classify(text string, found fields, late bool) (continues bool) {
	was := p.trace
	p.trace = noTrace
	switch {
	case found.level != NoLevel && (was == noTrace || !indented(text)):
		p.level = found.level
		if strings.HasPrefix(text, "panic: ") || strings.HasPrefix(text, "fatal error: ") {
			p.trace = goTrace
		}
		return false
	case strings.HasPrefix(strings.TrimLeft(text, " +"), "Traceback (most recent call last)"):
		p.trace = pythonTrace
		if p.level == NoLevel || late {
			p.level = Error
			return false
		}
	case strings.HasPrefix(text, "goroutine ") && strings.HasSuffix(text, "]:"):
		p.trace = goTrace
	case indented(text), was == goTrace && isGoFrame(text):
		p.trace = was
	case was == pythonTrace, isCause(text): // A traceback's last line is the exception.
	case !p.stamped && found.time.IsZero() && p.level != NoLevel: // In such a file every new entry starts with a time.
	default:
		p.level = NoLevel
		return false
	}
	return true
}

func indented(text string) bool { return text == "" || text[0] == ' ' || text[0] == '\t' }

func isGoFrame(text string) bool {
	return strings.HasSuffix(text, ")") || strings.HasPrefix(text, "created by ") || strings.HasPrefix(text, "[signal ")
}

// isCause recognises the lines that name an exception or join two tracebacks, in Python, Java and Node.
func isCause(text string) bool {
	for _, prefix := range [...]string{"During handling of the above exception", "The above exception was", "Caused by:", "Stack (most recent call last)"} {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	name, _, _ := strings.Cut(text, ":")
	return (strings.HasSuffix(name, "Error") || strings.HasSuffix(name, "Exception")) && !strings.Contains(name, " ")
}

// fields holds the time and level found in a line's own text.
type fields struct {
	time  time.Time
	level Level
}

func readFields(text string, wantTime bool) (f fields) {
	if strings.HasPrefix(text, "{") {
		return jsonFields(text)
	}
	if f.level = leadingLevel(text); f.level == NoLevel {
		f.level = levelNamed(logfmtValue(text, "level", "lvl", "severity"))
	}
	if wantTime {
		if f.time, _ = cutTime(strings.TrimPrefix(text, "[")); f.time.IsZero() {
			f.time, _ = cutTime(logfmtValue(text, "time", "ts", "timestamp"))
		}
	}
	return f
}

// jsonFields reads the time and level from the top-level keys of a JSON object, which may be truncated.
func jsonFields(text string) (f fields) {
	decoder := json.NewDecoder(strings.NewReader(text))
	_, err := decoder.Token()
	for err == nil && decoder.More() && (f.level == NoLevel || f.time.IsZero()) {
		var token json.Token
		var raw json.RawMessage
		if token, err = decoder.Token(); err == nil {
			err = decoder.Decode(&raw)
		}
		key, _ := token.(string)
		value := strings.Trim(string(raw), `"`)
		switch strings.ToLower(key) {
		case "level", "levelname", "severity", "lvl", "log.level", "@level":
			if f.level == NoLevel {
				f.level = max(levelNamed(value), levelNumbered(value))
			}
		case "time", "ts", "timestamp", "@timestamp", "asctime":
			f.time = jsonTime(value)
		}
	}
	return f
}

// logfmtValue returns the value of the first of the keys that is found outside quotes.
func logfmtValue(text string, keys ...string) string {
	for {
		before, after, found := strings.Cut(text, "=")
		if !found {
			return ""
		}
		value, rest, _ := strings.Cut(after, " ")
		if strings.HasPrefix(after, `"`) {
			end := 1
			for ; end < len(after) && after[end] != '"'; end++ {
				if after[end] == '\\' {
					end++
				}
			}
			value, rest = after[1:min(end, len(after))], after[min(end+1, len(after)):]
		}
		name := before[strings.LastIndexByte(before, ' ')+1:]
		for _, key := range keys {
			if strings.EqualFold(name, key) {
				return value
			}
		}
		text = rest
	}
}
