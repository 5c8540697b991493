package profileops

import (
	"context"
	"fmt"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sys/paths"
)

// Rename gives a profile another name. Its intent, logs and workspaces follow, so a running
// gateway starts again. Its containers are removed, because their labels cannot change.
func (o *Ops) Rename(ctx context.Context, oldName, newName string) (profiles.Profile, error) {
	from, err := o.existing(oldName, "renamed")
	if err != nil {
		return from, err
	}
	to, err := o.vacancy(newName)
	if err != nil {
		return to, err
	}
	if err := o.begin(ctx); err != nil {
		return to, err
	}
	// Only what is in the folder follows it. A supervisor that cannot be asked holds nothing else.
	if gateway, _ := o.supervisor.Service(ctx, paths.GatewayService(from.Name)); gateway.IntentUnsaved {
		return to, fmt.Errorf("the intent of %s is not saved yet, and a rename would lose it; make room on the data volume or make it writable, then try again", from.Name)
	}
	if err := o.removeThroughServer(ctx, from, false); err != nil {
		return to, err
	}
	release, err := o.hold(ctx, from.Name, to.Name)
	if err != nil {
		return to, err
	}
	defer release()
	// Another command may have had either hold before us.
	if _, err := o.volume.Get(from.Name); err != nil {
		return to, err
	}
	if err := o.checkFree(to); err != nil {
		return to, err
	}
	if err := o.removeSandboxes(ctx, from, false); err != nil {
		return to, err
	}
	// The record comes first, so that a crash leaves it paused under either name.
	if err := o.volume.RecordPause(to.Name, o.volume.Paused(from.Name)); err != nil {
		return to, err
	}
	if err := o.moveTo(from.Home, to); err != nil {
		return to, err
	}
	o.forgetPause(from.Name)
	o.movePackages(ctx, from.Name, to.Home, to.Name)
	if dir := readable(to).SandboxDir; within(from.Home, dir) != "" {
		o.warnf("terminal.sandbox_dir still names the old folder; mend it with: hermes -p %s config set terminal.sandbox_dir %s", to.Name, within(from.Home, dir))
	}
	if where := backend.RemoteWorkspaces(ctx, o.owner(to), readable(to)); where != "" {
		o.warnf("workspaces are %s, and stay with the name %s; rename it back to reach them", where, from.Name)
	}
	o.moveLogs(o.logsOf(from.Name), o.logsOf(to.Name))
	o.moveLogs(o.auditOf(from.Name), o.auditOf(to.Name))
	return to, nil
}
