package folders

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/testutil/check"
)

const (
	script = "#!/bin/sh\nexec sleep 1\n"
	rc     = rcDir + "/"
)

// tree maps paths beneath /etc to their text. A text with #! in it is made executable.
type tree map[string]string

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func newReader(t *testing.T, trees ...tree) *Reader {
	t.Helper()
	settings, _ := ReadSettings(func(string) string { return "" })
	settings.Etc = t.TempDir()
	settings.Package = settings.Etc + "/package"
	for _, files := range trees {
		for name, text := range files {
			path, mode := filepath.Join(settings.Etc, name), os.FileMode(0o644)
			if strings.Contains(text, "#!") {
				mode = 0o755
			}
			check.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			check.Must(t, os.WriteFile(path, []byte(text), mode))
		}
	}
	self := identity.Identity{Name: "self", UID: os.Geteuid(), GID: os.Getegid()}
	return &Reader{Settings: settings, Admin: self, User: self, Logs: services.Logs{Dir: "/data"}}
}

func longrun(name string, dependencies ...string) tree {
	files := tree{rc + name + "/type": "longrun\n", rc + name + "/run": script}
	for _, need := range dependencies {
		files[rc+name+"/dependencies.d/"+need] = ""
	}
	return files
}

func clean(t *testing.T, set Set) map[string]Service {
	t.Helper()
	same(t, set.Problems, nil)
	byName := make(map[string]Service)
	for _, s := range set.Services {
		byName[s.Name] = s
	}
	return byName
}

func TestLegacyFolderWithEveryFile(t *testing.T) {
	r := newReader(t, tree{
		"services.d/web/run": script, "services.d/web/finish": script, "services.d/web/down": "", "services.d/web/log/run": script,
		"services.d/web/down-signal": "SIGQUIT\n", "services.d/web/timeout-kill": "1500", "services.d/web/timeout-finish": "0",
		"services.d/web/notification-fd": "3\n", "services.d/.hidden/run": script, "services.d/README": "not a folder",
	})
	got := clean(t, r.Legacy())
	same(t, slices.Sorted(maps.Keys(got)), []string{"web", "web-log"})
	same(t, got["web"].Spec, &services.Spec{
		Name: "web", After: []string{"web-log"}, PipeTo: "web-log",
		Process: services.Process{Command: []string{"./run", "web"}, User: r.Admin, Dir: "/run/s6/legacy-services/web", CleanEnv: true, KeepGroup: true},
		Restart: services.Restart{Policy: services.Always}, Ready: services.Ready{NotifyFD: 3},
		Stop:   services.Stop{Signal: syscall.SIGQUIT, Timeout: 1500 * time.Millisecond},
		Finish: &services.Finish{Command: []string{"./finish"}, More: []string{"web"}, GiveUpCode: 125},
		Logs:   services.Logs{Dir: "/data/logs/services/web"},
	})
	log := got["web-log"]
	same(t, fmt.Sprint(log.Piped, log.Enabled, log.Process.Command, log.Process.Dir), "true true [./run web/log]/run/s6/legacy-services/web/log")
}

func TestFinishScriptsStopInNameOrder(t *testing.T) {
	got := clean(t, newReader(t, tree{"cont-finish.d/10-a": script, "cont-finish.d/20-b": script}).FinishScripts())
	first := got["cont-finish-10-a"]
	same(t, first.After, []string{"cont-finish-20-b"})
	same(t, fmt.Sprint(first.Stop.Last, first.Process.Command, first.Finish.Timeout), "true [] 5s")
}

func TestBundlesDependenciesAndPipelines(t *testing.T) {
	set, graph := newReader(t, longrun("db", "base"), longrun("web", "stores"), longrun("spare"), longrun("filter"), longrun("log"), tree{
		rc + "stores/type": "bundle", rc + "stores/contents": "db\n# a comment\n\nmigrate\n",
		rc + "migrate/type": "oneshot", rc + "migrate/up": `/bin/migrate "--to latest"`, rc + "migrate/dependencies": "db",
		rc + "web/producer-for": "filter", rc + "filter/consumer-for": "web", rc + "filter/producer-for": "log",
		rc + "log/consumer-for": "filter", rc + "log/pipeline-name": "site",
		bundlesDir + "/user/contents.d/site": "", rc + "user/contents.d/db": "",
	}).RC()
	got := clean(t, set)
	same(t, got["web"].After, []string{"db", "filter", "migrate"})
	same(t, got["migrate"].Process.Command, []string{"/bin/migrate", "--to latest"})
	same(t, []bool{got["web"].Piped, got["filter"].Piped, got["log"].Piped}, []bool{false, true, true})

	user, err := graph.Select(UserBundle)
	check.Must(t, err)
	same(t, graph.Needed(user), []string{"db", "log", "filter", "migrate", "web"})
	same(t, graph.Needing([]string{"db"}), []string{"web", "migrate", "db"})
}

func TestFilesAsEditorsSaveThemReadTheSame(t *testing.T) {
	read := func(save func(string) string) []*services.Spec {
		files := tree{
			rc + "a/type": "longrun\n", rc + "a/dependencies": "b\nbase\n", rc + "a/down-signal": "SIGHUP\n", rc + "a/notification-fd": "3\n",
			rc + "b/type": "oneshot\n", rc + "b/up": "echo\n\"x y\"\n", rc + "b/timeout-up": "100\n",
		}
		for path, text := range files {
			files[path] = save(text)
		}
		set, _ := newReader(t, files, tree{rc + "a/run": script}).RC()
		clean(t, set)
		return set.Specs()
	}
	want := read(func(text string) string { return text })
	same(t, read(func(text string) string { return "\ufeff " + strings.ReplaceAll(text, "\n", " \r\n") }), want)
	same(t, read(strings.NewReplacer("longrun", "LongRun", "SIGHUP", "hup", "\n", "\n\n").Replace), want)
	same(t, read(func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }), want)
}

func TestBrokenFoldersAreNamedWithPathAndFix(t *testing.T) {
	for name, c := range map[string]struct {
		files      []tree
		severity   Severity
		place, fix string
	}{
		"no run file":          {[]tree{{"services.d/a/finish": script}}, Broken, "services.d/a/run", "add the script"},
		"no run file in s6-rc": {[]tree{{rc + "a/type": "longrun"}}, Fatal, rc + "a/run", "add the script"},
		"no run bit":           {[]tree{{"services.d/a/run": "sleep 1"}}, Broken, "services.d/a/run", "chmod +x"},
		"run is a folder":      {[]tree{{"services.d/a/run/x": ""}}, Broken, "services.d/a/run", "must be a script"},
		"CRLF":                 {[]tree{{"cont-init.d/10-a": "#!/bin/sh\r\ntrue\r\n"}}, Broken, "cont-init.d/10-a", "dos2unix"},
		"byte order mark":      {[]tree{{"cont-init.d/10-a": "\ufeff" + script}}, Broken, "cont-init.d/10-a", "without one"},
		"no interpreter":       {[]tree{{"cont-init.d/10-a": "#!/bin/absent -e"}}, Broken, "cont-init.d/10-a", "install it"},
		"no type":              {[]tree{{rc + "a/run": script}}, Fatal, rc + "a/type", "write longrun"},
		"unknown type":         {[]tree{{rc + "a/type": "longrn"}}, Fatal, rc + "a/type", `did you mean "longrun"`},
		"no up":                {[]tree{{rc + "a/type": "oneshot"}}, Broken, rc + "a/up", "write its command line"},
		"open quote":           {[]tree{{rc + "a/type": "oneshot", rc + "a/up": `echo "`}}, Broken, rc + "a/up", "close it"},
		"missing dependency":   {[]tree{longrun("a", "database")}, Fatal, rc + "a/dependencies.d/database", "add its folder"},
		"missing member":       {[]tree{longrun("web"), {rc + "user/contents": "wbe"}}, Fatal, rc + "user/contents", `did you mean "web"`},
		"cycle":                {[]tree{longrun("a", "b"), longrun("b", "a")}, Fatal, rc + "a", "a -> b -> a; remove one"},
		"cycle of bundles":     {[]tree{{rc + "a/type": "bundle", rc + "a/contents": "a"}}, Fatal, rc + "a/contents", "a -> a; remove one"},
		"too early":            {[]tree{longrun("a", legacyServices), {rc + "user/contents": "a"}}, Fatal, rc + "a", "user2"},
		"half a pipe":          {[]tree{longrun("a"), longrun("b"), {rc + "a/producer-for": "b"}}, Fatal, rc + "a/producer-for", "b/consumer-for"},
		"bad number":           {[]tree{longrun("a"), {rc + "a/timeout-up": "5s"}}, Broken, rc + "a/timeout-up", "write one"},
		"bad signal":           {[]tree{longrun("a"), {rc + "a/down-signal": "SIGX"}}, Broken, rc + "a/down-signal", "such as TERM"},
		"huge file":            {[]tree{longrun("a"), {rc + "a/dependencies": strings.Repeat("a", 2<<20)}}, Broken, rc + "a/dependencies", "1 MB"},
		"lock-fd":              {[]tree{longrun("a"), {rc + "a/lock-fd": "4"}}, Notice, rc + "a/lock-fd", "not supported"},
		"fix-attrs.d":          {[]tree{{"fix-attrs.d/01": "/x"}}, Notice, "fix-attrs.d", "cont-init.d"},
		"optional command":     {[]tree{{"cont-init.d/a": "#!/bin/sh\ncommand -v with-retries && with-retries x"}}, Notice, "cont-init.d/a", "copy our tree over it"},
		"s6's own database":    {[]tree{{"cont-init.d/a": "#!/bin/sh\ns6-rc-db list all"}}, Notice, "cont-init.d/a", "cannot reach"},
		"absent file":          {[]tree{{"cont-init.d/a": "#!/bin/sh\ncat /run/s6/cmdpid"}}, Notice, "cont-init.d/a", "/run/s6/cmdpid"},
		"absent option":        {[]tree{{"cont-init.d/a": "#!/bin/sh\ns6-svc -wd -dx ."}}, Notice, "cont-init.d/a", "s6-svc -wd -dx"},
		"no parent to give":    {[]tree{{"services.d/a/run": "#!/bin/sh\nps | grep s6-supervise"}}, Notice, "services.d/a/run", "$1"},
		"changed stage":        {[]tree{{"package/" + sourcesDir + "/fix-attrs/up": "/mine"}}, Notice, "package/" + sourcesDir + "/fix-attrs/up", "oneshot"},
		"absent command":       {[]tree{{"cont-init.d/a": "#!/bin/sh\n# s6-cat\nwith-retries x"}}, Broken, "cont-init.d/a", "calls with-retries"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReader(t, c.files...)
			set, _ := r.RC()
			got := slices.Concat(set.Problems, r.Legacy().Problems, r.InitScripts().Problems)
			if len(got) != 1 || got[0].Severity != c.severity || got[0].Place != filepath.Join(r.Etc, c.place) || !strings.Contains(got[0].Text, c.fix) {
				t.Errorf("got %#v, want one of severity %d at %s that says %q", got, c.severity, c.place, c.fix)
			}
		})
	}
}

func TestBadSettingsGiveTheDefaultAndANotice(t *testing.T) {
	env := map[string]string{"S6_KILL_GRACETIME": "soon", "S6_KEEP_ENV": " True", "S6_LOGGING": "0", "S6_SYNC_DISKS": "1"}
	settings, problems := ReadSettings(func(name string) string { return env[name] })
	same(t, fmt.Sprint(settings.KillGrace, settings.KeepEnv, len(problems), problems.Reach(Broken)), "3s true 2 false")
	same(t, []string{problems[0].Place, problems[1].Place}, []string{"S6_KILL_GRACETIME", "S6_SYNC_DISKS"})
}

func serviceUser(t *testing.T) identity.Identity {
	t.Helper()
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("it changes the owners of files, which takes root")
	}
	return identity.Identity{Name: "hermes", UID: 10000, GID: 10000}
}

func TestWhatTheServiceUserCanWriteNeverRunsAsRoot(t *testing.T) {
	user := serviceUser(t)
	for _, open := range []string{"", "services.d", "services.d/a", "services.d/a/run", "services.d/a/env/PATH", "elsewhere/finish", "elsewhere/log/run"} {
		r := newReader(t, tree{"services.d/a/run": script, "services.d/a/env/PATH": "/bin", "elsewhere/finish": script, "elsewhere/log/run": script})
		check.Must(t, os.Symlink("../../elsewhere/finish", r.Etc+"/services.d/a/finish"))
		check.Must(t, os.Symlink("../../elsewhere/log", r.Etc+"/services.d/a/log"))
		want := 0
		if open != "" {
			check.Must(t, os.Chown(filepath.Join(r.Etc, open), user.UID, 0))
			want = user.UID
		}
		// With no service user, a scanned folder falls to whoever else can write it.
		got := r.Scanned(r.Etc + "/services.d/a").Services
		r.User = user
		got = slices.Concat(got, r.Legacy().Services, r.Scanned(r.Etc+"/services.d/a").Services)
		if len(got) != 6 || slices.ContainsFunc(got, func(s Service) bool { return s.Process.User.UID != want || (s.Copy && want != 0) }) {
			t.Errorf("with %q writable, not all of %d services run in place as uid %d", open, len(got), want)
		}
	}

	r := newReader(t, tree{rc + "a/type": "oneshot", "job": script})
	check.Must(t, os.WriteFile(r.Etc+"/"+rc+"a/up", []byte("with-contenv sh -e "+r.Etc+"/job"), 0o644))
	check.Must(t, os.Chown(r.Etc+"/job", user.UID, 0))
	r.User = user
	set, _ := r.RC()
	same(t, set.Services[0].Process.User, user)
}

func TestAScriptThatIsGivenAwayLaterIsNotStartedAsRoot(t *testing.T) {
	r := newReader(t, longrun("long"), tree{
		"cont-init.d/a": script, "cont-finish.d/a": script, "services.d/a/run": script, "services.d/a/finish": script,
		"services.d/a/state": "", "scanned/run": script, "scanned/log/run": script, rc + "once/type": "oneshot", rc + "once/up": "true", "job": script,
	})
	check.Must(t, os.WriteFile(r.Etc+"/"+rc+"once/down", []byte(r.Etc+"/job"), 0o644))
	r.User, r.InPlace = serviceUser(t), true
	set, _ := r.RC()
	defined, scanned := clean(t, set), r.Scanned(r.Etc+"/scanned").Services
	for path, s := range map[string]Service{
		"cont-init.d/a": r.InitScripts().Services[0], "cont-finish.d/a": r.FinishScripts().Services[0], "services.d/a/finish": r.Legacy().Services[0],
		"scanned/run": scanned[0], "scanned/log/run": scanned[1], rc + "long/run": defined["long"], "job": defined["once"],
	} {
		check.Must(t, os.Chown(r.Etc+"/services.d/a/state", r.User.UID, 0))
		check.Must(t, s.Process.Guard.Check())
		check.Must(t, os.Chown(r.Etc+"/"+path, r.User.UID, 0))
		if err := s.Process.Guard.Check(); err == nil || !strings.Contains(err.Error(), "uid 10000 can now write "+r.Etc+"/"+path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestAFolderOnPathThatTheServiceUserCanWriteIsNamed(t *testing.T) {
	r := newReader(t, tree{"open/x": "", "closed/x": ""})
	r.User, r.Path = serviceUser(t), r.Etc+"/closed:"+r.Etc+"/open/bin"
	check.Must(t, os.Chown(r.Etc+"/open", r.User.UID, 0))
	if got := r.CheckPath(); len(got) != 1 || !strings.Contains(got[0].Text, r.Etc+"/open/bin") {
		t.Errorf("got %v", got)
	}
}

func TestWhichScriptOfACommandLineRootWouldRun(t *testing.T) {
	for line, want := range map[string]string{
		"with-contenv bash -e /app/x y": "/app/x", "s6-setuidgid root /app/x": "/app/x", "s6-setuidgid 0:0 sh /app/x": "/app/x",
		"with-contenv s6-setuidgid 911:911 /app/x": "", "/app/x s6-setuidgid 911:911": "/app/x", "s6-setuidgid": "", "true": "",
	} {
		if got := namedScript(strings.Fields(line)); got != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestServicesAddedToTheStagesOfThePackage(t *testing.T) {
	const sources = "package/" + sourcesDir + "/"
	files := tree{
		sources + "fix-attrs/dependencies.d/banner": "", sources + "legacy-cont-init/dependencies.d/fix-attrs": "",
		sources + "base/contents.d/level": "", sources + "top/contents": "user\nlast\nbeside", sources + "last/dependencies": legacyServices,
		"package/etc/s6-rc/scripts/job": script, "bundles/user/contents": "web",
	}
	for _, name := range []string{"banner", "level", "last", "beside"} {
		files[sources+name+"/type"], files[sources+name+"/up"] = "oneshot", "/package/admin/s6-overlay/etc/s6-rc/scripts/job"
	}
	r := newReader(t, files, longrun("web", "base"))
	r.Bundles = r.Etc + "/bundles"
	set, graph := r.RC()
	got := clean(t, set)
	same(t, got["banner"].Process.Command, []string{r.Package + "/etc/s6-rc/scripts/job"})
	same(t, got["web"].After, []string{"level"})
	first, _ := graph.Select(UserBundle)
	late, _ := graph.Select(LateBundle)
	same(t, fmt.Sprint(graph.BeforeInit, first, late), "[banner] [beside level web] [last]")
}

func TestALongrunOfS6RCNeedNotBeExecutable(t *testing.T) {
	r := newReader(t, longrun("a"))
	check.Must(t, os.Chmod(r.Etc+"/"+rc+"a/run", 0o644))
	for inPlace, want := range map[bool][]string{false: {"./run", "a"}, true: {"/bin/sh", "./run", "a"}} {
		r.InPlace = inPlace
		set, _ := r.RC()
		same(t, clean(t, set)["a"].Process.Command, want)
	}
}

func TestScriptsThatAScriptCallsOrSourcesAreReadToo(t *testing.T) {
	r := newReader(t, longrun("a"), longrun("b"), tree{"job": script, "common": "ps | grep s6-supervise\nwith-retries true"})
	check.Must(t, os.WriteFile(r.Etc+"/"+rc+"a/run", []byte("#!/bin/sh\nexec "+r.Etc+"/job"), 0o755))
	check.Must(t, os.WriteFile(r.Etc+"/job", []byte("#!/bin/sh\n. "+r.Etc+"/common\n"+r.Etc+"/job"), 0o755))
	r.Tools = "/tools"
	set, _ := r.RC()
	same(t, fmt.Sprint(set.Services[0].Process.Command, set.Services[1].Process.Command), "[/tools s6-supervise a ./run a] [./run b]")
	same(t, fmt.Sprint(len(set.Problems), set.Problems[0].Place), "1"+r.Etc+"/common")
}
