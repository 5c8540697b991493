package profileops

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/profiles/export"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// exportFolder, at the top of the volume, takes the exports for which no file was named.
const exportFolder = "profile-exports"

// selection is what a copy of a profile takes along.
type selection struct {
	secrets, workspaces, checkpoints bool
	// output is the file being written, which may be inside the profile.
	output fs.FileInfo
}

// Include says what an export has besides the profile's own files and its workspaces.
type Include struct{ Secrets, Checkpoints bool }

// Export writes a profile and its workspaces as a gzipped tar.
func (o *Ops) Export(ctx context.Context, p profiles.Profile, w io.Writer, include Include) (export.Report, error) {
	chosen := selection{secrets: include.Secrets, workspaces: true, checkpoints: include.Checkpoints}
	if include.Checkpoints {
		release, err := checkpoint.Hold(ctx, p.Home)
		if err != nil {
			return export.Report{}, fmt.Errorf("cannot export the checkpoints of %s: %w", p.Name, err)
		}
		defer release()
	}
	if f, ok := w.(*os.File); ok {
		chosen.output, _ = f.Stat()
	}
	o.sweepExports()
	buffered := bufio.NewWriterSize(w, 64<<10)
	compressed, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return export.Report{}, err
	}
	report, err := o.pack(ctx, compressed, p, chosen)
	if err != nil {
		// The stream is left without its end, so that no import accepts it.
		return report, fmt.Errorf("cannot export %s: %w", p.Name, err)
	}
	if dir := readable(p).SandboxDir; within(p.Home, dir) == "" {
		report.LeftOut = append(report.LeftOut, export.Omission{Path: dir, Reason: "terminal.sandbox_dir is outside the profile"})
	}
	if where := backend.RemoteWorkspaces(ctx, o.owner(p), readable(p)); where != "" {
		report.LeftOut = append(report.LeftOut, export.Omission{Path: "sandboxes", Reason: "workspaces are " + where})
	}
	return report, errors.Join(compressed.Close(), buffered.Flush())
}

// ExportPath returns a new file name on the volume for an export of this profile.
func (o *Ops) ExportPath(p profiles.Profile) (string, error) {
	dir := filepath.Join(string(o.volume), exportFolder)
	return filepath.Join(dir, p.Name+"-"+time.Now().UTC().Format("20060102-150405")+".tar.gz"), safefile.MkdirAll(dir, 0o700)
}

// ExportFile is Export to a file that only its owner can read. A failure leaves an older file whole.
func (o *Ops) ExportFile(ctx context.Context, p profiles.Profile, path string, include Include) (export.Report, error) {
	if info, err := safefile.Stat(path); err == nil && !info.Mode().IsRegular() {
		return export.Report{}, fmt.Errorf("%s is not a file; name one, or use -o - for standard output", path)
	}
	f, err := createPartialExport(path)
	if err != nil {
		return export.Report{}, fmt.Errorf("cannot write %s: %w; name another file, or use -o - and redirect the output", path, cause(err))
	}
	defer safefile.Remove(f.Name()) //nolint:errcheck // It has its final name by then, unless something failed.
	defer f.Close()                 // It stays locked until it has its name, and Sync reports what Close would.
	report, err := o.Export(ctx, p, f, include)
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		return report, err
	}
	if err := safefile.Rename(f.Name(), path); err != nil {
		return report, err
	}
	return report, safefile.SyncDir(filepath.Dir(path))
}

func (o *Ops) pack(ctx context.Context, w io.Writer, p profiles.Profile, chosen selection) (export.Report, error) {
	s, err := settings.LoadPartly(p.Home)
	var secret secretFiles
	if !chosen.secrets {
		if err == nil {
			secret, err = findSecretFiles(p, s)
		}
		if err != nil {
			return export.Report{}, fmt.Errorf("there is no telling which files are secret until this is mended, or --with-secrets is given: %w", err)
		}
	}
	sandboxes := within(p.Home, s.SandboxDir)
	exclude := func(path string, info fs.FileInfo) string {
		top := !strings.Contains(path, "/")
		switch {
		case chosen.output != nil && os.SameFile(info, chosen.output):
			return "this archive"
		case isPartialExport(info.Name()):
			return "an unfinished export"
		case top && runFileReason(path) != "", sandboxes != "" && backend.IsRunState(within(sandboxes, path)):
			return runState
		case p.Name == profiles.Default && slices.Contains([]string{"profiles", "logs", trashFolder, exportFolder, profiles.PauseFolder, paths.SocketsFolder, ".install-id", "lost+found"}, path):
			return "belongs to the whole volume"
		case !chosen.secrets && secret.has(path, info):
			return "secrets; --with-secrets includes them"
		case !chosen.workspaces && slices.Contains([]string{sandboxes, "sandboxes", "logs"}, path):
			return "a clone starts with its own"
		case !chosen.checkpoints && within(checkpoint.Folder, path) != "":
			return "checkpoints; --with-checkpoints includes them"
		}
		return ""
	}
	rootFiles := backend.OpenRootFiles(o.owner(p))
	defer rootFiles.Close(ctx)
	report, err := export.Pack(ctx, w, export.Source{
		Name: p.Name, Home: p.Home, Exclude: exclude, Follow: []string{"config.yaml", ".env"},
		Sandboxes: sandboxes, ReadAsRoot: rootFiles.ReadTar,
	})
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; give it to the service user (uid %d), or move it out of %s", err, os.Getuid(), p.Home)
	}
	return report, err
}

const runState = "state of a run"

func runFileReason(name string) string {
	if profiles.RunFile(name) || name == settings.RecordName {
		return runState
	}
	return ""
}

// within returns path relative to dir, or nothing when it lies outside.
func within(dir, path string) string {
	if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return ""
}
