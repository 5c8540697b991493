package httpapi

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// sendKeyed says what became of a keyed command: "ran", "replayed", or the error's code.
func sendKeyed(t *testing.T, s *keyStore, key string, during func()) string {
	t.Helper()
	output := key + strings.Repeat("x", 100_000)
	result, replayed, err := s.once(t.Context(), key, ExecRequest{Command: "true"}, func() (ExecResult, error) {
		if during != nil {
			during()
		}
		return ExecResult{Stdout: output}, nil
	})
	if err != nil {
		return string(sandbox.CodeOf(err))
	}
	check.Equal(t, result.Stdout == output, true)
	if replayed {
		return "replayed"
	}
	return "ran"
}

func TestAKeyIsOnDiskBeforeItsCommandRuns(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "server")
	check.Equal(t, sendKeyed(t, newKeyStore(dir), "k", func() {
		check.Equal(t, sendKeyed(t, newKeyStore(dir), "k", nil), "command_lost")
	}), "ran")
	check.Equal(t, sendKeyed(t, newKeyStore(dir), "k", nil), "replayed")
	_, _, err := newKeyStore(dir).once(t.Context(), "k", ExecRequest{Command: "other"}, nil)
	check.Equal(t, sandbox.CodeOf(err), CodeKeyReused)
}

func TestARefusedKeyIsFreeAfterARestart(t *testing.T) {
	dir := t.TempDir()
	_, _, err := newKeyStore(dir).once(t.Context(), "k", ExecRequest{Command: "true"}, func() (ExecResult, error) { return ExecResult{}, invalid("no") })
	check.Equal(t, sandbox.CodeOf(err), sandbox.CodeInvalid)
	check.Equal(t, sendKeyed(t, newKeyStore(dir), "k", nil), "ran")
}

func TestACommandWhoseKeyCannotBeKeptDoesNotRun(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "missing")
	s := newKeyStore(filepath.Join(parent, "server"))
	check.Equal(t, sendKeyed(t, s, "k", func() { t.Error("it ran") }), "sandbox_failed")
	check.Must(t, os.Mkdir(parent, 0o700))
	check.Equal(t, sendKeyed(t, s, "k", nil), "ran")
}

func TestTornFilesRunNothingTwice(t *testing.T) {
	dir := t.TempDir()
	s := newKeyStore(dir)
	sendKeyed(t, s, "first", nil)
	id, _ := digestOf("first", ExecRequest{})
	check.Must(t, os.Truncate(s.results.path(id), 10))
	text, err := os.ReadFile(s.log.path())
	check.Must(t, err)
	check.Must(t, os.WriteFile(s.log.path(), append(text, text[:30]...), 0o600))
	check.Equal(t, sendKeyed(t, newKeyStore(dir), "second", nil), "ran")
	check.Equal(t, sendKeyed(t, newKeyStore(dir), "second", nil), "replayed")
	check.Equal(t, sendKeyed(t, newKeyStore(dir), "first", nil), "result_gone")
}

func TestPastTheSizeResultsGoAndKeysStay(t *testing.T) {
	dir := t.TempDir()
	for i := range 8 {
		s := newKeyStore(dir)
		s.results.limit = 350_000
		check.Equal(t, sendKeyed(t, s, fmt.Sprint(i), nil), "ran")
	}
	s := newKeyStore(dir)
	check.Equal(t, len(s.results.files), 3)
	check.Equal(t, sendKeyed(t, s, "0", nil), "result_gone")
	check.Equal(t, sendKeyed(t, s, "7", nil), "replayed")
}

func TestKeysAndResultsGoAfterTheirLife(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	s := newKeyStore(dir)
	s.now = func() time.Time { return now }
	for _, key := range []string{"a", "b", "c"} {
		sendKeyed(t, s, key, nil)
	}
	sendKeyed(t, s, "slow", func() { now = now.Add(KeyLife); s.sweep() })
	check.Equal(t, len(s.log.keys), 1)
	after := newKeyStore(dir)
	after.sweep()
	check.Equal(t, fmt.Sprint(len(after.log.keys), len(after.results.files)), "1 1")
	check.Equal(t, sendKeyed(t, s, "slow", nil), "replayed")
	check.Equal(t, sendKeyed(t, s, "a", nil), "ran")
}
