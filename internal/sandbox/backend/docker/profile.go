package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

// RemoveProfile implements driver.Driver. A container left behind would serve the next profile of
// this name with the wrong workspace, so only a profile without any may do without the engine.
func (b *Backend) RemoveProfile(ctx context.Context, s settings.Settings, removal driver.Removal) error {
	err := b.removeProfile(ctx, removal.Purge)
	if sandbox.CodeOf(err) != sandbox.CodeNoEngine || removal.Warn == nil {
		return err
	}
	mayHaveSandbox := s.Partial() || exists(s.SandboxDir) || !s.Persistent || s.MountCwd || len(s.Volumes) > 0
	switch {
	case s.Backend != name && !s.Partial() && !exists(spec.TasksFolder(s)) && b.RemoteWorkspaces(s) == "": // Its sandboxes are another backend's.
	case !mayHaveSandbox && b.RemoteWorkspaces(s) != "":
		removal.Warn(fmt.Sprintf("any sandbox of %s stays on the engine: %v", b.opts.Profile, err))
	case !mayHaveSandbox:
	case errors.Is(err, fs.ErrNotExist):
		removal.Warn(fmt.Sprintf("this container has no Docker socket, so any sandbox of %s stays on the engine; "+
			"find it with: docker ps -a --filter label=hermes-profile=%[1]s", b.opts.Profile))
	default:
		return err
	}
	return nil
}

func (b *Backend) removeProfile(ctx context.Context, purge bool) error {
	if b.Unused() {
		return nil // This install has never reached an engine.
	}
	p, err := b.locate(ctx)
	if err != nil {
		return err
	}
	found, err := b.list(ctx, b.profileLabels(p))
	if err == nil {
		err = b.removeAll(ctx, found)
	}
	if err != nil {
		return err
	}
	_ = safefile.RemoveAll(b.socketFolders()) // They hold nothing of the profile's.
	return b.removeVolumes(ctx, p, b.profileLabels(p), purge)
}

// RemoteWorkspaces implements driver.Driver.
func (b *Backend) RemoteWorkspaces(s settings.Settings) string {
	if strings.HasPrefix(b.engine.host(), "unix:") || !s.Persistent || exists(spec.TasksFolder(s)) {
		return ""
	}
	return "volumes on the engine at DOCKER_HOST"
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
