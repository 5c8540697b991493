package control

import (
	"context"
	"net/http"
	"net/url"
)

// SandboxServer is the answer of POST /v1/profiles/{name}/sandbox-server/need.
type SandboxServer struct {
	// ProfilePaused is true when no server is started for that reason.
	ProfilePaused bool `json:"profile_paused,omitempty"`
	// Expected is true when a server is up, or on its way up or down. The fields below are set only then.
	Expected bool `json:"expected"`
	// Service is the one that serves: the built-in gateway, or sandbox:PROFILE.
	Service     string  `json:"service,omitempty"`
	Reason      string  `json:"reason,omitempty"`
	StopSeconds float64 `json:"stop_timeout_seconds,omitempty"`
}

// NeedSandboxServer has a profile's sandbox server started, if it can be, and does not wait for it.
// A built-in gateway that was stopped stays down.
func (c *Client) NeedSandboxServer(ctx context.Context, profile string) (SandboxServer, error) {
	return call[SandboxServer](ctx, c, http.MethodPost, sandboxServerPath(profile)+"/need")
}

// SandboxServerIdle has the service sandbox:PROFILE stopped if the profile's gateway is down.
func (c *Client) SandboxServerIdle(ctx context.Context, profile string) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, sandboxServerPath(profile)+"/idle")
	return err
}

func sandboxServerPath(profile string) string {
	return "/v1/profiles/" + url.PathEscape(profile) + "/sandbox-server"
}
