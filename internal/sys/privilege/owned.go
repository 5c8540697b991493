package privilege

import (
	"path"
	"strings"
)

// ownedNames lists the entries at the top of the volume that this product or Hermes Agent creates. The volume
// may be someone's home folder, so all other entries are left alone.
func ownedNames() []string {
	return strings.Fields(`
		profiles logs sandboxes .trash profile-exports config.yaml .env .install-id .supervisor.lock .edit.lock
		gateway_state.json .gateway-state.lock .gateway-intent .gateway-planned-stop.json gateway.pid gateway.lock
		.sandbox-server .sandbox-sockets .sandbox-keys .paused

		cache cron home hooks memories pairing plans platforms sessions skills skins workspace
		SOUL.md .install_method active_profile auth.json auth.lock channel_directory.json processes.json
		hermes_state.db state.db state.db-shm state.db-wal
		response_store.db response_store.db-shm response_store.db-wal`)
}

// scanDepth is how many levels below a top entry are checked when the entry itself has the right owner. Those
// are the levels at which a command run as root leaves its files.
func scanDepth(name string) int {
	switch name {
	case "logs":
		return 3
	case "profiles", "platforms", ".sandbox-server":
		return 2
	}
	return 1
}

// inSandboxes reports whether a path is a profile's sandboxes folder (level 0) or lies within one.
func inSandboxes(rel string) (level int, inside bool) {
	names := strings.Split(rel, "/")
	for at, name := range names {
		if name == "sandboxes" && (at == 0 || names[0] == ".trash" || (at == 2 && names[0] == "profiles")) {
			return len(names) - 1 - at, true
		}
	}
	return 0, false
}

func isProfile(rel string) bool { return path.Dir(rel) == "profiles" }
