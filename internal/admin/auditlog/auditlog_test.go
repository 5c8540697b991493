package auditlog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/testutil/check"
)

func TestThePolicyFollowsTheProfilesFiles(t *testing.T) {
	volume := profiles.Volume(t.TempDir())
	p := volume.At(profiles.Default)
	source := newPolicySource(volume, p)
	after := func(name, text string) audit.Policy {
		check.Must(t, os.WriteFile(filepath.Join(p.Home, name), []byte(text), 0o600))
		return source.policy()
	}
	limits := func(p audit.Policy) string { return fmt.Sprint(p.Off, p.MaxAge, p.MaxBytes) }
	check.Equal(t, limits(source.policy()), "false 720h0m0s 268435456")
	check.Equal(t, limits(after("config.yaml", "\ufeffterminal:\r\n  audit_days: ' 2 '\r\n  audit_max_size: 1 MB\r\n")), "false 48h0m0s 1048576")
	check.Equal(t, limits(after("config.yaml", "terminal: {audit_days: soon}")), "false 0s 0")
	check.Equal(t, after("config.yaml", "terminal: {audit_days: 0}").Off, true)
	check.Equal(t, Off(p), true)

	after(".env", "A_TOKEN=\"it's/first\"\n")
	mask := after(".env", "A_TOKEN=the-second\n").Masker([]string{"ONCE_KEY=just-once", "PLAIN=visible"})
	check.Equal(t, mask(`it's/first 'it'\''s/first' it%27s%2Ffirst the-second just-once visible`), "*** '***' *** *** *** visible")
}

func TestAWrongFilterNamesItsField(t *testing.T) {
	now := time.Now()
	for says, f := range map[string]Filter{
		`since "soon" is neither`: {Since: "soon"}, `until "x" is neither`: {Until: "x"}, "is later than until": {Since: "1h", Until: "2h"},
		`kind "conect" is none of command`: {Kinds: []string{"conect"}}, "grep: error parsing": {Grep: "("},
	} {
		_, err := f.Query(now)
		check.Contains(t, fmt.Sprint(err), says)
	}
	q, err := Filter{Since: " 2d ", Kinds: []string{" Job-Ended"}}.Query(now)
	check.Must(t, err)
	check.Equal(t, q.Since, now.Add(-48*time.Hour))
	check.Equal(t, q.Kinds[0], audit.JobEnded)
}

func TestARecordInWords(t *testing.T) {
	for want, r := range map[string]audit.Record{
		"make | exit 2, 1m1s, in /src, 2kB of input":       {Command: "make", ExitCode: new(2), DurationMS: new(int64(61200)), Cwd: "/src", StdinBytes: new(int64(2000))},
		"ma [cut at 64 KB] | no end recorded":              {Command: "ma", Truncated: true, Pending: true},
		"serve | job j1, killed, exit 137":                 {Kind: audit.JobEnded, Command: "serve", Job: "j1", Action: "killed", ExitCode: new(137)},
		"[fd00::1]:22 | refused, private, rule *, 3 times": {Detail: "private", Host: "fd00::1", Port: 22, Allowed: new(false), Rule: "*", Count: 3},
		"patch /a | 0ms, no such file":                     {Action: "patch", Path: "/a", DurationMS: new(int64(0)), Error: "no such file"},
	} {
		check.Equal(t, strings.Join([]string{Subject(r), Outcome(r)}, " | "), want)
	}
}
