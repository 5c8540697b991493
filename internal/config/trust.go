package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/privilege"
)

// writableBy returns a file or folder through which user could change the configuration.
func (c *Config) writableBy(user identity.Identity) string {
	if os.Geteuid() != 0 {
		return ""
	}
	for _, path := range c.paths() {
		if privilege.Writable(path, user) {
			return path
		}
	}
	return ""
}

func (c *Config) paths() []string {
	var paths []string
	for _, file := range c.sources.Files {
		paths = append(paths, file.Path)
	}
	return append(paths, DropInDir(c.sources.Main), c.sources.Main)
}

const closeIt = "make it root's and writable by nobody else, or mount it read-only"

// checkRoot keeps an edit by the service user from turning root's rights on the system: by
// making root the service user, or by having a folder of the system given away as the volume.
func (r *Resolved) checkRoot(p *problems) {
	if os.Geteuid() != 0 {
		return
	}
	if r.open != "" && r.dataDirAt.file != "" && !mayBeGiven(r.DataDir, r.user) {
		p.fail(r.dataDirAt, "data_dir: %s would be given to the service user, who can write %s; set HERMES_HOME instead, or %s", r.DataDir, r.open, closeIt)
	}
	if r.user.UID != 0 {
		return
	}
	for _, name := range append([]string{identity.Service}, r.namedUsers...) {
		account, err := identity.Lookup(name)
		if err != nil || account.UID == 0 {
			continue
		}
		// The account may have been remapped to any id, so a file's owner is taken for it.
		for _, path := range r.paths() {
			owner := account
			if uid := ownerOf(path); uid != 0 {
				owner.UID = uid
			}
			if privilege.Writable(path, account) || privilege.Writable(path, owner) {
				p.fail(place{file: path}, "the services would run as root, but a user other than root can write this; %s", closeIt)
				return
			}
		}
	}
}

// mayBeGiven reports whether dir is a volume or is a user's already, and so no part of the system.
func mayBeGiven(dir string, user identity.Identity) bool {
	var here, above syscall.Stat_t
	if syscall.Stat(dir, &here) != nil || syscall.Stat(filepath.Dir(dir), &above) != nil {
		return privilege.Writable(dir, user)
	}
	mounted := here.Dev != above.Dev && !slices.Contains([]string{"/proc", "/sys", "/dev", "/run"}, dir)
	return here.Uid != 0 || mounted
}

func ownerOf(path string) int {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat) // A missing file counts as root's.
	return int(stat.Uid)
}

// checkOtherUser checks a service that is not run as the service user.
func (r *Resolved) checkOtherUser(p *problems, s *service) {
	as := s.Process.User
	switch {
	case as.UID == r.user.UID && as.GID == r.user.GID:
	case os.Geteuid() != 0:
		p.fail(s.userAt, "%s cannot run as %s: the supervisor runs as uid %d, and only root can change user; remove this key or the --user flag", s.Name, s.user, os.Geteuid())
	case r.open != "":
		p.fail(s.userAt, "%s cannot run as %s while the service user can write %s; %s", s.Name, s.user, r.open, closeIt)
	case s.Process.EnvFile != "" && privilege.Writable(s.Process.EnvFile, r.user):
		p.fail(s.envFileAt, "%s cannot run as %s while the service user can write its env_file %s; %s", s.Name, s.user, s.Process.EnvFile, closeIt)
	case as.UID == 0 && r.runsFromVolume(s):
		p.fail(s.commandAt, "%s would run a file on the data volume as root, and the service user can replace that file; put it in the image", s.Name)
	}
}

// runsFromVolume catches the plain ways of naming a program on the data volume. It is no shell.
func (r *Resolved) runsFromVolume(s *service) bool {
	dir := s.Process.Dir
	if s == r.gateway {
		dir = cmp.Or(dir, r.DataDir)
	}
	commands := commandsOf(s.Spec)
	for _, argv := range commands {
		if len(argv) >= 3 && argv[1] == "-c" {
			for part := range strings.FieldsFuncSeq(argv[2], func(c rune) bool { return strings.ContainsRune(";&|\n", c) }) {
				commands = append(commands, strings.Fields(strings.TrimPrefix(strings.TrimSpace(part), "exec ")))
			}
		}
	}
	return slices.ContainsFunc(commands, func(words []string) bool { return r.onVolume(words, dir) })
}

// commandsOf lists all that is run as a service's user.
func commandsOf(spec services.Spec) [][]string {
	commands := [][]string{spec.Process.Command}
	if spec.Ready.Check != nil {
		commands = append(commands, spec.Ready.Check.Exec)
	}
	if spec.Health != nil {
		commands = append(commands, spec.Health.Check.Exec)
	}
	if spec.Finish != nil {
		commands = append(commands, spec.Finish.Command)
	}
	return commands
}

// onVolume reports whether the program, or the script that it is given first, is on the data volume.
func (r *Resolved) onVolume(words []string, dir string) bool {
	if len(words) > 1 && slices.Contains([]string{"sh", "bash", "python3", "python", "node"}, filepath.Base(words[0])) {
		words = words[1:]
	} else if len(words) == 0 || !strings.Contains(words[0], "/") {
		return false
	}
	path := words[0]
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "-") {
		path = filepath.Join(dir, path)
	}
	return r.DataDir != "" && strings.HasPrefix(filepath.Clean(path), r.DataDir+"/") && privilege.Writable(path, r.user)
}

// onlyRootChooses reports whether the env file may be read with root's rights, as Docker's and
// Kubernetes' secrets often must be.
func (r *Resolved) onlyRootChooses(p services.Process) bool {
	return p.EnvFile != "" && r.open == "" && !privilege.Writable(p.EnvFile, r.user) && !privilege.Writable(p.EnvFile, p.User)
}
