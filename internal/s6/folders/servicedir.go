package folders

import (
	"cmp"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/text/parse"
)

// permanentFailure is the exit code with which a finish script forbids a restart.
const permanentFailure = 125

// ParentTool is the name under which the tools' program stands in for a service's s6-supervise.
const ParentTool = "s6-supervise"

// Legacy returns the services of services.d.
func (r *Reader) Legacy() Set {
	in := &reading{Reader: r}
	for _, dir := range in.entries(filepath.Join(r.Etc, legacyDir), true) {
		as := in.runner(dir)
		with(as, func() { in.withLogger(in.place(dir, paths.S6LegacyCopies, as)) })
	}
	return in.Set
}

// Scanned returns the service in one entry of the scan folder. An entry that is no folder, or an
// empty one, has none.
func (r *Reader) Scanned(entry string) Set {
	in := &reading{Reader: r}
	var dir string
	var owner syscall.Stat_t
	err := privilege.AsRoot(func() (err error) { // Only names and owners are read here.
		if names, _ := list(entry); len(names) > 0 {
			if dir, err = filepath.EvalSymlinks(entry); err == nil {
				err = syscall.Lstat(entry, &owner)
			}
		}
		return err
	})
	switch uid := int(owner.Uid); {
	case err != nil || dir == "":
	case uid != 0 && uid != r.User.UID && r.User.UID != 0:
		in.Problems.add(Broken, entry, "it belongs to uid %d, and only root and %s may add a service; chown -h it", uid, r.User.Name)
	default:
		// The entry may have been pointed elsewhere since it was resolved, so both are judged.
		as := in.scannedRunner(entry)
		if as.UID == 0 {
			as = in.scannedRunner(dir)
		}
		s := Service{Spec: in.spec(filepath.Base(entry), as), Source: dir}
		// The inode of a linked folder of the image can change when a layered file system copies it up.
		if owner.Mode&syscall.S_IFMT == syscall.S_IFDIR {
			s.Inode = owner.Ino
		}
		s.Process.Dir = dir
		with(as, func() { in.withLogger(s) })
	}
	for _, s := range in.Services {
		if s.Process.User.UID == 0 {
			with(s.Process.User, func() { s.Process.Guard = guard{paths: scriptsOf(s)} })
		}
	}
	return in.Set
}

// place begins a longrun that works in a copy of its folder. A folder that is not run by root is
// not copied, since root would have to read it.
func (r *reading) place(dir, copies string, as identity.Identity) Service {
	name := filepath.Base(dir)
	s := Service{Spec: r.spec(name, as), Source: dir, Listed: true, Copy: !r.InPlace && as.UID == r.Admin.UID}
	if s.Process.Dir = dir; s.Copy {
		s.Process.Dir = filepath.Join(copies, name)
	}
	return s
}

// withLogger reads a folder as s6-svscan does: `down` counts, and `log` is a second service.
func (r *reading) withLogger(s Service) {
	grace := r.LegacyGrace + r.KillGrace
	r.longrun(s, s.Name, grace)
	s.Enabled = !exists(filepath.Join(s.Source, "down"))
	r.Services = append(r.Services, s)

	log := Service{Spec: r.spec(paths.LoggerService(s.Name), s.Process.User), Source: filepath.Join(s.Source, "log")}
	if info, err := os.Stat(log.Source); err != nil || !info.IsDir() {
		return
	}
	log.Process.Dir = filepath.Join(s.Process.Dir, "log")
	r.longrun(log, s.Name+"/log", grace)
	log.Enabled, log.Piped = !exists(filepath.Join(log.Source, "down")), true
	s.PipeTo, s.After = log.Name, []string{log.Name}
	r.Services = append(r.Services, log)
}

// longrun reads the files that every service folder may have. Its scripts are told that they are
// called, and grace is the stop timeout of one that sets none.
func (r *reading) longrun(s Service, called string, grace time.Duration) {
	file := func(name string) string { return filepath.Join(s.Source, name) }
	s.Process.Command = []string{"./run", called}
	r.guardScripts(s.Spec, scriptsOf(s)...)
	if exists(file("run")) {
		r.readsParent = false
		s.Process.Command = append(r.longrunScript(s, "run"), called)
		r.provideParent(s, called)
	} else {
		r.Problems.add(Broken, file("run"), "it is missing; add the script that starts the service, or remove the folder")
	}
	if exists(file("finish")) {
		s.Finish = &services.Finish{
			Command: r.longrunScript(s, "finish"), More: []string{called},
			Timeout: r.millis(file("timeout-finish"), 5000), GiveUpCode: permanentFailure,
		}
	}
	s.Stop.Timeout = cmp.Or(r.millis(file("timeout-kill"), 0), grace)
	if text, exists := r.text(file("down-signal")); exists {
		if signal, err := parse.Signal(text); err == nil {
			s.Stop.Signal = signal
		} else {
			r.Problems.add(Broken, file("down-signal"), "%.200v", err)
		}
	}
	if fd := r.number(file("notification-fd"), -1); fd > 0 && fd < 1024 {
		s.Ready.NotifyFD = fd
	} else if fd != -1 {
		r.Problems.add(Broken, file("notification-fd"), "%d cannot be used; choose a descriptor from 1 to 1023, such as 3", fd)
	}
	for _, absent := range [][2]string{
		{"lock-fd", "a service is never started while its last process runs"},
		{"max-death-tally", "s6-svdt lists the last 100 exits"},
		{"nosetsid", "every service has a session of its own"},
		{"flag-newpidns", "call unshare from the run script"},
		{"flag-timeout-killpg", "the whole group is always killed"},
		{"template", "make a folder for each instance"},
	} {
		if exists(file(absent[0])) {
			r.Problems.add(Notice, file(absent[0]), "this is not supported; %s", absent[1])
		}
	}
}

// longrunScript checks run or finish, and returns its argv. A copy of s6-rc.d is made executable, and
// a script that is not copied is given to its interpreter.
func (r *reading) longrunScript(s Service, name string) []string {
	path := filepath.Join(s.Source, name)
	argv := r.script(path, "./"+name)
	if info, err := os.Stat(path); err != nil || info.Mode()&0o111 != 0 || !r.anyMode || s.Copy || len(argv) > 1 {
		return argv
	}
	head, _ := readHead(path) // script has reported a failure.
	program, argument, _, isScript := shebang(head)
	switch {
	case !isScript:
		r.Problems.add(Broken, path, "it is not executable; run chmod +x %s", path)
		return argv
	case argument == "":
		return []string{program, argv[0]}
	}
	return []string{program, argument, argv[0]}
}

// provideParent puts a process called `s6-supervise NAME` above a run script that reads its name from there.
func (r *reading) provideParent(s Service, called string) {
	switch {
	case !r.readsParent:
	case r.Tools == "":
		r.Problems.add(Notice, filepath.Join(s.Source, "run"), "it looks for a parent s6-supervise, which takes the whole overlay tree; copy that, or use $1 as the service's name")
	default:
		s.Process.Command, s.Process.Proxied = append([]string{r.Tools, ParentTool, called}, s.Process.Command...), true
	}
}
