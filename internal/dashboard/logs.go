package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"golang.org/x/time/rate"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/text/truncate"
)

// A log that grows faster than anyone could read is sampled: above this rate the stream pauses, sends a
// notice, and resumes from the newest lines.
const (
	firstLines, linesAfterSkip = 300, 50
	lineBurst, linesPerSecond  = 1000, 200
	skipPause                  = time.Second
)

const (
	lineWidth, searchLimit = 2000, 200
	batchGap               = 100 * time.Millisecond
	// keepAlive is the longest that a stream stays silent, so that proxies keep it open and a lost browser is
	// noticed.
	keepAlive = 20 * time.Second
)

var errFlood = errors.New("lines arrive faster than they can be shown")

// batch is one event of a log's stream.
type batch struct {
	Lines []logLine `json:"lines,omitempty"`
	// Notice is a message from the dashboard, not from the log.
	Notice string `json:"notice,omitempty"`
}

type logLine struct {
	Time  time.Time     `json:"time,omitzero"`
	Level history.Level `json:"level,omitzero"`
	Text  string        `json:"text"`
}

func shorten(text string, width int) string {
	if short := truncate.First(text, width); len(short) < len(text) {
		return short + "…"
	}
	return text
}

func logFilter(query url.Values) (f history.Filter, err error) {
	if search := query.Get("search"); len(search) > searchLimit {
		return f, fmt.Errorf("a search has at most %d characters", searchLimit)
	} else if search != "" {
		if f.Grep, err = regexp.Compile("(?i)" + regexp.QuoteMeta(search)); err != nil {
			return f, errors.New("a search must be text")
		}
	}
	if level := query.Get("level"); level != "" {
		f.Level, err = history.ParseLevel(level)
	}
	return f, err
}

func (s *server) streamLog(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("service")
	snapshot, _ := s.monitor.Latest()
	if _, known := snapshot.Find(name); !known && name != history.Supervisor {
		http.Error(w, "There is no such service.", http.StatusNotFound)
		return
	}
	filter, err := logFilter(r.URL.Query())
	if err != nil {
		http.Error(w, capitalize(err.Error())+".", http.StatusBadRequest)
		return
	}
	release, ok := acquire(w, s.logStreams, "live logs")
	if !ok {
		return
	}
	defer release()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	tail := &tail{batches: make(chan batch), secrets: func() redact.Secrets { return s.vault.Secrets(name) }}
	go tail.run(ctx, history.Query{Sources: []history.Source{history.Service(string(s.Volume), name)}, Filter: filter, Last: firstLines, Follow: true})

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	for next, open := (batch{}), true; open && sendEvent(w, next) == nil; {
		select {
		case next, open = <-tail.batches:
		case <-time.After(keepAlive):
			next = batch{}
		}
	}
}

func sendEvent(w http.ResponseWriter, b batch) error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	stream := http.NewResponseController(w)
	if err := stream.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "data: %s\n\n", data); err != nil {
		return err
	}
	return stream.Flush()
}

// tail reads a log's files for one browser, at that browser's pace.
type tail struct {
	batches chan batch
	secrets func() redact.Secrets
}

func (t *tail) emit(ctx context.Context, b batch, pause time.Duration) error {
	select {
	case t.batches <- b:
	case <-ctx.Done():
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (t *tail) run(ctx context.Context, query history.Query) {
	defer close(t.batches)
	allowance := rate.NewLimiter(linesPerSecond, lineBurst)
	skipped := batch{Notice: "Some lines are left out here, because they came too fast. The log files have them all."}
	query.Warn = func(error) { _ = t.emit(ctx, skipped, 0) } // The next batch notices a cancelled context.
	for ctx.Err() == nil {
		var shownUntil time.Time
		err := history.Read(ctx, query, func(lines []history.Line) error {
			// A match that lies inside a secret must cause no event, not even an empty one.
			b := t.prepare(lines, query.Grep)
			if len(b.Lines) == 0 {
				return nil
			}
			if !allowance.AllowN(time.Now(), len(b.Lines)) {
				return errFlood
			}
			shownUntil = lines[len(lines)-1].Time
			return t.emit(ctx, b, batchGap)
		})
		if !errors.Is(err, errFlood) {
			if ctx.Err() == nil {
				_ = t.emit(ctx, batch{Notice: "The log cannot be read: " + err.Error()}, keepAlive)
			}
			return
		}
		_ = t.emit(ctx, skipped, skipPause)
		if query.Last = linesAfterSkip; !shownUntil.IsZero() {
			query.Since = shownUntil.Add(time.Microsecond)
		}
	}
}

func (t *tail) prepare(lines []history.Line, search *regexp.Regexp) (b batch) {
	secrets := t.secrets()
	for _, line := range lines {
		// Search the masked text: matches inside a secret would reveal it, one letter at a time.
		if text := secrets.Text(line.Text); search == nil || search.MatchString(text) {
			b.Lines = append(b.Lines, logLine{Time: line.Time, Level: line.Level, Text: shorten(text, lineWidth)})
		}
	}
	return b
}
