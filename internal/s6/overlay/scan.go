package overlay

import (
	"context"
	"os"
	"path/filepath"
	"strings"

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
	o.editMu.Lock()
	defer o.editMu.Unlock()
	o.Flush()
	var entries []os.DirEntry
	_ = privilege.AsRoot(func() (err error) { // Where /run cannot be written, there is nothing to find.
		entries, err = os.ReadDir(o.scanDir)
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
		set := o.reader.Scanned(filepath.Join(o.scanDir, name))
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
			o.registerFolders(set, o.scanDir)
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
// to another folder, or another user can write it.
func sameFolder(old, now folders.Service) bool {
	return old.Source == now.Source && old.Inode == now.Inode && old.Process.User.UID == now.Process.User.UID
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

// drop removes the services of one entry. A logger goes once its service has written its final output.
func (o *Overlay) drop(entry string) {
	names := o.entries[entry]
	delete(o.entries, entry)
	o.mu.Lock()
	for _, name := range names {
		delete(o.known, name)
	}
	o.mu.Unlock()
	remove := func(names []string) {
		o.loop.Post(services.Apply{Remove: names, Reason: "its folder is no longer in " + o.scanDir})
	}
	if remove(names[:1]); len(names) == 1 {
		return
	}
	go func() {
		_, _ = o.loop.Await(context.Background(), entry, func(s services.Status) bool { return s.Spec == nil || s.WantedUp }) // It ends with the loop.
		o.editMu.Lock()
		defer o.editMu.Unlock()
		if !o.Owns(names[1]) {
			remove(names[1:])
		}
	}()
}
