package history

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/text/parse"
)

// cutStamp removes the supervisor's timestamp, or one of s6-log's: local time and two spaces, or TAI64N.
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

// ParseMoment reads a time as ParseTime does, or a duration before now. No text is the zero time.
func ParseMoment(typed string, now time.Time) (time.Time, error) {
	text := strings.TrimSpace(typed)
	if at, ok := ParseTime(text); ok || text == "" {
		return at, nil
	}
	ago, err := parse.Duration(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("%.80q is neither a duration such as 10m or 2d nor a time such as 2026-12-25T07:30:00Z", typed)
	}
	return now.Add(-ago), nil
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
