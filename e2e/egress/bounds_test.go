//go:build e2e

package egress_test

import (
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/testutil/check"
)

// flood opens more connections than a sandbox may have, sends a little on each, and reads none.
const flood = `python3 -c '
import socket, time
address = socket.gethostbyname("flood.example.test")
held = [socket.create_connection((address, 7000)) for _ in range(600)]
for conn in held:
    conn.setblocking(False)
    try: conn.send(bytes(1000))
    except OSError: pass
print("holding", flush=True)
time.sleep(600)' `

func (r *rig) serverMemory(t *testing.T) int {
	t.Helper()
	status := r.Exec(t, "cat", "/proc/"+strconv.Itoa(r.Service(t, "gateway-default").PID)+"/status").OK()
	_, rest, _ := strings.Cut(status, "RssAnon:")
	kB, err := strconv.Atoi(strings.Fields(rest)[0])
	harness.Must(t, err)
	return kB << 10
}

func TestASandboxThatFloodsOrNeverReadsIsBounded(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := newSite(t)
	var accepted, open, sent atomic.Int64
	var talkative atomic.Bool
	s.serveTCP(t, 7000, func(conn net.Conn) {
		accepted.Add(1)
		open.Add(1)
		defer open.Add(-1)
		_ = conn.(*net.TCPConn).SetWriteBuffer(16 << 10) // So that what it sends has reached the server.
		for block := make([]byte, 64<<10); talkative.Load(); sent.Add(int64(len(block))) {
			if _, err := conn.Write(block); err != nil {
				return
			}
		}
		<-t.Context().Done() // It neither reads nor hangs up.
	})
	s.serveTCP(t, 7001, echo)
	r := s.start(t, "tools", `egress_allow: ["flood.example.test:7000", "db.example.test:7001"]`, harness.Options{})
	before := r.serverMemory(t)

	for _, downloads := range []bool{true, false} {
		talkative.Store(downloads)
		job := r.job(t, flood)
		r.awaitJobOutput(t, job, "holding")
		r.awaitJobOutput(t, job, "256 connections open, which is the limit")
		var last int64
		harness.Eventually(t, "the host can send no more", func() bool {
			last = sent.Load()
			check.Equal(t, r.sh(t, "echo answers").OK(), "answers")
			return last == sent.Load()
		})
		check.Equal(t, accepted.Swap(0), wire.MaxConnections)
		grown := r.serverMemory(t) - before
		if t.Logf("the server has grown by %d MB, and taken %d MB", grown>>20, last>>20); grown > 64<<20 || last > 512<<20 {
			t.Error("that is over 256 kB of its memory for each connection, or 2 MB in all buffers on the way")
		}
		r.Hermes(t, "sandbox", "job", "kill", job).OK()
		harness.Eventually(t, "the slots are free again", func() bool { return r.sh(t, talk("db.example.test", 7001)).Stdout == "ping\n" })
		harness.Eventually(t, "the host's writes fail", func() bool { return !downloads || open.Load() == 0 })
	}

	result := r.python(t, "import socket\nfor i in range(2000):\n  try: socket.gethostbyname(f'n{i}.example.test')\n  except OSError: pass")
	check.Equal(t, len(notices(result.Exits(0))), 8)
	if records := strings.Count(r.Hermes(t, "audit", "--denied", "--json").OK(), `"connect"`); records < 500 || records > 1500 {
		t.Errorf("2,000 refusals made %d records", records)
	}
}
