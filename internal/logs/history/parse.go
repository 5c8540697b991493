package history

import (
	"encoding/json"
	"math"
	"strconv"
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

// ownTracebackAfter is the silence after which a traceback is a crash, and no part of the line before it.
const ownTracebackAfter = 2 * time.Second

// parse also reports whether the line continues the one before it.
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
	case !p.stamped && found.time.IsZero() && p.level != NoLevel: // Every entry of such a file starts with its time.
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

// isCause knows the lines that name an exception or join two tracebacks, in Python, Java and Node.
func isCause(text string) bool {
	for _, prefix := range [...]string{"During handling of the above exception", "The above exception was", "Caused by:", "Stack (most recent call last)"} {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	name, _, _ := strings.Cut(text, ":")
	return (strings.HasSuffix(name, "Error") || strings.HasSuffix(name, "Exception")) && !strings.Contains(name, " ")
}

// cutStamp takes off the supervisor's timestamp, or s6-log's: local time and two spaces, or TAI64N.
func cutStamp(raw string) (at time.Time, text string) {
	if len(raw) > 25 && raw[0] == '@' && raw[25] == ' ' {
		const epoch = 1<<62 + 37 // TAI has been 37 s ahead of UTC since 2017.
		seconds, err1 := strconv.ParseInt(raw[1:17], 16, 64)
		nanos, err2 := strconv.ParseInt(raw[17:25], 16, 32)
		if err1 == nil && err2 == nil && seconds > epoch && seconds-epoch < lastSecond {
			return time.Unix(seconds-epoch, nanos).UTC(), raw[26:]
		}
	}
	at, rest := cutTime(raw)
	if at.IsZero() || rest != "" && rest[0] != ' ' {
		return time.Time{}, raw
	}
	if raw[10] == ' ' {
		rest = strings.TrimPrefix(rest, " ")
	}
	return at, strings.TrimPrefix(rest, " ")
}

// lastSecond, in the year 5138, keeps a time within what JSON can carry.
const lastSecond = 1e11

// cutTime reads a leading "2026-12-25 07:38:57" or its ISO form, with any fraction and zone.
// Without a zone it is local time.
func cutTime(text string) (at time.Time, rest string) {
	const seconds = len(time.DateTime)
	if len(text) < seconds || text[4] != '-' || text[10] != ' ' && text[10] != 'T' {
		return at, text
	}
	end := seconds
	if end+1 < len(text) && (text[end] == '.' || text[end] == ',') && isDigit(text[end+1]) {
		for end++; end < len(text) && isDigit(text[end]); {
			end++
		}
	}
	layout := "2006-01-02T15:04:05"
	switch zone := text[end:]; {
	case strings.HasPrefix(zone, "Z"):
		layout, end = time.RFC3339, end+1
	case len(zone) >= 6 && (zone[0] == '+' || zone[0] == '-') && zone[3] == ':':
		layout, end = time.RFC3339, end+6
	case len(zone) >= 5 && (zone[0] == '+' || zone[0] == '-') && isDigit(zone[4]):
		layout, end = "2006-01-02T15:04:05-0700", end+5
	}
	value := text[:end]
	if value[10] == ' ' {
		value = value[:10] + "T" + value[11:]
	}
	at, err := time.ParseInLocation(layout, value, time.Local)
	if err != nil || at.Unix() <= 0 || at.Unix() >= lastSecond {
		return time.Time{}, text
	}
	return at.UTC(), text[end:]
}

// ParseTime reads a date, or a date and a time as logs give them. Without a zone it is local time.
func ParseTime(text string) (time.Time, bool) {
	for _, missing := range [...]string{"", ":00", " 00:00:00"} {
		if at, rest := cutTime(text + missing); rest == "" {
			return at, !at.IsZero()
		}
	}
	return time.Time{}, false
}

// fields is what a line says of itself.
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

// jsonFields reads the top-level keys of an object, as far as it is whole.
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

// jsonTime reads a written time, or a number of seconds or milliseconds.
func jsonTime(value string) time.Time {
	number, err := strconv.ParseFloat(value, 64)
	if err != nil {
		at, _ := cutTime(value)
		return at
	}
	if number >= lastSecond {
		number /= 1000
	}
	if number > 0 && number < lastSecond {
		return time.UnixMicro(int64(math.Round(number * 1e6))).UTC()
	}
	return time.Time{}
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

// ColourLength returns the length of the colour sequence that text starts with, or 0.
func ColourLength(text string) int {
	if !strings.HasPrefix(text, "\x1b[") {
		return 0
	}
	rest := strings.TrimLeft(text[2:], "0123456789;:")
	if !strings.HasPrefix(rest, "m") {
		return 0
	}
	return len(text) - len(rest) + 1
}

func withoutColour(text string) string {
	var plain strings.Builder
	for {
		at := strings.IndexByte(text, '\x1b')
		if at < 0 && plain.Len() == 0 {
			return text
		}
		if at < 0 {
			return plain.String() + text
		}
		plain.WriteString(text[:at])
		text = text[at+max(1, ColourLength(text[at:])):]
	}
}
