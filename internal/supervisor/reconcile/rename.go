package reconcile

import (
	"context"
	"os"

	"hermes-supervisor/internal/sys/paths"
)

// A profile's folder may be renamed behind the supervisor's back, as Hermes Agent does. The intent
// moves with the folder, and the next boot would follow it, so it is followed at once. A copy is
// another matter: it may be half made, and would run a second gateway with the same credentials.

// noteFolder remembers which folder a profile has, and returns the name under which that folder is
// still registered, if it was renamed. The caller holds the profile's lock, and is a disk worker.
func (g *Gateways) noteFolder(gw *gateway) (oldName string) {
	folder, err := os.Lstat(gw.profile.Home)
	g.locked(func() { gw.folder = folder })
	if err != nil || g.Restoring() {
		return ""
	}
	for _, name := range g.names(func(other *gateway) bool {
		return other != gw && other.spec != nil && os.SameFile(other.folder, folder)
	}) {
		oldName = name
	}
	return oldName
}

// followRename restores a renamed profile's intent once the gateway of its old name has ended,
// unless an operator has asked for something in the meantime.
func (g *Gateways) followRename(oldName, name string) {
	if !g.awaitRemoved(paths.GatewayService(oldName)) {
		return
	}
	gw, err := g.lockAllowed(context.Background(), name)
	if err != nil {
		return
	}
	defer g.unlockProfile(gw)
	var waiting bool
	g.locked(func() { waiting, gw.renamed = gw.renamed && gw.spec != nil, false })
	if waiting {
		_ = g.disk.Do(func() error { g.restore(gw); return nil })
	}
}
