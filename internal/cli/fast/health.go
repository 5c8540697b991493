package fast

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"time"
)

// healthTimeout leaves hermesctl the time to ask again, and to say why there is no answer, before the image's
// HEALTHCHECK gives up.
const healthTimeout = time.Second

// isHealthy reports whether the supervisor says that all is well. It asks in HTTP/1.0, whose answer ends with
// the connection, because package control would link net/http.
func isHealthy(socket string) bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), "unix", socket)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(healthTimeout))
	if _, err := io.WriteString(conn, "GET /v1/health HTTP/1.0\r\nHost: supervisor\r\n\r\n"); err != nil {
		return false
	}
	answer, err := io.ReadAll(io.LimitReader(conn, 4<<10))
	head, body, _ := bytes.Cut(answer, []byte("\r\n\r\n"))
	var health struct {
		Healthy bool `json:"healthy"`
	}
	return err == nil && bytes.HasPrefix(head, []byte("HTTP/1.0 200 ")) && json.Unmarshal(body, &health) == nil && health.Healthy
}
