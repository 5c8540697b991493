package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"os"
	"sync"

	"hermes-supervisor/internal/sandbox"
)

const replayedHeader = "Idempotent-Replayed"

type digest [16]byte

func digestOf(key string, req ExecRequest) (id, request digest) {
	sum, hash := sha256.Sum256([]byte(key)), sha256.New()
	_ = encode(hash, req) // It came from JSON, so it encodes.
	return digest(sum[:]), digest(hash.Sum(nil))
}

// outcome is the result of the first request with an idempotency key.
type outcome struct {
	Request digest
	Result  ExecResult
	Error   *Error
}

// span is the position of an outcome in the spool file.
type span struct{ offset, size int64 }

// results remembers the outcome of every idempotent command. Outcomes are written to an unlinked file, the
// spool, so each costs memory only for its span, and none outlives the process.
type results struct {
	dirs []string

	mu      sync.Mutex
	running map[digest]chan struct{}
	spooled map[digest]span
	// inMemory has the outcomes that could not be written to disk. Forgetting one would run its command
	// twice.
	inMemory map[digest]outcome
	spool    *os.File
	end      int64
}

func newResults(dirs []string) *results {
	return &results{dirs: dirs, running: map[digest]chan struct{}{}, spooled: map[digest]span{}, inMemory: map[digest]outcome{}}
}

// once calls run for the first request with a key. A later request waits for that outcome and gets it too.
func (r *results) once(ctx context.Context, key string, req ExecRequest, run func() (ExecResult, error)) (result ExecResult, replayed bool, err error) {
	id, request := digestOf(key, req)
	first, found, err := r.claim(ctx, id)
	switch {
	case err != nil:
		return result, false, err
	case found && first.Request != request:
		return result, false, sandbox.Errorf(CodeKeyReused, "this Idempotency-Key was used for a different request, and nothing was run; use a new key for each command")
	case found && first.Error != nil:
		return first.Result, true, first.Error.err()
	case found:
		return first.Result, true, nil
	}
	defer r.release(id)
	result, err = run()
	if err == nil {
		r.store(id, outcome{Request: request, Result: result})
	} else if !neverStarted(err) {
		r.store(id, outcome{Request: request, Result: result, Error: new(errorBody(err))})
	}
	return result, false, err
}

// neverStarted reports whether the command certainly did not start, so that its key may be used again.
func neverStarted(err error) bool {
	failure, coded := errors.AsType[*sandbox.Error](err)
	return coded && failure.Code != sandbox.CodeLost
}

// claim returns the key's outcome. If there is none, it reserves the key, and the caller must call release.
func (r *results) claim(ctx context.Context, id digest) (first outcome, found bool, err error) {
	for {
		r.mu.Lock()
		done, busy := r.running[id]
		if !busy {
			defer r.mu.Unlock()
			if first, found, err = r.lookupLocked(id); !found {
				r.running[id] = make(chan struct{})
			}
			return first, found, err
		}
		r.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
			return first, false, ctx.Err()
		}
	}
}

func (r *results) release(id digest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.running[id])
	delete(r.running, id)
}

func (r *results) lookupLocked(id digest) (first outcome, found bool, err error) {
	at, spooled := r.spooled[id]
	if !spooled {
		first, found = r.inMemory[id]
		return first, found, nil
	}
	data := make([]byte, at.size)
	if _, err = r.spool.ReadAt(data, at.offset); err == nil {
		err = json.Unmarshal(data, &first)
	}
	if err != nil {
		err = sandbox.Errorf(sandbox.CodeLost, "this command has run, and its result cannot be read back: %w", err)
	}
	return first, true, err
}

func (r *results) store(id digest, o outcome) {
	data, err := json.Marshal(o)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.openSpoolLocked() {
		if _, err := r.spool.WriteAt(data, r.end); err == nil {
			r.spooled[id] = span{offset: r.end, size: int64(len(data))}
			r.end += int64(len(data))
			return
		}
	}
	r.inMemory[id] = o
}

func (r *results) openSpoolLocked() bool {
	for i := 0; r.spool == nil && i < len(r.dirs); i++ {
		if f, err := os.CreateTemp(r.dirs[i], ".gateway-results-*"); err == nil {
			_ = os.Remove(f.Name())
			r.spool = f
		}
	}
	return r.spool != nil
}

func (r *results) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spool != nil {
		_ = r.spool.Close()
	}
}
