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
		FieldsExclude: []string{"service", "profile"},
		FormatPrepare: nameTheSubject,
	})
	if format != "" && format != "text" {
		log.Warn().Msgf("SUPERVISOR_LOG_FORMAT=%q is neither text nor json; using text", format)
	}
	return log
}

// nameTheSubject puts what a line is about before its message, and keeps the message to one line.
func nameTheSubject(fields map[string]any) error {
	subject := "supervisor:"
	if service, ok := fields["service"]; ok {
		subject = fmt.Sprintf("supervisor: %s:", service)
	} else if profile, ok := fields["profile"]; ok {
		subject = fmt.Sprintf("supervisor: profile %s:", profile)
	}
	fields[zerolog.MessageFieldName] = truncate.OneLine(fmt.Sprintf("%s %s", subject, fields[zerolog.MessageFieldName]))
	return nil
}
