package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/wire"
)

// extraFile goes into sandboxd's folder beside the program.
type extraFile struct {
	name    string
	content []byte
	mode    int64
}

// hiddenOf is hidden for a container that exists. One that was made under other settings has other mounts, and gets nothing.
func (c *connection) hiddenOf(ctx context.Context, id string) (*hiddenFiles, error) {
	found, err := c.inspect(ctx, id)
	if err != nil || !c.spec.Matches(found.Config.Labels, found.HostConfig) {
		return &hiddenFiles{}, err
	}
	image, err := c.inspectImage(ctx, found.Image)
	if unanswered(err) {
		return nil, err
	} else if err != nil {
		return &hiddenFiles{}, nil // A container outlives an image that was removed by force.
	}
	im := imageOf(found.Config.Image, image)
	im.StandIn = found.Config.Labels[spec.LabelStandIn] != ""
	return c.hidden(ctx, im)
}

// setupFiles returns the wire.Setup for a container, with its archives.
func (c *connection) setupFiles(files *hiddenFiles, user string) ([]extraFile, error) {
	isOurs := func(file string) bool { return !c.spec.ReadOnly() && !c.spec.IsMounted("/", file) }
	plan := wire.Setup{Open: c.spec.Closed(user, files.image), TrustGit: isOurs("/etc/gitconfig"), UserFills: !spec.IsRoot(user)}
	mode := int64(0o600)
	if plan.UserFills {
		mode = 0o644
	}
	if a := files.account; a != nil && isOurs("/etc/passwd") && isOurs("/etc/group") {
		plan.Account = &wire.Account{UID: a.Uid, GID: a.Gid, Home: spec.Home}
	}
	extra := []extraFile{{name: wire.SetupDoneName, mode: 0o600}}
	for _, target := range c.spec.TmpfsTargets(files.image) {
		folder := files.folders[target]
		if folder.archive == nil || folder.top == nil || folder.entries == 0 && folder.top.Uid == 0 {
			continue
		}
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		if err := errors.Join(c.copyFolder(w, bytes.NewReader(folder.archive), files, target, "."), w.Close()); err != nil {
			return nil, err
		}
		extra = append(extra, extraFile{wire.SetupArchive(len(plan.Fill)), archive.Bytes(), mode})
		plan.Fill = append(plan.Fill, target)
	}
	text, err := json.Marshal(plan)
	return append(extra, extraFile{wire.SetupName, text, mode}), err
}
