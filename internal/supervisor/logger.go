package supervisor

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/text/truncate"
)

// newLogger returns the supervisor's own logger. The text form has no time: the log file and
// `docker logs -t` each add one.
func newLogger(out io.Writer, format string) zerolog.Logger {
	format = strings.ToLower(strings.TrimSpace(format))
	if format == "json" {
		zerolog.TimeFieldFormat = time.RFC3339Nano
		zerolog.TimestampFunc = func() time.Time { return time.Now().UTC() }
		return zerolog.New(out).With().Timestamp().Logger()
	}
	log := zerolog.New(zerolog.ConsoleWriter{
		Out: out, NoColor: true,
		PartsOrder:    []string{zerolog.LevelFieldName, zerolog.MessageFieldName},
		FieldsExclude: []string{"service", "profile", zerolog.ErrorFieldName},
		FormatPrepare: formatMessage,
	})
	if format != "" && format != "text" {
		log.Warn().Str("value", format).Msg("SUPERVISOR_LOG_FORMAT is neither text nor json; using text")
	}
	return log
}

// formatMessage puts what a line is about before its message and the error after it, all on one line.
func formatMessage(fields map[string]any) error {
	subject := "supervisor:"
	if service, ok := fields["service"]; ok {
		subject = fmt.Sprintf("supervisor: %s:", service)
	} else if profile, ok := fields["profile"]; ok {
		subject = fmt.Sprintf("supervisor: profile %s:", profile)
	}
	message := fmt.Sprintf("%s %s", subject, fields[zerolog.MessageFieldName])
	if cause, ok := fields[zerolog.ErrorFieldName]; ok {
		message = fmt.Sprintf("%s: %s", message, cause)
	}
	fields[zerolog.MessageFieldName] = truncate.OneLine(message)
	return nil
}
