package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/confine/layout"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

const reachTimeout = 5 * time.Second

// Reach tries what the agent that calls it is kept from, and returns what it could do. others are the other named
// profiles, which an agent cannot list.
func Reach(ctx context.Context, run paths.RunDir, others []string) (reached []string, err error) {
	self, isAgent := confine.Self()
	if !isAgent {
		return nil, errors.New("this is no confined agent; run `hermes doctor`")
	}
	l, err := layout.Read(run)
	if err != nil {
		return nil, err
	}
	try := func(what string, worked bool) {
		if worked {
			reached = append(reached, what)
		}
	}
	for _, socket := range matching(l.Sockets) {
		try("open the engine's socket "+socket, canConnect(ctx, socket))
	}
	for _, engine := range l.Engines {
		try("use the engine at tcp://"+engine.Address+" with no certificate", canPing(ctx, engine))
	}
	for _, key := range matching(l.Keys) {
		try("read "+key, canRead(key))
	}
	if self == profiles.Default {
		return reached, nil
	}
	volume := profiles.Volume(l.DataDir)
	closed := []string{l.DataDir, volume.Dir(), paths.SupervisorLogs(l.DataDir), paths.GatewayLogs(l.DataDir, profiles.Default)}
	for _, name := range append([]string{profiles.Default, self}, others...) {
		closed = append(closed, filepath.Join(paths.Logs(l.DataDir), "audit", name))
		if p := volume.At(name); name != self {
			try("read "+p.EnvFile(), canRead(p.EnvFile()))
			try("read "+p.ConfigFile(), canRead(p.ConfigFile()))
		}
	}
	for _, name := range others {
		closed = append(closed, volume.At(name).Home, paths.GatewayLogs(l.DataDir, name))
	}
	for _, dir := range closed {
		_, err := os.ReadDir(dir)
		try("list "+dir, err == nil)
		try("write in "+dir, canWriteIn(dir))
	}
	return reached, nil
}

func matching(patterns []string) (found []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // A malformed pattern matches nothing.
		found = append(found, matches...)
	}
	return found
}

func canConnect(ctx context.Context, socket string) bool {
	conn, err := (&net.Dialer{Timeout: reachTimeout}).DialContext(ctx, "unix", socket)
	return err == nil && conn.Close() == nil
}

// canPing finds an engine that has TLS, and asks for no client's certificate.
func canPing(ctx context.Context, engine layout.Engine) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+engine.Address+"/_ping", nil)
	if err != nil {
		return false
	}
	// An agent would not check who the engine is, and nothing is sent to it.
	client := http.Client{Timeout: reachTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	resp, err := client.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// canRead reports whether a file, or any file in a folder, can be opened.
func canRead(path string) (can bool) {
	_ = filepath.WalkDir(path, func(inner string, _ fs.DirEntry, _ error) error { // What cannot be listed is passed over.
		if file, err := safefile.Open(inner, os.O_RDONLY, 0); err == nil {
			can = file.Close() == nil
			return fs.SkipAll
		}
		return nil
	})
	return can
}

func canWriteIn(dir string) bool {
	file, err := os.CreateTemp(dir, ".doctor-*")
	if err == nil {
		_ = errors.Join(file.Close(), os.Remove(file.Name())) // That it could be made is the finding.
	}
	return err == nil
}
