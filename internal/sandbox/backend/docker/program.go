package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
)

func (c *connection) copySandboxd(ctx context.Context, id string, extra ...extraFile) error {
	// With a read-only root the engine takes files only for a folder that is a volume.
	into, prefix := "/", sandbox.SandboxdDir[1:]
	if c.spec.ReadOnly() {
		into, prefix = sandbox.SandboxdDir, ""
	}
	archive, err := c.sandboxdArchive(prefix, extra...)
	if err != nil {
		return mark(sandbox.Errorf(sandbox.CodeFailed, "cannot read sandboxd, which must lie beside this program: %w", err), errNotSetUp)
	}
	defer archive.Close()
	return failed("copy sandboxd into the sandbox", c.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
		return api.CopyToContainer(ctx, id, into, archive, container.CopyToContainerOptions{AllowOverwriteDirWithFile: true})
	}))
}

// sandboxdArchive streams the program from its file, so that a gateway never holds it in memory.
func (b *Backend) sandboxdArchive(prefix string, extra ...extraFile) (io.ReadCloser, error) {
	name, err := b.sandboxd()
	if err != nil {
		return nil, err
	}
	program, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := program.Stat()
	headers := []tar.Header{{Typeflag: tar.TypeDir, Name: path.Join(prefix, path.Base(sandbox.StateDir)) + "/", Mode: 0o1777}}
	if prefix != "" {
		headers = slices.Insert(headers, 0, tar.Header{Typeflag: tar.TypeDir, Name: prefix + "/", Mode: 0o755})
	}
	if err != nil {
		return nil, errors.Join(err, program.Close())
	}
	contents := map[string][]byte{}
	for _, file := range extra {
		headers = append(headers, tar.Header{Name: path.Join(prefix, file.name), Mode: file.mode, Size: int64(len(file.content))})
		contents[path.Join(prefix, file.name)] = file.content
	}
	headers = append(headers, tar.Header{Name: path.Join(prefix, path.Base(sandbox.SandboxdPath)), Mode: 0o755, Size: info.Size()})
	var start bytes.Buffer
	w := tar.NewWriter(&start)
	for _, header := range headers {
		header.ModTime = info.ModTime().Truncate(time.Second)
		err := w.WriteHeader(&header)
		if content := contents[header.Name]; err == nil && len(content) > 0 {
			_, err = w.Write(content)
		}
		if err != nil {
			return nil, errors.Join(err, program.Close())
		}
	}
	const block = 512
	end := make([]byte, -info.Size()&(block-1)+2*block) // the file's padding, then the archive's end
	return readCloser{io.MultiReader(&start, program, bytes.NewReader(end)), program.Close}, nil
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }
