package sandbox

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

// Path is a path inside a task's sandbox. A relative one starts at the shell's folder, and "~"
// is the sandbox's home.
type Path struct {
	Task string `json:"task,omitempty"`
	Path string `json:"path"`
}

// FileType is the kind of a file.
type FileType string

// The kinds of file.
const (
	TypeFile   FileType = "file"
	TypeFolder FileType = "folder"
	TypeLink   FileType = "link"
	TypeOther  FileType = "other"
)

// FileInfo describes a file in a sandbox.
type FileInfo struct {
	Name    string    `json:"name"`
	Path    string    `json:"path"` // Absolute.
	Type    FileType  `json:"type"`
	Size    int64     `json:"size"`
	Mode    string    `json:"mode"` // Octal, such as "0644".
	ModTime time.Time `json:"modified_at"`
	Target  string    `json:"target,omitempty"` // Of a link.
}

// A list is held in memory, so it is bounded in entries and in bytes.
const (
	maxEntries   = 100_000
	maxListBytes = 32 << 20
)

// collect returns what decodes a list's entries and hands them to add.
func collect[T any](add func(T)) func(wire.Frame) error {
	var count, size int
	return func(frame wire.Frame) error {
		if count, size = count+1, size+len(frame.Payload); count > maxEntries || size > maxListBytes {
			return Errorf(CodeTooLarge, "too many entries to list (the limit is %d, or %d MB); use a command such as find", maxEntries, maxListBytes>>20)
		}
		entry, err := wire.Decode[T](frame, wire.KindEntry)
		if err == nil {
			add(entry)
		}
		return err
	}
}

func fileFrom(file wire.File) FileInfo {
	info := FileInfo{
		Name: path.Base(file.Path), Path: file.Path, Type: TypeOther, Size: file.Size,
		Mode: fmt.Sprintf("%04o", file.Mode.Perm()), ModTime: time.Unix(0, file.Modified).UTC(), Target: file.Target,
	}
	switch file.Mode.Type() {
	case 0:
		info.Type = TypeFile
	case fs.ModeDir:
		info.Type = TypeFolder
	case fs.ModeSymlink:
		info.Type = TypeLink
	}
	return info
}

func (p *Pool) doFile(ctx context.Context, kind wire.Op, at Path, op operation) (wire.Done, error) {
	switch {
	case len(at.Path) >= syscall.PathMax || strings.ContainsRune(at.Path, 0):
		return wire.Done{}, Errorf(CodeInvalid, "%.60q is not a path: it is too long or holds a NUL byte", at.Path)
	case at.Path == "" && (kind == wire.OpRemove || kind == wire.OpWrite):
		return wire.Done{}, Errorf(CodeInvalid, "the path is empty")
	}
	op.task, op.request.Op, op.request.Path = at.Task, kind, wire.Exact(at.Path)
	op.purpose = purposeOf(kind)
	return p.do(ctx, op)
}

// purposeOf takes a file operation for a read unless it is listed here. A change must reach the sandbox that
// the settings ask for, or it could go to a folder that is about to be dropped.
func purposeOf(kind wire.Op) Purpose {
	switch kind {
	case wire.OpWrite, wire.OpWriteTar:
		return ForWork
	case wire.OpRemove, wire.OpPatch:
		return ForEdit
	default:
		return ForRead
	}
}

// Stat implements Service.
func (p *Pool) Stat(ctx context.Context, at Path) (FileInfo, error) {
	return describedIn(p.doFile(ctx, wire.OpStat, at, operation{}))
}

func describedIn(done wire.Done, err error) (FileInfo, error) {
	if err != nil {
		return FileInfo{}, err
	}
	return fileFrom(done.File), nil
}

// ReadFile implements Service.
func (p *Pool) ReadFile(ctx context.Context, at Path, w io.Writer) error {
	_, err := p.doFile(ctx, wire.OpRead, at, operation{stdout: w})
	return err
}

// WriteFile implements Service.
func (p *Pool) WriteFile(ctx context.Context, at Path, r io.Reader) (FileInfo, error) {
	if strings.HasSuffix(at.Path, "/") {
		return FileInfo{}, Errorf(CodeIsFolder, "cannot write %.200q: a file's path does not end with a slash", at.Path)
	}
	return describedIn(p.doFile(ctx, wire.OpWrite, at, operation{input: r}))
}

// ListFolder implements Service.
func (p *Pool) ListFolder(ctx context.Context, at Path) ([]FileInfo, error) {
	files := []FileInfo{}
	add := func(file wire.File) { files = append(files, fileFrom(file)) }
	if _, err := p.doFile(ctx, wire.OpList, at, operation{entry: collect(add)}); err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b FileInfo) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

// Remove implements Service.
func (p *Pool) Remove(ctx context.Context, at Path, recursive bool) error {
	_, err := p.doFile(ctx, wire.OpRemove, at, operation{request: wire.Request{Recursive: recursive}})
	return err
}

// ReadTar implements Service.
func (p *Pool) ReadTar(ctx context.Context, at Path, w io.Writer) error {
	_, err := p.doFile(ctx, wire.OpReadTar, at, operation{stdout: w})
	return err
}

// WriteTar implements Service.
func (p *Pool) WriteTar(ctx context.Context, at Path, r io.Reader) error {
	_, err := p.doFile(ctx, wire.OpWriteTar, at, operation{input: r})
	return err
}
