// Package mcp offers a profile's sandbox to a model as a few MCP tools, over stdio and
// streamable HTTP. Results are plain text, sized for a context window, and say what to do next.
package mcp

import (
	"context"
	"errors"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/version"
)

const instructions = `These tools work in a Linux sandbox of your own, not on the user's machine. ` +
	`The shell's folder, its exported variables and background jobs last from one call to the next. ` +
	`Keep your work in the folder where the shell starts (usually /workspace). ` +
	`A relative path starts at the shell's current folder, in every tool.`

// tools holds the handlers.
type tools struct {
	service sandbox.Service
}

// caller is what a transport passes to a tool's handler.
type caller struct {
	task string
	// ctx is cancelled when the client no longer waits for the result.
	ctx context.Context
}

type callerKey struct{}

// invocation is one call of a tool.
type invocation struct {
	task string
	// progress tells the client about a slow step, if it asked for that.
	progress func(line string)
	// show adds content to the result, before its text.
	show func(sdk.Content)
}

func (in invocation) at(path string) sandbox.Path { return sandbox.Path{Task: in.task, Path: path} }

func newServer(service sandbox.Service) *sdk.Server {
	server := sdk.NewServer(
		&sdk.Implementation{Name: "hermes-sandbox", Title: "Hermes sandbox", Version: version.Version},
		&sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}},
	)
	t := &tools{service: service}
	reads := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	edits := &sdk.ToolAnnotations{OpenWorldHint: new(false)}
	add(server, &sdk.Tool{Name: "terminal", Title: "Run a command", Description: terminalHelp}, t.terminal)
	add(server, &sdk.Tool{Name: "process", Title: "Manage background jobs", Description: processHelp, Annotations: edits}, t.process)
	add(server, &sdk.Tool{Name: "read_file", Title: "Read a file", Description: readHelp, Annotations: reads}, makingTask(service, t.readFile))
	add(server, &sdk.Tool{Name: "write_file", Title: "Write a file", Description: writeHelp, Annotations: edits}, t.writeFile)
	add(server, &sdk.Tool{Name: "patch", Title: "Edit a file", Description: patchHelp, Annotations: edits}, makingTask(service, t.patch))
	add(server, &sdk.Tool{Name: "search_files", Title: "Search files", Description: searchHelp, Annotations: reads}, makingTask(service, t.search))
	add(server, &sdk.Tool{Name: "ports", Title: "Show a server to the user", Description: portsHelp}, t.ports)
	add(server, &sdk.Tool{Name: "checkpoint", Title: "Save and undo", Description: checkpointHelp, Annotations: edits}, makingTask(service, t.checkpoint))
	return server
}

// handler carries out a tool's call.
type handler[Args any] func(context.Context, invocation, Args) (string, error)

// makingTask lets a read be a task's first call. The Service refuses that as a likely typo, but here the task
// comes from the client's settings, and a model usually looks around before it runs anything.
func makingTask[Args any](service sandbox.Service, handle handler[Args]) handler[Args] {
	return func(ctx context.Context, in invocation, args Args) (string, error) {
		text, err := handle(ctx, in, args)
		if failure, ok := errors.AsType[*sandbox.Error](err); !ok || failure.Message != sandbox.ErrUnknownTask(in.task).Error() {
			return text, err
		}
		if _, err := service.Exec(ctx, sandbox.Command{Task: in.task, Line: ":", Stateless: true}, sandbox.Streams{Progress: in.progress}); err != nil {
			return "", err
		}
		return handle(ctx, in, args)
	}
}

// add registers a tool. A handler's error reaches the model as a result with IsError set.
func add[Args any](server *sdk.Server, tool *sdk.Tool, handle handler[Args]) {
	schema := schemaFor[Args]()
	tool.InputSchema = schema
	server.AddTool(tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		from, ok := ctx.Value(callerKey{}).(caller)
		if !ok {
			return nil, errors.New("the call reached the server without its task, and nothing was done")
		}
		ctx, cancel := context.WithCancel(audit.WithVia(ctx, audit.ViaMCP))
		defer cancel()
		defer context.AfterFunc(from.ctx, cancel)()

		var text string
		var shown []sdk.Content
		args, err := decode[Args](schema, req.Params.Arguments)
		if err == nil {
			progress, stop := startProgress(ctx, req)
			defer stop()
			text, err = handle(ctx, invocation{task: from.task, progress: progress, show: func(c sdk.Content) { shown = append(shown, c) }}, args)
		}
		if err != nil {
			text = err.Error()
		}
		return &sdk.CallToolResult{Content: append(shown, &sdk.TextContent{Text: bounded(text)}), IsError: err != nil}, nil
	})
}
