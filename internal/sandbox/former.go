package sandbox

import (
	"context"
	"maps"
	"slices"

	"hermes-supervisor/internal/sandbox/settings"
)

// Optional is implemented by a Backend that can tell, without asking its engine, that it has no sandboxes.
type Optional interface {
	Unused() bool
}

// IsUnused reports whether a backend is known to have no sandboxes.
func IsUnused(backend Backend) bool {
	optional, ok := backend.(Optional)
	return ok && optional.Unused()
}

// formerBackends lists the backends that the settings do not choose, and that may still have sandboxes.
// Their engines may be gone for good, so a failure to list or reap there fails nothing.
func (p *Pool) formerBackends(s settings.Settings) (former []Backend) {
	for _, name := range slices.Sorted(maps.Keys(p.config.Backends)) {
		if backend := p.config.Backends[name]; name != s.Backend && !IsUnused(backend) {
			former = append(former, backend)
		}
	}
	return former
}

func (p *Pool) listFormer(ctx context.Context, s settings.Settings, all bool) (list []Sandbox) {
	for _, backend := range p.formerBackends(s) {
		found, _ := backend.List(ctx, s, all)
		list = append(list, found...)
	}
	return list
}

func (p *Pool) reapFormer(ctx context.Context, s settings.Settings, opts ReapOptions) (reaped []Sandbox) {
	for _, backend := range p.formerBackends(s) {
		found, _ := backend.Reap(ctx, s, opts)
		reaped = append(reaped, found...)
	}
	return reaped
}

// resetFormer removes a task's sandboxes on the former backends, and leaves their folders.
func (p *Pool) resetFormer(ctx context.Context, s settings.Settings, task string) error {
	for _, backend := range p.formerBackends(s) {
		if found, _ := backend.List(ctx, s, false); slices.ContainsFunc(found, func(box Sandbox) bool { return box.Task == task }) {
			if err := backend.Reset(ctx, s, task, false); err != nil {
				return coded(err)
			}
		}
	}
	return nil
}
