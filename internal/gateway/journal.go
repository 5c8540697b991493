package gateway

import (
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
)

// NewLogger writes lines without a time, which the supervisor adds in the log file.
func NewLogger(w io.Writer) zerolog.Logger {
	w = zerolog.SyncWriter(w)
	if strings.EqualFold(strings.TrimSpace(os.Getenv("SUPERVISOR_LOG_FORMAT")), "json") {
		return zerolog.New(w).With().Timestamp().Logger()
	}
	return zerolog.New(zerolog.ConsoleWriter{
		Out: w, NoColor: true,
		PartsOrder:  []string{zerolog.LevelFieldName, zerolog.MessageFieldName},
		FieldsOrder: []string{"profile", "task", "duration", "exit_code", "job", "command"},
	})
}

// oneLine keeps text from a caller, a sandbox or the engine from posing as log lines of its own.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, strings.TrimSpace(text))
}

// warnings logs what net/http has to say.
type warnings struct{ log zerolog.Logger }

func (w warnings) Write(p []byte) (int, error) {
	w.log.Warn().Msg(oneLine(string(p)))
	return len(p), nil
}

// journal logs and counts commands and sandbox events.
type journal struct {
	log   zerolog.Logger
	after func(error)

	mu    sync.Mutex
	stats httpapi.Stats
}

func newJournal(log zerolog.Logger, afterCommand func(error)) *journal {
	j := &journal{log: log, after: afterCommand}
	for _, seconds := range []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600} {
		j.stats.Latency.Buckets = append(j.stats.Latency.Buckets, httpapi.Bucket{UpTo: seconds})
	}
	return j
}

func (j *journal) command(c sandbox.CommandRecord) {
	j.observe(c.Duration)
	if c.Job == "" {
		failed := c.Err != nil && c.ExitCode != sandbox.ExitInterrupted
		line := j.log.Info()
		if failed {
			line = j.log.Warn().Err(c.Err)
		}
		line.Str("task", c.Task).Stringer("duration", c.Duration.Round(time.Millisecond)).Int("exit_code", c.ExitCode).Str("command", c.Command).Msg("command")
		j.count(c.ExitCode, failed, c.Err != nil)
	}
	j.after(c.Err)
}

// job logs a job's start or its end. The end counts as a command's does.
func (j *journal) job(job sandbox.Job) {
	if job.State == sandbox.JobRunning {
		j.log.Info().Str("task", job.Task).Str("job", job.ID).Str("command", job.Command).Msg("job started")
		j.mu.Lock()
		defer j.mu.Unlock()
		j.stats.JobsStarted++
		return
	}
	line := j.log.Info()
	if job.State == sandbox.JobLost {
		line = j.log.Warn()
	}
	line.Str("task", job.Task).Stringer("duration", job.EndedAt.Sub(job.StartedAt).Round(time.Millisecond)).Int("exit_code", *job.ExitCode).
		Str("job", job.ID).Str("command", job.Command).Str("state", string(job.State)).Msg("job ended")
	j.count(*job.ExitCode, job.State == sandbox.JobLost, job.State == sandbox.JobKilled)
}

func (j *journal) count(exitCode int, failed, interrupted bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch counts := &j.stats.Commands; {
	case failed:
		counts.Failed++
	case interrupted:
		counts.Interrupted++
	case exitCode == sandbox.ExitTimeout:
		counts.TimedOut++
	case exitCode != 0:
		counts.NonZero++
	default:
		counts.OK++
	}
}

// observe records how long a caller waited, which for a job is until it has started.
func (j *journal) observe(waited time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	latency, seconds := &j.stats.Latency, waited.Seconds()
	latency.Count++
	latency.Sum += seconds
	for i := range latency.Buckets {
		if seconds <= latency.Buckets[i].UpTo {
			latency.Buckets[i].Count++
		}
	}
}

func (j *journal) refusal() {
	j.log.Warn().Int("limit", maxCommands).Msg("refused a command: too many are running already")
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stats.Commands.Refused++
}

func (j *journal) event(e sandbox.Event) {
	line := j.log.Info()
	if e.Kind == sandbox.EventWarning || e.Kind == sandbox.EventRecovered {
		line = j.log.Warn()
	}
	if e.Task != "" {
		line = line.Str("task", e.Task)
	}
	if e.ContainerID != "" {
		line = line.Str("container", e.ContainerID[:min(len(e.ContainerID), 12)])
	}
	line.Str("event", string(e.Kind)).Msg(oneLine(e.Message))

	j.mu.Lock()
	defer j.mu.Unlock()
	switch counts := &j.stats.Sandboxes; e.Kind {
	case sandbox.EventCreated:
		counts.Created++
	case sandbox.EventRecovered:
		counts.Recovered++
	case sandbox.EventReplaced:
		counts.Replaced++
	case sandbox.EventReaped:
		counts.Reaped++
	default:
	}
}

func (j *journal) counts() httpapi.Stats {
	j.mu.Lock()
	defer j.mu.Unlock()
	stats := j.stats
	stats.Latency.Buckets = slices.Clone(stats.Latency.Buckets)
	stats.Goroutines = runtime.NumGoroutine()
	return stats
}
