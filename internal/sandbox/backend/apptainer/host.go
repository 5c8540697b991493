package apptainer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/install"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
	"hermes-supervisor/internal/sandbox/backend/stdio"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

// The files in an instance's folder. They lie beside the folders that it mounts, out of its reach.
const (
	recordName = "record.json"
	// stoppedName is made when the instance is first seen to have gone.
	stoppedName = "stopped"
)

// host is the lifecycle.Host for this machine.
type host struct {
	profile  driver.Profile
	sandboxd string
}

func (h *host) stateDir() string { return filepath.Join(h.profile.Home, "sandboxes", stateFolder) }

func (h *host) runDir(instance string) string {
	return filepath.Join(h.stateDir(), "instances", instance)
}

// instanceName is the same in every process of the install. A copy of the volume has other folders, and other names.
func (h *host) instanceName(box lifecycle.Box) (string, error) {
	id, err := install.Of(h.profile.Volume).ID()
	if err != nil {
		return "", err
	}
	home, err := safefile.EvalSymlinks(h.profile.Home)
	return "hermes-" + naming.Hash(id, home, naming.Clean(box.Task), box.Process), err
}

func (*host) Reach(context.Context) error {
	_, err := findProgram()
	return err
}

// running lists the names of this user's instances.
func (h *host) running(ctx context.Context) (names []string, err error) {
	output, err := h.run(ctx, queryTimeout, nil, "instance", "list", "--json")
	var list struct {
		Instances []struct {
			Name string `json:"instance"`
		} `json:"instances"`
	}
	if err == nil {
		err = json.Unmarshal([]byte(output), &list)
	}
	for _, instance := range list.Instances {
		names = append(names, instance.Name)
	}
	return names, failed(sandbox.CodeNoEngine, "list Apptainer's instances", err)
}

// List knows only the profile's own, since their records are in its folder.
func (h *host) List(ctx context.Context, _ bool) (boxes []lifecycle.Box, err error) {
	entries, _ := safefile.ReadDir(h.runDir("")) // It appears with the first sandbox.
	if len(entries) == 0 {
		return nil, h.Reach(ctx)
	}
	names, err := h.running(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		var box lifecycle.Box
		text, _ := safefile.Read(filepath.Join(h.runDir(entry.Name()), recordName)) // Start mends a folder without one.
		if json.Unmarshal(text, &box) != nil {
			continue
		}
		own, err := h.instanceName(box)
		if err != nil {
			return nil, err
		}
		box.Name, box.Profile, box.State = own, h.profile.Name, sandbox.StateRunning
		if own != entry.Name() { // The profile was copied or moved, so the instance that its folder names is not its own.
			if safefile.Rename(h.runDir(entry.Name()), h.runDir(own)) != nil {
				continue
			}
		}
		if !slices.Contains(names, box.Name) {
			box.State, box.Stopped = lifecycle.StateExited, h.stoppedAt(box)
		}
		box.Sleeping = box.Sleeping && box.State == lifecycle.StateExited
		boxes = append(boxes, box)
	}
	return boxes, nil
}

func (h *host) stoppedAt(box lifecycle.Box) time.Time {
	mark := filepath.Join(h.runDir(box.Name), stoppedName)
	if info, err := safefile.Stat(mark); err == nil {
		return info.ModTime()
	}
	_ = safefile.WriteFile(mark, nil, 0o600) // Without it, the sandbox is only kept for longer.
	return time.Now()
}

func (h *host) Start(ctx context.Context, s settings.Settings, box lifecycle.Box, report func(sandbox.Event)) (_ lifecycle.Box, err error) {
	if box.Name, err = h.instanceName(box); err != nil {
		return box, err
	}
	flags, err := h.mountFlags(s, box)
	if err != nil {
		return box, err
	}
	image, err := h.localImage(ctx, s, report)
	if err != nil {
		return box, err
	}
	dir, isNew := h.runDir(box.Name), box.State != lifecycle.StateExited
	if isNew {
		if err := h.Remove(ctx, box); err != nil { // Its folder may have been deleted under an earlier one.
			return box, err
		}
	}
	box.Image, box.Limits, box.Unlimited = imageOf(s), wantedLimits(s), ""
	if err := h.prepare(s, box); err != nil {
		return box, fmt.Errorf("cannot make the sandbox's folders: %w", err)
	}
	flags = slices.Concat([]string{"instance", "start", "--containall", "--no-privs", "--no-mount=hostfs,cwd", "--workdir=" + dir + "/scratch"}, h.commonFlags(s, box), flags)
	if !s.Network {
		flags = append(flags, "--net", "--network=none")
	}
	_, err = h.run(ctx, startTimeout, nil, slices.Concat(flags, limitFlags(s), []string{image, box.Name})...)
	if err != nil && len(limitFlags(s)) > 0 && isAboutLimits(err) {
		box.Unlimited = err.Error()
		if err = h.save(box); err == nil {
			_, err = h.run(ctx, startTimeout, nil, append(flags, image, box.Name)...)
		}
	}
	if err != nil && isNew {
		_ = h.Remove(context.WithoutCancel(ctx), box) // The first failure is the one to report.
	}
	_ = safefile.Remove(filepath.Join(dir, stoppedName)) // Most have none.
	return box, failed(sandbox.CodeFailed, "start an Apptainer instance of "+box.Image, err)
}

// isAboutLimits goes by Apptainer's words, since nothing tells beforehand whether it can set any.
func isAboutLimits(err error) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc([]string{"cgroup", "dbus", "d-bus", "systemd", "unknown flag"}, func(word string) bool { return strings.Contains(text, word) })
}

// prepare makes what an instance mounts, and its record, so that one whose start is cut off is found again.
func (h *host) prepare(s settings.Settings, box lifecycle.Box) error {
	dir, files := h.runDir(box.Name), h.filesDir(s, box)
	if err := removeFolder(dir + "/scratch"); err != nil {
		return err
	}
	for _, folder := range []string{dir + "/program/state", dir + "/state", dir + "/scratch", files + "/workspace", files + "/home"} {
		if err := safefile.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	return errors.Join(h.copySandboxd(box), h.save(box))
}

func (h *host) save(box lifecycle.Box) error {
	record, err := json.Marshal(box)
	if err != nil {
		return err
	}
	return safefile.Write(filepath.Join(h.runDir(box.Name), recordName), record, 0o600)
}

// copySandboxd gives the instance a copy of its own, which an upgrade of this install does not pull from under it.
func (h *host) copySandboxd(box lifecycle.Box) error {
	source, err := os.Open(h.sandboxd)
	if err != nil {
		return fmt.Errorf("cannot read sandboxd, which must lie beside this program: %w", err)
	}
	defer source.Close()
	target := filepath.Join(h.runDir(box.Name), "program", filepath.Base(sandbox.SandboxdPath))
	draft, err := safefile.Open(target+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, source)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return safefile.Rename(target+".new", target)
}

func (h *host) Attach(ctx context.Context, s settings.Settings, box lifecycle.Box, reinstall bool) (io.ReadWriteCloser, string, error) {
	if reinstall {
		if err := h.copySandboxd(box); err != nil {
			return nil, "", err
		}
	}
	cmd, err := h.command(context.WithoutCancel(ctx), nil, slices.Concat([]string{"--quiet", "exec", "--pwd=/"}, h.commonFlags(s, box),
		[]string{"instance://" + box.Name, sandbox.SandboxdPath, "attach", sandbox.StateDir + "/server"})...)
	if err != nil {
		return nil, "", err
	}
	stream, err := stdio.Start(cmd)
	if err != nil {
		return nil, "", err
	}
	return stream, settings.Workspace, nil
}

// Stop must not depend on the disk, so it stops an instance whose record it cannot save.
func (h *host) Stop(ctx context.Context, box lifecycle.Box) error {
	unsaved := failed(sandbox.CodeFailed, "keep the stopped sandbox from being reaped later", h.save(box))
	return errors.Join(h.stopInstance(ctx, box), unsaved)
}

func (h *host) Remove(ctx context.Context, box lifecycle.Box) error {
	if err := h.stopInstance(ctx, box); err != nil {
		return err
	}
	return removeFolder(h.runDir(box.Name))
}

func (h *host) stopInstance(ctx context.Context, box lifecycle.Box) error {
	// Stopping fails for an instance that has gone, so the list decides.
	_, failure := h.run(ctx, stopTimeout, nil, "instance", "stop", "--force", box.Name)
	if failure != nil {
		if names, err := h.running(ctx); err != nil {
			return err
		} else if slices.Contains(names, box.Name) {
			return failed(sandbox.CodeFailed, "stop the instance "+box.Name, failure)
		}
	}
	return nil
}

func (*host) HasFiles(_ context.Context, s settings.Settings, task string) (bool, error) {
	_, err := safefile.Stat(taskDir(s, task))
	return !errors.Is(err, fs.ErrNotExist), nil
}

func (*host) Purge(_ context.Context, s settings.Settings, task string) error {
	if task == "" {
		return nil
	}
	return removeFolder(taskDir(s, task))
}

// removeFolder also removes what a command has made read-only, as Go does its modules.
func removeFolder(dir string) error {
	if safefile.RemoveAll(dir) == nil {
		return nil
	}
	root, err := safefile.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700) // The removal reports what is still in its way.
		}
		return nil
	})
	return safefile.RemoveAll(dir)
}
