package overlay

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
)

// Scan makes a service of each new folder in the scan folder. With prune, it first removes the
// services whose entries are gone. It logs what is wrong, and returns that too.
func (o *Overlay) Scan(prune bool) (problems []string) {
	if o.tools == "" && !o.active {
		return nil
	}
	o.turn.Lock()
	defer o.turn.Unlock()
	o.Flush()
	var entries []os.DirEntry
	_ = privilege.AsRoot(func() (err error) { // Where /run cannot be written, there is nothing to find.
		entries, err = os.ReadDir(paths.S6Scan)
		return err
	})
	if prune && entries != nil {
		o.prune(entries)
	}
	for _, entry := range entries {
		name := entry.Name()
		s, known := o.service(name)
		if strings.HasPrefix(name, ".") || s.Listed || o.isGateway(name) {
			continue
		}
		set := o.reader.Scanned(filepath.Join(paths.S6Scan, name))
		if known && o.entries[name] != nil {
			if len(set.Services) == 0 || sameFolder(s, set.Services[0]) {
				continue
			}
			o.drop(name)
		}
		set = o.claim(set)
		for _, problem := range set.Problems {
			problems = append(problems, problem.String())
			o.Log.Warn().Msg(problem.String())
		}
		if len(set.Services) > 0 {
			o.registerFolders(set, paths.S6Scan)
			o.noteEntry(name, set.Services[0].Spec)
		}
	}
	return problems
}

// isGateway reports whether a name is that of a profile's gateway. An agent that makes a profile
// also makes a folder for it, which only stands for the service that the profile has already.
func (o *Overlay) isGateway(name string) bool {
	if _, gateway := paths.GatewayProfile(name); !gateway || !o.Gateways {
		return false
	}
	_, err := o.loop.Status(name)
	return err == nil
}

// sameFolder reports whether a service can go on as it is. It cannot once its entry leads
// elsewhere, or another user can write it.
func sameFolder(old, now folders.Service) bool {
	return old.Source == now.Source && old.Process.User.UID == now.Process.User.UID
}

// noteEntry records the services of one entry: the one given, and its logger.
func (o *Overlay) noteEntry(name string, spec *services.Spec) {
	if o.entries[name] = []string{name}; spec.PipeTo != "" {
		o.entries[name] = append(o.entries[name], spec.PipeTo)
	}
}

func (o *Overlay) prune(entries []os.DirEntry) {
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	for name := range o.entries {
		if !present[name] {
			o.drop(name)
		}
	}
}

// drop removes the services of one entry. A logger goes once its service has said its last.
func (o *Overlay) drop(entry string) {
	names := o.entries[entry]
	delete(o.entries, entry)
	o.mu.Lock()
	for _, name := range names {
		delete(o.known, name)
	}
	o.mu.Unlock()
	remove := func(names []string) {
		o.loop.Post(services.Apply{Remove: names, Reason: "its folder is no longer in " + paths.S6Scan})
	}
	if remove(names[:1]); len(names) == 1 {
		return
	}
	go func() {
		_, _ = o.loop.Await(context.Background(), entry, func(s services.Status) bool { return s.Spec == nil || s.WantedUp }) // It ends with the loop.
		o.turn.Lock()
		defer o.turn.Unlock()
		if !o.Owns(names[1]) {
			remove(names[1:])
		}
	}()
}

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
		entry := filepath.Join(paths.S6Scan, e.Spec.Name)
		if s, _ := o.service(e.Spec.Name); s.Listed {
			o.onDisk(func() error { return os.Symlink(e.Spec.Process.Dir, entry) })
		} else {
			o.onDisk(func() error { return os.Mkdir(entry, 0o755) })
		}
	case services.Unregistered:
		o.onDisk(func() error { return syscall.Rmdir(filepath.Join(paths.S6Scan, e.Name)) })
	}
}

// yieldToStarts holds back the work under /run until the last of many services has been started,
// since on few processors it would slow them. The limit is below that of a crew's patience.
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
