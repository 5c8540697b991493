package overlay

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
)

// Follow keeps the scan folder in step with the registered services. It never blocks.
func (o *Overlay) Follow(effect services.Effect) {
	if o.tools == "" {
		return
	}
	switch e := effect.(type) {
	case services.Registered:
		if _, is := paths.SandboxProfile(e.Spec.Name); is {
			return // It is no service of the image's, and an agent lists this folder.
		}
		entry := filepath.Join(o.scanDir, e.Spec.Name)
		if s, _ := o.service(e.Spec.Name); s.Listed {
			o.onDisk(func() error { return os.Symlink(e.Spec.Process.Dir, entry) })
		} else {
			o.onDisk(func() error { return os.Mkdir(entry, 0o755) })
		}
	case services.Unregistered:
		o.onDisk(func() error { return syscall.Rmdir(filepath.Join(o.scanDir, e.Name)) })
	}
}

// yieldToStarts holds back the work under /run until the last of many services has been started,
// since on few processors it would slow them. The limit is below the time after
// which the worker pool takes a job for stuck.
func (o *Overlay) yieldToStarts(ctx context.Context) {
	const many, limit = 32, 1500 * time.Millisecond
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.tools == "" || len(o.Own) < many {
		return
	}
	last := o.Own[len(o.Own)-1].Name
	o.disk.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		_, _ = o.loop.Await(ctx, last, func(s services.Status) bool { return s.PID != 0 || s.LastExit != nil }) // Either way it is time.
	})
}

// onDisk queues work under /run, with root's rights. No service depends on it, and the commands
// know a service by its name where there is no entry, so a failure is passed over.
func (o *Overlay) onDisk(work func() error) {
	o.disk.Go(func() { _ = privilege.AsRoot(work) })
}
