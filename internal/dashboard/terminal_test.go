package dashboard

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"hermes-supervisor/internal/testutil/check"
)

func (s *site) dial(ctx context.Context, origin string) (*websocket.Conn, *http.Response, error) {
	return websocket.Dial(ctx, s.url+"/terminal-socket?service=gateway-default", &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
}

func TestTheTerminalSocketRefusesAnotherOrigin(t *testing.T) {
	s := openSite(t, running("default"))
	for _, origin := range []string{"https://other.example", "http://127.0.0.1:1", "null"} {
		if _, response, err := s.dial(t.Context(), origin); err == nil || response.StatusCode != http.StatusForbidden {
			t.Errorf("%s: got %v", origin, err)
		}
	}
}

func TestThereIsNoTerminalUnlessItIsTurnedOn(t *testing.T) {
	s := openSite(t, running("default"))
	s.Terminal = false
	for pattern := range s.routes() {
		holds(t, pattern, "!terminal", "!/type")
	}
	holds(t, s.get("/?service=gateway-default"), `!href="terminal`)
}

func TestTheTerminalRunsAShellThatEndsWithItsSocket(t *testing.T) {
	s := openSite(t, running("default"))
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	conn, _, err := s.dial(ctx, s.url)
	check.Must(t, err)
	conn.SetReadLimit(-1)
	exchange := func(want string, messages ...string) {
		for _, message := range messages {
			check.Must(t, conn.Write(ctx, websocket.MessageText, []byte(message)))
		}
		for frame := []byte{}; !strings.Contains(string(frame), want); {
			_, frame, err = conn.Read(ctx)
			check.Must(t, err)
		}
	}
	exchange("20 70", `{"size": {"rows": 20, "cols": 70}}`, `{"text": "stty size"}`, `{"key": "Enter"}`)
	exchange("120 300", `{"size": {"rows": 9999, "cols": 9999}}`, `{"text": "while sleep 0.1; do stty size; done\r"}`)
	check.Must(t, conn.CloseNow())

	ended, stop := context.WithCancel(ctx)
	go func() {
		s.shells.Wait()
		stop()
	}()
	<-ended.Done()
	check.Must(t, ctx.Err())
}
