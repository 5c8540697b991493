//go:build e2e

package engine

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestWithNoEngineNothingRuns(t *testing.T) {
	t.Parallel()
	in := install{harness.Start(t, harness.Options{})}
	in.WaitState(t, "gateway-default", "running")
	in.run(t, "touch /opt/data/ran").Exits(125).Says("/var/run/docker.sock", "not mounted", "-v")
	same(t, "it ran here", in.Data.Exists("ran"), false)
}

func TestASocketThatIsClosedToUsIsExplained(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	in := start(t, harness.Options{Socket: p.Socket, Command: withoutGateway})
	harness.Must(t, os.Chmod(p.Socket, 0o600))
	in.run(t, "true").Exits(125).Says("no permission", "--group-add")
	harness.Must(t, os.Chmod(p.Socket, 0o660))
	in.run(t, "echo ran").Prints("ran")
}

func TestAHungEngineIsAnErrorUntilItAnswers(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	in := start(t, harness.Options{Socket: p.Socket})
	in.run(t, "touch f").OK()
	func() {
		p.frozen.Lock()
		defer p.frozen.Unlock()
		in.run(t, "echo warm >> f").OK() // The engine is not in its path.
		in.run(t, "true", "--task", "new").Exits(125).Says("not answering")
	}()
	in.run(t, "echo once >> f; cat f").Prints("warm\nonce")
	same(t, "containers", len(in.Sandboxes(t)), 1)
}

func TestAFailedLookupIsAnErrorAndMakesNoContainer(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	in := start(t, harness.Options{Socket: p.Socket, Command: withoutGateway})
	in.run(t, "echo work > f").OK()
	for _, path := range []string{"/containers/json", in.Inspect(t, "{{.Id}}") + "/json", in.id(t) + "/json"} {
		var failed atomic.Bool
		p.Answer.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
			return strings.HasSuffix(r.URL.Path, path) && !failed.Swap(true) && refuse(w, http.StatusInternalServerError, "out of order")
		}))
		in.run(t, "true").Exits(125).Says("out of order")
		same(t, "containers", len(in.Sandboxes(t)), 1)
	}
	in.run(t, "cat f").Prints("work")
}

func TestLimitsThatTheEngineLacksGiveOneWarning(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	// An engine with no memory or pids cgroup, on a file system that may have quotas and turns out not to.
	p.Answer.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/info") {
			_, _ = w.Write([]byte(`{"NCPU": 1, "CpuCfsQuota": true, "DriverStatus": [["Backing Filesystem", "xfs"]]}`))
			return true
		}
		if !strings.HasSuffix(r.URL.Path, "/containers/create") {
			return false
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		return bytes.Contains(body, []byte("StorageOpt")) && refuse(w, http.StatusInternalServerError, "no quota")
	}))
	in := start(t, harness.Options{Socket: p.Socket})
	r := in.run(t, "true").Exits(0).Says("container_memory", "container_pids")
	same(t, "names the disk limit, which nobody set", strings.Contains(r.Stderr, "container_disk"), false)
	same(t, "lines of warning", strings.Count(r.Stderr, "\n"), 1)
	same(t, "warnings for the next command", in.run(t, "true").Exits(0).Stderr, "")
	host := inspect(t, in.id(t)).HostConfig
	same(t, "limits", []int64{host.NanoCPUs, host.Memory}, []int64{1e9, 0})
	contains(t, in.notices(t), "container_disk")
}
