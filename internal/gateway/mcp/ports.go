package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
)

const portsHelp = `Show the user a web server that runs in the sandbox (127.0.0.1 is enough).
list: what listens. expose: a link for their browser; anyone who has it gets in. unexpose: revoke the port's links.`

const (
	actionExpose   = "expose"
	actionUnexpose = "unexpose"
)

type portsArgs struct {
	Action  string   `json:"action" jsonschema:"What to do."`
	Port    int      `json:"port,omitempty" jsonschema:"Needed for all but list."`
	Seconds *float64 `json:"seconds,omitempty" jsonschema:"How long the link lasts. Default: 3600."`
}

func (portsArgs) actions() []any { return []any{actionList, actionExpose, actionUnexpose} }

func (t *tools) ports(ctx context.Context, in invocation, args portsArgs) (string, error) {
	switch {
	case args.Action == actionList:
		return t.listPorts(ctx, in.task)
	case args.Port == 0:
		return "", fmt.Errorf("%s needs the port; action=list shows what listens", args.Action)
	case args.Action == actionUnexpose:
		revoked, err := t.service.Unexpose(ctx, sandbox.LinkFilter{Task: in.task, Port: args.Port})
		if sandbox.CodeOf(err) == sandbox.CodeNotFound {
			return "", fmt.Errorf("port %d has no link; action=list shows the links", args.Port)
		}
		return fmt.Sprintf("Revoked %s to port %d.", plural(len(revoked), "link"), args.Port), err
	}
	link, err := t.service.Expose(ctx, sandbox.Endpoint{Task: in.task, Port: args.Port}, httpapi.LinkRequest{Seconds: args.Seconds}.Life())
	if sandbox.CodeOf(err) == sandbox.CodePortClosed {
		return "", fmt.Errorf("nothing listens on port %d; start the server with the terminal tool and background=true, and see its port with action=list", args.Port)
	} else if err != nil {
		return "", err
	}
	var text report
	text.block(link.URL)
	text.note(fmt.Sprintf("for the user's browser, for %s; from the sandbox use localhost:%d", link.ExpiresAt.Sub(link.CreatedAt), link.Port))
	return text.String(), nil
}

func (t *tools) listPorts(ctx context.Context, task string) (string, error) {
	ports, err := t.service.Ports(ctx, task)
	if err != nil {
		return "", err
	}
	links, err := t.service.Links(ctx)
	if err != nil {
		return "", err
	}
	var text report
	if len(ports) == 0 {
		text.block("Nothing listens yet. Give a server that has just started a moment, or start one with the terminal tool and background=true.")
	}
	for _, port := range ports {
		line := fmt.Sprintf("%d  %s", port.Port, strings.Join(port.Addresses, ", "))
		if port.PID != 0 {
			line += fmt.Sprintf("  %s (pid %d)", port.Process, port.PID)
		}
		text.block(line)
	}
	for _, link := range links {
		if link.Task == cmp.Or(task, sandbox.DefaultTask) {
			text.note(fmt.Sprintf("link to port %d, for another %s: %s", link.Port, rounded(time.Until(link.ExpiresAt)), link.URL))
		}
	}
	return text.String(), nil
}
