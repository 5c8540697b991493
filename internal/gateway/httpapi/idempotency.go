package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox"
)

const (
	replayedHeader = "Idempotent-Replayed"
	sweepEvery     = 10 * time.Minute
)

type digest [16]byte

func digestOf(key string, req ExecRequest) (id, request digest) {
	sum, hash := sha256.Sum256([]byte(key)), sha256.New()
	_ = encode(hash, req) // It came from JSON, so it encodes.
	return digest(sum[:]), digest(hash.Sum(nil))
}

// keyedRun is a keyed command that this process is running.
type keyedRun struct {
	request digest
	done    chan struct{}
	// outcome is set before done is closed, unless the command never started.
	outcome *outcome
}

// keyStore runs a command at most once for each idempotency key, across restarts of the server.
type keyStore struct {
	now func() time.Time

	mu      sync.Mutex
	log     keyLog
	results resultFiles
	running map[digest]*keyedRun
}

// newKeyStore makes nothing in dir until a key is used.
func newKeyStore(dir string) *keyStore {
	s := &keyStore{
		now: time.Now, running: map[digest]*keyedRun{},
		log: keyLog{dir: dir}, results: resultFiles{dir: filepath.Join(dir, "results"), limit: MaxResults},
	}
	s.results.load()
	return s
}

// once calls run for the first request with a key. A later request waits for that outcome and gets it too.
func (s *keyStore) once(ctx context.Context, key string, req ExecRequest, run func() (ExecResult, error)) (result ExecResult, replayed bool, err error) {
	id, request := digestOf(key, req)
	first, err := s.claim(ctx, id, request)
	switch {
	case err != nil:
		return result, false, err
	case first != nil && first.Error != nil:
		return first.Result, true, first.Error.err()
	case first != nil:
		return first.Result, true, nil
	}
	var ended *outcome
	defer func() { s.release(id, ended) }()
	if err := s.record(id, request); err != nil {
		return result, false, errKeyNotKept(err)
	}
	// If run panics, the command may have started.
	ended = failedWith(sandbox.CodeLost, "the gateway failed during the command with this Idempotency-Key, which was not run again")
	switch result, err = run(); {
	case err == nil:
		ended = &outcome{Result: result}
	case neverStarted(err):
		ended = nil
	default:
		ended = &outcome{Result: result, Error: new(errorBody(err))}
	}
	return result, false, err
}

func failedWith(code sandbox.Code, message string) *outcome {
	return &outcome{Error: &Error{Code: code, Message: message}}
}

func errKeyNotKept(err error) error {
	code := sandbox.CodeFailed
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		code = sandbox.CodeNoSpace
	}
	return sandbox.Errorf(code, "cannot keep the Idempotency-Key on the data volume, so nothing was run: %w; mend that, or send the command without a key", err)
}

// neverStarted reports whether the command certainly did not start, so that its key may be used again.
func neverStarted(err error) bool {
	failure, coded := errors.AsType[*sandbox.Error](err)
	return coded && failure.Code != sandbox.CodeLost
}

// claim returns the key's outcome. If there is none, it reserves the key, and the caller must call release.
func (s *keyStore) claim(ctx context.Context, id, request digest) (*outcome, error) {
	for {
		s.mu.Lock()
		other := s.running[id]
		if other == nil {
			defer s.mu.Unlock()
			return s.claimLocked(id, request)
		}
		s.mu.Unlock()
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if other.outcome != nil && other.request == request {
			return other.outcome, nil
		}
	}
}

func (s *keyStore) claimLocked(id, request digest) (*outcome, error) {
	if err := s.log.load(); err != nil {
		return nil, errKeyNotKept(err)
	}
	record, known := s.log.keys[id]
	if !known || !record.isLive(s.now()) {
		s.results.forget(id)
		s.running[id] = &keyedRun{request: request, done: make(chan struct{})}
		return nil, nil //nolint:nilnil // The key has no outcome.
	}
	if record.request != request {
		return nil, sandbox.Errorf(CodeKeyReused, "this Idempotency-Key was used for a different request, and nothing was run; use a new key for each command")
	}
	if first, found := s.results.read(id); found {
		return &first, nil
	}
	if record.state == keyStarted {
		return failedWith(sandbox.CodeLost, "the gateway ended during the command with this Idempotency-Key. The command may have run in whole or in part, and was not run again"), nil
	}
	return failedWith(CodeResultGone, "the command with this Idempotency-Key has run, and its result is no longer kept; it was not run again"), nil
}

// record returns once the key is on disk.
func (s *keyStore) record(id, request digest) error {
	s.mu.Lock()
	f, err := s.log.append(id, keyRecord{state: keyStarted, at: s.now().Unix(), request: request})
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// release stores a claimed key's outcome or, if there is none, frees the key.
func (s *keyStore) release(id digest, ended *outcome) {
	data, _ := json.Marshal(ended) // Its fields all encode.
	s.mu.Lock()
	defer s.mu.Unlock()
	run := s.running[id]
	record := keyRecord{state: keyFreed, at: s.now().Unix(), request: run.request}
	if ended != nil {
		record.state = keyEnded
		s.results.write(id, data, s.now())
	}
	// If this line is lost, the next server takes the command to have started, which is the safe side.
	if f, err := s.log.append(id, record); err == nil {
		_ = f.Close()
	}
	run.outcome = ended
	close(run.done)
	delete(s.running, id)
}

// sweep removes the keys and results that are past their life.
func (s *keyStore) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	s.results.trim(now)
	if s.log.load() == nil { // The next keyed command reports what is wrong.
		maps.DeleteFunc(s.log.keys, func(id digest, record keyRecord) bool { return !record.isLive(now) && s.running[id] == nil })
		s.log.compact()
	}
}

func (s *keyStore) keepSwept(ctx context.Context) {
	for {
		s.sweep()
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepEvery):
		}
	}
}
