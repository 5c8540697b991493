package control

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// Selection picks services of s6-rc.d, as the arguments of s6-rc do.
type Selection struct {
	// Names are services and bundles.
	Names []string
	// Active adds the services that are up.
	Active bool
	// Related adds what they depend on or, with Down, what depends on them.
	Related bool
	// Down makes a change a stop. In a list that is not Related, it asks for all that is not selected.
	Down bool
}

// Lines is an answer that is a list of names or of problems.
type Lines struct {
	Lines []string `json:"lines"`
}

// ParseSelection reads a selection from a request's query.
func ParseSelection(query url.Values) Selection {
	on := func(name string) bool { return query.Get(name) == "true" }
	return Selection{Names: query["name"], Active: on("active"), Related: on("related"), Down: on("down")}
}

func (s Selection) query() string {
	on := func(value bool) []string { return []string{strconv.FormatBool(value)} }
	return url.Values{"name": s.Names, "active": on(s.Active), "related": on(s.Related), "down": on(s.Down)}.Encode()
}

// Select returns the services that a selection stands for.
func (c *Client) Select(ctx context.Context, selection Selection) ([]string, error) {
	answer, err := call[Lines](ctx, c, http.MethodGet, "/v1/s6/selection?"+selection.query())
	return answer.Lines, err
}

// Change starts or stops a selection and what is related to it, and waits for the result.
func (c *Client) Change(ctx context.Context, selection Selection) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, "/v1/s6/change?"+selection.query())
	return err
}

// ScanFolders registers the new folders in /run/service and, with prune, removes the services
// whose folders are gone. It returns what is wrong with the folders.
func (c *Client) ScanFolders(ctx context.Context, prune bool) ([]string, error) {
	answer, err := call[Lines](ctx, c, http.MethodPost, fmt.Sprintf("/v1/s6/scan?prune=%t", prune))
	return answer.Lines, err
}

// Halt stops every service at once and ends the supervisor, with the exit code that a script has left.
func (c *Client) Halt(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, "/v1/s6/halt")
	return err
}
