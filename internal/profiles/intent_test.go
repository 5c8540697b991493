package profiles

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func TestIntentOutlivesAGatewayThatRewritesItsFile(t *testing.T) {
	for _, running := range []bool{true, false} {
		p := newProfile(t)
		check.Must(t, p.RecordIntent(running))
		other := intentWord(!running)
		write(t, p, stateFile, `{"desired_state": "`+other+`", "gateway_state": "`+other+`"}`)
		if p.Plan(true).Start != running {
			t.Errorf("a kill now would lose the intent %t", running)
		}
		check.Must(t, p.SettleIntent(running))
		if state, _ := p.ReadState(); state.Desired != intentWord(running) || state.Gateway != other {
			t.Errorf("settled as %+v", state)
		}
		write(t, p, stateFile, `{"desired_state": "`+other+`"}`)
		if p.Plan(true).Start == running {
			t.Error("an edit made after the stop does not count")
		}
	}
}

func TestWritesKeepUnknownKeysByteForByte(t *testing.T) {
	p := newProfile(t)
	const unknown = `"platforms": {"id": 12345678901234567890, "url": "a<b&c"}`
	write(t, p, stateFile, `{"Desired_State": "Stopped", `+unknown+`}`)
	check.Must(t, p.RecordIntent(true))
	check.Must(t, p.ReportState(Degraded, 41, "no engine"))
	state, err := p.ReadState()
	check.Must(t, err)
	if text := read(t, p.StateFile()); !strings.Contains(text, unknown) || strings.Contains(text, "Stopped") {
		t.Errorf("got %s", text)
	}
	if want := (State{Running, Degraded, 41, "no engine", state.UpdatedAt}); state != want || state.UpdatedAt.IsZero() {
		t.Errorf("got %+v", state)
	}
}

func TestAnIntentThatIsSavedAlreadyIsNotWrittenAgain(t *testing.T) {
	p := newProfile(t)
	const text = `{ "desired_state":"running" }`
	write(t, p, stateFile, text)
	write(t, p, intentFile, "running")
	check.Must(t, p.RecordIntent(true))
	if read(t, p.StateFile()) != text || read(t, filepath.Join(p.Home, intentFile)) != "running" {
		t.Error("a file was rewritten")
	}
}

func TestRoomForOnlyOneFileChangesNeither(t *testing.T) {
	// The limit on file size would affect the test runner's own files, so the test runs in a child process.
	if os.Getenv("PROFILES_TEST_CHILD") == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "PROFILES_TEST_CHILD=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	p := newProfile(t)
	check.Must(t, p.RecordIntent(true))
	before := read(t, p.StateFile())

	// The limit lets the short intent through and stops the state file.
	signal.Ignore(syscall.SIGXFSZ)
	var limit syscall.Rlimit
	check.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 20, Max: limit.Max}))
	recordErr, settleErr := p.RecordIntent(false), p.SettleIntent(false)
	check.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))

	if !errors.Is(recordErr, syscall.EFBIG) || !errors.Is(settleErr, syscall.EFBIG) {
		t.Errorf("got %v and %v", recordErr, settleErr)
	}
	drafts, _ := filepath.Glob(p.Home + "/.*.tmp")
	if intent, _ := p.readIntent(); intent != Running || read(t, p.StateFile()) != before || len(drafts) > 0 {
		t.Errorf("intent %q, state %s, drafts %q", intent, read(t, p.StateFile()), drafts)
	}
}

func TestAVanishedProfileIsNotMadeAgain(t *testing.T) {
	p := Volume(t.TempDir()).At("gone")
	if p.RecordIntent(true) == nil || p.ReportState(Stopped, 0, "") == nil || p.MarkPlannedStop(os.Getpid()) == nil {
		t.Error("a write to a missing folder succeeded")
	}
	check.Must(t, p.SettleIntent(false))
	if _, err := os.Stat(p.Home); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is back: %v", err)
	}
}

func TestTheGatewayAndTheSupervisorLoseNoUpdate(t *testing.T) {
	p := newProfile(t)
	for round := 1; round <= 20; round++ {
		running := round%2 == 0
		var both sync.WaitGroup
		var recordErr, reportErr error
		began := time.Now()
		both.Go(func() { recordErr = p.RecordIntent(running) })
		both.Go(func() { reportErr = p.ReportState(Running, round, "") })
		both.Wait()
		check.Must(t, errors.Join(recordErr, reportErr))
		// On a disk this slow, the supervisor's wait for the lock times out, as it should.
		inTime := time.Since(began) < supervisorTimeout
		if state, _ := p.ReadState(); inTime && (state.PID != round || state.Desired != intentWord(running)) {
			t.Fatalf("round %d: %+v", round, state)
		}
	}
}

func TestAStuckGatewayDoesNotBlockTheSupervisor(t *testing.T) {
	p := newProfile(t)
	defer p.lockState(0)()
	check.Must(t, p.RecordIntent(true))
	if state, _ := p.ReadState(); state.Desired != Running {
		t.Errorf("got %+v", state)
	}
}

func TestThePlannedStopMarkerNamesOneProcess(t *testing.T) {
	p := newProfile(t)
	sleep, err := exec.LookPath("sleep")
	check.Must(t, err)
	odd := filepath.Join(p.Home, "a) b (c")
	check.Must(t, os.Symlink(sleep, odd))
	child := &exec.Cmd{Path: odd, Args: []string{"sleep", "600"}}
	check.Must(t, child.Start())
	t.Cleanup(func() { _, _ = child.Process.Kill(), child.Wait() })
	check.Must(t, p.MarkPlannedStop(child.Process.Pid))

	var marker struct {
		Target  int       `json:"target_pid"`
		Started int       `json:"target_start_time"`
		Stopper int       `json:"stopper_pid"`
		Written time.Time `json:"written_at"`
	}
	check.Must(t, json.Unmarshal([]byte(read(t, filepath.Join(p.Home, plannedStopFile))), &marker))
	stat := strings.Replace(read(t, "/proc/"+strconv.Itoa(marker.Target)+"/stat"), filepath.Base(odd), "name", 1)
	if marker.Target != child.Process.Pid || strconv.Itoa(marker.Started) != strings.Fields(stat)[21] || marker.Stopper != os.Getpid() || marker.Written.IsZero() {
		t.Errorf("got %+v for %s", marker, stat)
	}
}

func TestUpdatedAtMayBeISO8601OrSeconds(t *testing.T) {
	want := time.Date(2026, 12, 25, 7, 38, 57, 0, time.UTC)
	seconds := strconv.FormatInt(want.Unix(), 10)
	for _, value := range []string{`"2026-12-25T07:38:57Z"`, `"2026-12-25T08:38:57.000+01:00"`, `"2026-12-25 07:38:57"`, seconds, seconds + ".0", `"` + seconds + `"`} {
		doc, err := parseDocument([]byte(`{"updated_at": ` + value + `}`))
		if got := doc.state().UpdatedAt; err != nil || !got.Equal(want) {
			t.Errorf("%s: got %v, %v", value, got, err)
		}
	}
}

// FuzzState checks that whatever can be read can take an intent, and keeps the rest.
func FuzzState(f *testing.F) {
	f.Add([]byte(`{"desired_state": "Running", "gateway_state": "draining", "pid": 41, "updated_at": 1e9, "x": [null]}`))
	f.Add([]byte("\uFEFF{\r\n\"PID\": \"7\"}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := parseDocument(data)
		if err != nil {
			return
		}
		want := doc.state()
		want.Desired = Stopped
		doc.setText(keyDesired, Stopped)
		again, err := parseDocument(doc.encode())
		if err != nil || again.state() != want || len(again) != len(doc) {
			t.Fatalf("%q became %q: %v", data, doc.encode(), err)
		}
		if _, err := json.Marshal(want); err != nil {
			t.Fatal(err)
		}
	})
}
