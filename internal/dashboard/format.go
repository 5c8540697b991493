package dashboard

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/docker/go-units"
)

// span formats the time since t, in at most two units.
func span(t time.Time) string {
	switch s := int(max(0, time.Since(t).Seconds())); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm", s/60)
	case s < 86400:
		return fmt.Sprintf("%dh %dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd %dh", s/86400, s%86400/3600)
	}
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func size(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }

func memory(bytes int64) string { return units.BytesSize(float64(bytes)) }

// percent is of one core.
func percent(cores float64) string { return fmt.Sprintf("%.0f%%", 100*cores) }

func capitalize(text string) string {
	first, width := utf8.DecodeRuneInString(text)
	return strings.Repeat(string(unicode.ToUpper(first)), min(width, 1)) + text[width:]
}
