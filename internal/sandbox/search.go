package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/search"
)

// Search implements Service.
func (p *Pool) Search(ctx context.Context, at Path, query search.Query) (search.Result, error) {
	compiled, err := search.Compile(query)
	if err != nil {
		return search.Result{}, Errorf(CodeInvalid, "%w", err)
	}
	lines := []search.Line{}
	add := func(line search.Line) { lines = append(lines, line) }
	done, err := p.doFile(ctx, wire.OpSearch, at, operation{request: wire.Request{Search: query}, entry: collect(add)})
	if CodeOf(err) == CodeOutdated {
		return p.searchFromOutside(ctx, at, compiled)
	}
	if err != nil {
		return search.Result{}, err
	}
	done.Search.Lines = lines
	return done.Search, nil
}

// searchFromOutside serves a sandboxd that has no search operation, at the cost of a request for each file.
func (p *Pool) searchFromOutside(ctx context.Context, at Path, compiled *search.Search) (search.Result, error) {
	root, err := p.Stat(ctx, at)
	if err != nil {
		return search.Result{}, err
	}
	return compiled.Run(ctx, remoteTree{ctx: ctx, pool: p, task: at.Task}, root.Path, at.Path)
}

// remoteTree is a sandbox's files, through the operations that every sandboxd has.
type remoteTree struct {
	ctx  context.Context // It is the one search's that the tree serves.
	pool *Pool
	task string
}

func (t remoteTree) Type(path string) (fs.FileMode, error) {
	file, err := t.pool.Stat(t.ctx, Path{Task: t.task, Path: path})
	return modeOf(file.Type), treeError(err)
}

func (t remoteTree) List(path string, each func([]search.Entry) error) error {
	files, err := t.pool.ListFolder(t.ctx, Path{Task: t.task, Path: path})
	if err != nil {
		return treeError(err)
	}
	entries := make([]search.Entry, len(files))
	for i, file := range files {
		entries[i] = search.Entry{Name: file.Name, Type: modeOf(file.Type)}
	}
	return each(entries)
}

func (t remoteTree) Read(path string, w io.Writer) error {
	return treeError(t.pool.ReadFile(t.ctx, Path{Task: t.task, Path: path}, w))
}

func modeOf(kind FileType) fs.FileMode {
	switch kind {
	case TypeFile:
		return 0
	case TypeFolder:
		return fs.ModeDir
	case TypeLink:
		return fs.ModeSymlink
	default:
		return fs.ModeIrregular
	}
}

// treeError tells the sandbox's failure from one file's, and from the writer's.
func treeError(err error) error {
	failure, ours := errors.AsType[*Error](err)
	if !ours {
		return err
	}
	switch failure.Code {
	case CodeNotFound, CodePermission, CodeIsFolder, CodeNotFolder, CodeInvalid, CodeTooLarge:
		return err
	default:
		return fmt.Errorf("%w: %w", search.ErrTreeLost, err)
	}
}
