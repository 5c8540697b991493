package docker

import (
	"context"
	"path"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
)

// resolveTargets finds where the image's links send the mounts that the settings ask for. It has
// no entry for a target that stays as it is.
func (c *connection) resolveTargets(ctx context.Context, im spec.Image) (map[string]string, error) {
	targets := c.spec.LinkedTargets()
	if len(targets) == 0 {
		return nil, nil
	}
	id, err := c.createHelper(ctx, im, []string{"true"}, nil)
	if err != nil {
		return nil, failed("make a container to read "+im.Ref, err)
	}
	defer c.discard(ctx, id, id)
	resolved := map[string]string{}
	for _, target := range targets {
		end, err := followLinks(target, c.statIn(ctx, id))
		if err != nil {
			return nil, err
		}
		if end != target && end != "/" && !hostpath.Within(sandbox.SandboxdDir, end) && !strings.Contains(end, ":") {
			resolved[target] = end
		}
	}
	return resolved, nil
}

func (b *Backend) statIn(ctx context.Context, id string) func(string) (container.PathStat, error) {
	return func(name string) (container.PathStat, error) {
		return call(ctx, b.engine, changeTimeout, func(ctx context.Context, api *client.Client) (container.PathStat, error) {
			return api.ContainerStatPath(ctx, id, name)
		})
	}
}

// followLinks resolves a clean absolute path as far as it exists. The engine's stat gives a link's final target.
func followLinks(target string, stat func(string) (container.PathStat, error)) (string, error) {
	end, names := "/", strings.Split(target[1:], "/")
	for i, name := range names {
		found, err := stat(path.Join(end, name))
		switch {
		case unanswered(err):
			return "", err
		case err != nil: // The engine makes the rest, or says why it cannot.
			return path.Join(end, path.Join(names[i:]...)), nil //nolint:nilerr // See above.
		case path.IsAbs(found.LinkTarget):
			end = path.Clean(found.LinkTarget)
		default:
			end = path.Join(end, name)
		}
	}
	return end, nil
}
