package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// dirs is where one contender keeps its files: configuration and run-time state on a tmpfs, as /run usually
// is, and logs and data on disk.
type dirs struct{ ram, disk string }

func (b *bench) newDirs() (s dirs, err error) {
	if s.ram, err = os.MkdirTemp(b.ram, ""); err != nil {
		return s, err
	}
	s.disk, err = os.MkdirTemp(b.disk, "")
	return s, err
}

func (s dirs) runDir() string { return filepath.Join(s.ram, "run") }

// contender writes one supervisor's configuration for the given services. Each but Pebble logs their output, in
// files of 1 MB with 10 archives.
type contender func(dirs, sleepers) (setUp, error)

func (b *bench) contenders() []contender {
	return []contender{b.ourServices, s6Services, runitServices, supervisordServices, pebbleServices}
}

// ourSetUp writes a configuration for our supervisor, with config appended, and returns how to run it.
func (b *bench) ourSetUp(at dirs, config string) (setUp, error) {
	path := filepath.Join(at.ram, "supervisor.yaml")
	return setUp{
		name: ours, argv: []string{filepath.Join(b.bin, "supervisor")}, stop: syscall.SIGTERM,
		env: []string{"SUPERVISOR_CONFIG=" + path, "SUPERVISOR_RUN_DIR=" + at.runDir()},
	}, files{path: "data_dir: " + at.disk + "\n" + config}.write()
}

func (b *bench) ourServices(at dirs, s sleepers) (setUp, error) {
	var config strings.Builder
	config.WriteString("services:\n")
	for _, name := range s.names {
		fmt.Fprintf(&config, "  %s:\n    command: [%s, %q]\n", name, s.path(name), forever)
	}
	return b.ourSetUp(at, config.String())
}

// makeProfiles leaves the default profile stopped, so that only those named run.
func makeProfiles(at dirs, names []string) error {
	all := files{filepath.Join(at.disk, "gateway_state.json"): `{"desired_state": "stopped"}`}
	for _, name := range names {
		home := filepath.Join(at.disk, "profiles", name)
		all[filepath.Join(home, "SOUL.md")] = "A profile to measure.\n"
		all[filepath.Join(home, "gateway_state.json")] = `{"desired_state": "running"}`
	}
	return all.write()
}

// serviceFolders writes the folders that s6 and runit both take, each with a logger of its own.
func serviceFolders(at dirs, s sleepers, logger string) (scan string, err error) {
	scan = filepath.Join(at.ram, "service")
	all := files{}
	for _, name := range s.names {
		logs := filepath.Join(at.disk, name)
		if err := os.Mkdir(logs, 0o755); err != nil {
			return "", err
		}
		all[filepath.Join(scan, name, "run")] = "#!/bin/sh\nexec " + s.path(name) + " " + forever + " 2>&1\n"
		all[filepath.Join(scan, name, "log", "run")] = "#!/bin/sh\nexec " + logger + " " + logs + "\n"
	}
	return scan, all.write()
}

func s6Services(at dirs, s sleepers) (setUp, error) {
	scan, err := serviceFolders(at, s, "s6-log n10 s1000000 T")
	return setUp{name: s6, argv: []string{"s6-svscan", "-c", strconv.Itoa(2 * len(s.names)), scan}, stop: syscall.SIGTERM}, err
}

// runitServices leaves svlogd at its defaults, which are 10 files of 1 MB.
func runitServices(at dirs, s sleepers) (setUp, error) {
	scan, err := serviceFolders(at, s, "svlogd -tt")
	return setUp{name: runit, argv: []string{"runsvdir", "-P", scan}, stop: syscall.SIGHUP}, err
}

// supervisordServices puts the programs in one group, so that supervisord stops them together.
func supervisordServices(at dirs, s sleepers) (setUp, error) {
	var config strings.Builder
	fmt.Fprintf(&config, "[supervisord]\nnodaemon=true\nuser=root\nminfds=8192\nlogfile=%s/supervisord.log\npidfile=%s/pid\n", at.disk, at.ram)
	fmt.Fprintf(&config, "[group:all]\nprograms=%s\n", strings.Join(s.names, ","))
	for _, name := range s.names {
		fmt.Fprintf(&config, "[program:%s]\ncommand=%s %s\nautorestart=true\nstartsecs=0\nredirect_stderr=true\n", name, s.path(name), forever)
		fmt.Fprintf(&config, "stdout_logfile=%s/%s.log\nstdout_logfile_maxbytes=1MB\nstdout_logfile_backups=10\n", at.disk, name)
	}
	path := filepath.Join(at.ram, "supervisord.conf")
	return setUp{name: supervisord, argv: []string{"supervisord", "-c", path}, stop: syscall.SIGTERM}, files{path: config.String()}.write()
}

// pebbleServices sets Pebble up for speed: it saves no state, and restarts a service without its usual half second.
// It keeps logs in memory, and cannot write them to files.
func pebbleServices(at dirs, s sleepers) (setUp, error) {
	var layer strings.Builder
	layer.WriteString("services:\n")
	for _, name := range s.names {
		fmt.Fprintf(&layer, "  %s:\n    override: replace\n    startup: enabled\n    backoff-delay: 1us\n    command: %s %s\n", name, s.path(name), forever)
	}
	home := filepath.Join(at.ram, "pebble")
	return setUp{
		name: pebble, argv: []string{"pebble", "run"}, stop: syscall.SIGTERM,
		env: []string{"PEBBLE=" + home, "PEBBLE_PERSIST=never", "XDG_CONFIG_HOME=" + at.disk},
	}, files{filepath.Join(home, "layers", "001-services.yaml"): layer.String()}.write()
}
