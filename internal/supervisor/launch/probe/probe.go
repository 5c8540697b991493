// Package probe asks a service over the network whether it is up.
package probe

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
)

// TCP passes when the address accepts a connection.
func TCP(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// maxHeaderBytes bounds what is read of an answer.
const maxHeaderBytes = 64 << 10

// HTTP passes when a GET is answered with a status below 400. With socket, the request goes
// there whatever host the URL names. Redirects and proxies are not followed.
//
// It does without http.Transport, whose pool and HTTP/2 client would stay in PID 1's memory unused.
func HTTP(ctx context.Context, url, socket string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	if password, ok := req.URL.User.Password(); ok {
		req.SetBasicAuth(req.URL.User.Username(), password)
	}
	req.Close = true
	network, address := "tcp", net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), usualPort(req.URL.Scheme)))
	if socket != "" {
		network, address = "unix", socket
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	status, err := exchange(conn, req)
	switch {
	case err != nil:
		return cmp.Or(context.Cause(ctx), err)
	case status >= http.StatusBadRequest:
		return fmt.Errorf("%s answered with status %d", req.URL.Path, status)
	}
	return nil
}

func usualPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// exchange returns the status of the final answer, and reads none of its body.
func exchange(conn net.Conn, req *http.Request) (status int, err error) {
	if req.URL.Scheme == "https" {
		// A service's certificate does not name its loopback address, and only the status is read.
		conn = tls.Client(conn, &tls.Config{ServerName: req.URL.Hostname(), InsecureSkipVerify: true})
	}
	// A server may answer and hang up before it has read the request.
	writeErr := req.Write(conn)
	for answers := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)); ; {
		resp, err := http.ReadResponse(answers, req) //nolint:bodyclose // Closing it would read it all; the connection is closed.
		if err != nil {
			return 0, cmp.Or(writeErr, err)
		}
		if resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			return resp.StatusCode, nil
		}
	}
}
