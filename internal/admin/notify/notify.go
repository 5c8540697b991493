// Package notify tells the receivers under `notify:` when a problem begins and when it ends.
package notify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	tries = 5
	// After burst messages in a row, a receiver gets one summary for each Pace.Refill.
	burst = 10
)

// Pace holds the waits.
type Pace struct {
	// Poll is how often the problems are read. Changes that keep coming are gathered for up to Gather.
	Poll, Gather time.Duration
	// Try bounds one try. Retry is the wait before the second, and each later one is four times the last.
	Try, Retry time.Duration
	Refill     time.Duration
	// Settle is how long after a boot a problem from before it has to show again, before it counts as ended.
	Settle time.Duration
}

// UsualPace returns the waits that the manual gives.
func UsualPace() Pace {
	return Pace{Poll: 2 * time.Second, Gather: 10 * time.Second, Try: 10 * time.Second, Retry: time.Second, Refill: 5 * time.Minute, Settle: 30 * time.Second}
}

// Sender sends the alerts of one supervisor.
type Sender struct {
	Receivers []control.Receiver
	Problems  func(context.Context) (control.Problems, error)
	// Dir keeps what each receiver has been told, across restarts. It may be "".
	Dir  string
	Host string
	Pace Pace
	Log  zerolog.Logger
}

// Run sends until ctx ends. Each receiver goes at its own speed.
func (s *Sender) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, r := range s.Receivers {
		all.Go(func() { s.serve(ctx, r) })
	}
	all.Wait()
}

func (s *Sender) serve(ctx context.Context, r control.Receiver) {
	told := s.load(r)
	// allowance is when the receiver could next take a whole burst.
	for allowance := time.Now(); ctx.Err() == nil; {
		now, list := s.await(ctx, r, told)
		if len(list) == 0 {
			continue
		}
		s.send(ctx, r, compose(s.Host, list))
		if ctx.Err() != nil {
			return // The next start sends it.
		}
		told = now
		s.save(r, told)
		allowance = time.Now().Add(max(time.Until(allowance), 0) + s.Pace.Refill)
		sleep(ctx, time.Until(allowance)-(burst-1)*s.Pace.Refill)
	}
}

// await returns the problems and how they differ from told, once they do and have stopped changing.
func (s *Sender) await(ctx context.Context, r control.Receiver, told []control.Problem) (now []control.Problem, list []change) {
	for deadline := (time.Time{}); ctx.Err() == nil; sleep(ctx, s.Pace.Poll) {
		answer, err := s.Problems(ctx)
		if err != nil {
			continue // The supervisor is starting or stopping.
		}
		next := slices.DeleteFunc(answer.Problems, func(p control.Problem) bool { return !slices.Contains(r.On, p.Kind) })
		for _, p := range told {
			if p.Since.Before(answer.Since) && time.Since(answer.Since) < s.Pace.Settle && !slices.ContainsFunc(next, p.Same) {
				next = append(next, p)
			}
		}
		if len(list) > 0 && (len(changes(told, next)) < len(list) || len(changes(now, next)) == 0 || time.Now().After(deadline)) {
			return now, list // What has been seen is sent, even if it is over by now.
		}
		if len(list) == 0 {
			deadline = time.Now().Add(s.Pace.Gather)
		}
		now, list = next, changes(told, next)
	}
	return nil, nil
}

func (s *Sender) send(ctx context.Context, r control.Receiver, m message) {
	log := s.Log.With().Str("to", label(r)).Str("kind", m.Kind).Logger()
	for try, wait := 1, s.Pace.Retry; ctx.Err() == nil; try, wait = try+1, 4*wait {
		err := deliver(ctx, r, m, s.Pace.Try)
		if err == nil {
			log.Info().Msg("sent an alert")
			return
		}
		if _, final := errors.AsType[finalError](err); final || try == tries {
			log.Error().Err(err).Str("alert", m.Message).Msg("gave up on an alert")
			return
		}
		log.Warn().Err(err).Stringer("retry_in", wait).Msg("cannot send an alert")
		sleep(ctx, wait)
	}
}

// file is named by a hash, so that it holds no secret and follows its receiver through edits of the list.
func (s *Sender) file(r control.Receiver) string {
	return filepath.Join(s.Dir, fmt.Sprintf(".told-%.8x.json", sha256.Sum256(fmt.Appendf(nil, "%q", r))))
}

func (s *Sender) load(r control.Receiver) (told []control.Problem) {
	if s.Dir == "" {
		return nil
	}
	data, err := safefile.Read(s.file(r))
	if err != nil || json.Unmarshal(data, &told) != nil {
		return nil // Then it is told again of what is still wrong.
	}
	return told
}

func (s *Sender) save(r control.Receiver, told []control.Problem) {
	if s.Dir == "" {
		return
	}
	data, err := json.Marshal(told)
	if err == nil {
		err = safefile.Write(s.file(r), data, 0o600)
	}
	if err != nil {
		s.Log.Warn().Err(err).Msg("cannot save which alerts were sent; a restart may repeat them")
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
