package audit

import "context"

// Via is the front that a call came through. It is only a label: nothing depends on it.
type Via string

// The fronts.
const (
	ViaCLI       Via = "cli"
	ViaAPI       Via = "api"
	ViaMCP       Via = "mcp"
	ViaDocker    Via = "docker"
	ViaDashboard Via = "dashboard"
)

type (
	viaKey   struct{}
	agentKey struct{}
)

// WithVia labels the calls that are made with the context.
func WithVia(ctx context.Context, via Via) context.Context {
	return context.WithValue(ctx, viaKey{}, via)
}

// ViaOf returns the context's label. Without one it is ViaCLI.
func ViaOf(ctx context.Context) Via {
	if via, ok := ctx.Value(viaKey{}).(Via); ok {
		return via
	}
	return ViaCLI
}

// AsAgent marks the context of a request from a confined agent, which must not pass for the operator.
func AsAgent(ctx context.Context) context.Context { return context.WithValue(ctx, agentKey{}, true) }

// Claim is WithVia for the word of a client on the socket. A front that it cannot be is ViaCLI.
func Claim(ctx context.Context, via Via) context.Context {
	if via == ViaMCP || via == ViaDocker || via == ViaDashboard && ctx.Value(agentKey{}) == nil {
		return WithVia(ctx, via)
	}
	return WithVia(ctx, ViaCLI)
}
