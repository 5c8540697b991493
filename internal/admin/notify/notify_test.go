package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/testutil/check"
)

// rig plays the supervisor, and keeps the sender's log.
type rig struct {
	*Sender
	mu     sync.Mutex
	answer control.Problems
	log    strings.Builder
}

func newRig(t *testing.T, receivers ...control.Receiver) *rig {
	t.Helper()
	r := &rig{}
	r.Sender = &Sender{
		Receivers: receivers, Dir: t.TempDir(), Host: "box", Log: zerolog.New(r),
		Pace: Pace{Poll: time.Millisecond, Gather: time.Minute, Try: time.Minute, Retry: time.Millisecond, Refill: time.Hour, Settle: time.Hour},
		Problems: func(context.Context) (control.Problems, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return control.Problems{Since: r.answer.Since, Problems: slices.Clone(r.answer.Problems)}, nil
		},
	}
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) start(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var done sync.WaitGroup
	done.Go(func() { r.Run(ctx) })
	stop = func() { cancel(); done.Wait() }
	t.Cleanup(stop)
	return stop
}

func (r *rig) set(kind string, services ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer.Problems = nil
	for _, service := range services {
		r.answer.Problems = append(r.answer.Problems, control.Problem{Kind: kind, Service: service, Reason: "<it> broke", Since: time.Now()})
	}
}

// logged waits until the log has a text so many times, and returns the log.
func (r *rig) logged(t *testing.T, text string, times int) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		r.mu.Lock()
		log := r.log.String()
		r.mu.Unlock()
		if strings.Count(log, text) >= times {
			return log
		} else if time.Now().After(deadline) {
			t.Fatalf("the log lacks %d of %q:\n%s", times, text, log)
		}
	}
}

type hook struct {
	control.Receiver
	server *httptest.Server
	got    chan message
}

const hang = 0

// newHook answers with these codes, and then with 200.
func newHook(t *testing.T, codes ...int) hook {
	t.Helper()
	h, answers := hook{got: make(chan message, 100)}, make(chan int, len(codes))
	for _, code := range codes {
		answers <- code
	}
	h.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			t.Error(err)
		}
		select {
		case code := <-answers:
			if code == hang {
				<-r.Context().Done()
			} else {
				w.WriteHeader(code)
			}
		default:
			h.got <- m
		}
	}))
	t.Cleanup(h.server.Close)
	h.Receiver = control.Receiver{URL: h.server.URL + "/s3cret", On: control.ProblemKinds()}
	return h
}

func (h hook) next(t *testing.T, kind, service string) message {
	t.Helper()
	select {
	case m := <-h.got:
		if m.Kind != kind || m.Service != service {
			t.Fatalf("got %+v, want %s of %q", m, kind, service)
		}
		return m
	case <-time.After(time.Minute):
		t.Fatalf("no %s of %q came", kind, service)
		return message{}
	}
}

func TestOneMessageEachWayAndOneForAStorm(t *testing.T) {
	all, some := newHook(t), newHook(t)
	some.On = []string{control.DiskLow}
	r := newRig(t, all.Receiver, some.Receiver)
	r.start(t)

	r.set(control.Failed, "web")
	if m := all.next(t, "failed", "web"); m.Text != "hermes-supervisor on box: web: failed: &lt;it&gt; broke" || !strings.HasSuffix(m.Content, "<it> broke") {
		t.Errorf("got %+v", m)
	}
	r.set(control.Failed)
	all.next(t, "recovered", "web")

	var many []string
	for i := range 42 {
		many = append(many, fmt.Sprintf("%0128d", i))
	}
	r.set(control.CrashLoop, many...)
	if m := all.next(t, "summary", ""); m.Count != 42 || len(m.Content) > 2000 || !strings.Contains(m.Content, "and 32 more") {
		t.Errorf("got %+v", m)
	}
	r.set(control.DiskLow, "")
	some.next(t, "disk_low", "")
}

func TestARestartReplaysNothing(t *testing.T) {
	h := newHook(t)
	r := newRig(t, h.Receiver)
	stop := r.start(t)
	r.set(control.Failed, "old", "slow")
	h.next(t, "summary", "")
	r.logged(t, "sent an alert", 1)
	stop()

	// After the boot, "slow" has not failed again yet.
	r.answer.Since = time.Now()
	r.set(control.Failed, "old", "new")
	r.start(t)
	h.next(t, "failed", "new")
}

func TestReceiversThatAreSlowFailingAndDown(t *testing.T) {
	slow, flaky, broken, gone, down, good := newHook(t, hang), newHook(t, 500, 429), newHook(t, 503, 503, 503, 503, 503), newHook(t, 404), newHook(t), newHook(t)
	down.server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	r := newRig(t, slow.Receiver, flaky.Receiver, broken.Receiver, gone.Receiver, down.Receiver, good.Receiver)
	r.start(t)
	r.set(control.Failed, "web")
	good.next(t, "failed", "web")
	flaky.next(t, "failed", "web")
	log := r.logged(t, "gave up", 3)
	if retries := strings.Count(log, "retry_in"); retries != 2+4+4 || strings.Contains(log, "s3cret") {
		t.Errorf("%d retries, or the secret, in:\n%s", retries, log)
	}
	r.set(control.Failed)
	broken.next(t, "recovered", "web")
}

func TestAFlappingServiceIsNotReportedWithoutEnd(t *testing.T) {
	h := newHook(t)
	r := newRig(t, h.Receiver, newHook(t).Receiver)
	r.Receivers[1].On = []string{control.DiskLow}
	r.start(t)
	for range burst / 2 {
		r.set(control.Failed, "web")
		h.next(t, "failed", "web")
		r.set(control.Failed)
		h.next(t, "recovered", "web")
	}
	r.set(control.DiskLow, "")
	r.logged(t, `"kind":"disk_low"`, 1)
	if len(h.got) > 0 {
		t.Errorf("message %d came at once: %+v", burst+1, <-h.got)
	}
}

func TestATestReachesEachReceiverAndSaysWhichFailed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "got")
	r := newRig(t, newHook(t, 404).Receiver, control.Receiver{Command: []string{"sh", "-c", `{ echo "$HERMES_ALERT_KIND"; cat; } >"$0"`, file}})
	outcomes := r.test(t.Context())
	got, err := os.ReadFile(file)
	check.Must(t, err)
	if !strings.Contains(outcomes[0].Error, "404") || outcomes[1] != (Outcome{To: "the command sh"}) || !strings.HasPrefix(string(got), "test\n{") {
		t.Errorf("got %+v, and the command got %s", outcomes, got)
	}
	if err := deliver(t.Context(), newHook(t, hang).Receiver, message{}, 10*time.Millisecond); err == nil || !strings.Contains(err.Error(), "more than 10ms") {
		t.Errorf("a receiver that never answers: %v", err)
	}
}
