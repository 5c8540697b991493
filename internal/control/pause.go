package control

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// PauseProfile stops a profile's gateway and sandbox server and keeps them down, across boots too. With wait, it
// returns when they have ended. Stopping the sandboxes is left to the caller.
func (c *Client) PauseProfile(ctx context.Context, profile string, wait bool) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, fmt.Sprintf("/v1/profiles/%s/pause?wait=%t", url.PathEscape(profile), wait))
	return err
}

// ResumeProfile ends a pause. The gateway then follows its intent.
func (c *Client) ResumeProfile(ctx context.Context, profile string) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, "/v1/profiles/"+url.PathEscape(profile)+"/resume")
	return err
}
