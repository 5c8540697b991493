//go:build e2e

package install

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
)

func TestMakeDist(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	checkout := harness.Clone(t, version)
	compile(t, checkout, "dist")
	dist := filepath.Join(t.TempDir(), "dist")
	harness.Must(t, os.Rename(filepath.Join(checkout, "dist"), dist))
	harness.Must(t, os.RemoveAll(checkout))
	file := func(kind, arch, extension string) string {
		return filepath.Join(dist, "hermes-supervisor-"+kind+version+"-linux-"+arch+extension)
	}

	t.Run("every file has its checksum, and static programs for its machine", func(t *testing.T) {
		checked := harness.Command(t, nil, "env", "-C", dist, "sha256sum", "--check", "SHA256SUMS").Exits(0)
		for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
			for _, path := range []string{file("", arch, ".tar.gz"), file("overlay-", arch, ".tar.gz"), file("", arch, ".deb")} {
				checked.Says(filepath.Base(path))
				holdsStaticPrograms(t, path, machine)
			}
			harness.Command(t, nil, "dpkg-deb", "--show", "--showformat", "${Version} ${Architecture}", file("", arch, ".deb")).Prints("1.2.3~rc1 " + arch)
		}
	})
	t.Run("the archive runs the main job", func(t *testing.T) {
		home := secondengine.ShortTempDir(t)
		harness.Command(t, nil, "tar", "-C", home, "--strip-components=1", "-xf", file("", runtime.GOARCH, ".tar.gz")).OK()
		runsForItsOwner(t, home, home)
	})
	t.Run("the deb runs the main job", func(t *testing.T) { testDeb(t, file("", runtime.GOARCH, ".deb")) })
}

func holdsStaticPrograms(t *testing.T, archive string, machine elf.Machine) {
	t.Helper()
	dir := t.TempDir()
	if strings.HasSuffix(archive, ".deb") {
		harness.Command(t, nil, "dpkg-deb", "--extract", archive, dir).OK()
	} else {
		harness.Command(t, nil, "tar", "-C", dir, "-xf", archive).OK()
	}
	programs := strings.Fields(harness.Command(t, nil, "find", dir, "-type", "f", "-executable", "-not", "-name", "add-account").OK())
	want := "docker fastctl hermesctl kubelink sandboxd shim supervisor"
	if strings.Contains(filepath.Base(archive), "overlay") {
		want = "docker fastctl hermesctl init kubelink s6tools sandboxd shim"
	}
	var names []string
	for _, path := range programs {
		names = append(names, filepath.Base(path))
	}
	if slices.Sort(names); strings.Join(names, " ") != want {
		t.Errorf("%s holds %q, want %s", archive, names, want)
	}
	for _, path := range programs {
		program, err := elf.Open(path)
		harness.Must(t, err)
		if program.Machine != machine || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s in %s is not a static program for %v", filepath.Base(path), archive, machine)
		}
		program.Close()
	}
}

// testDeb uses a Debian container as the host. It has no systemd, so the test runs the unit's commands.
func testDeb(t *testing.T, deb string) {
	data := harness.VolumeData(t)
	c := harness.Create(t, harness.Options{
		Image: harness.DebianImage(t), Command: []string{"sleep", "infinity"},
		Docker: true, NoSandboxImage: true, NoData: true, ImageDropIns: true,
		Flags: []string{"--init", "-v", data.Source + ":/var/lib", "-v", deb + ":/package.deb:ro"},
	})
	harness.Docker(t, "start", c.Name).OK()
	c.Sh(t, `groupadd --non-unique --gid "$(stat -c %g /var/run/docker.sock)" docker`).OK() // As Docker's package does.
	c.Exec(t, "dpkg", "--install", "/package.deb").Exits(0).Says("Made the account hermes")
	c.Exec(t, "stat", "-c", "%U %a", "/var/lib/hermes").Prints("hermes 750")
	const unit = "/etc/systemd/system/multi-user.target.wants/hermes-supervisor.service"
	unitCommand := func(key string) string { return c.Exec(t, "sed", "-n", "s/^"+key+"=//p", unit).OK() }

	h := hostInstall{data: data.Path("hermes"), hermes: func(args ...string) harness.Result { return c.Hermes(t, args...) }}
	h.start = func() func() {
		supervisor := c.Spawn(t, "sh", "-c", "echo $$ >/run/main.pid; exec "+unitCommand("ExecStart"))
		harness.Eventually(t, "the unit can be reloaded", func() bool {
			if supervisor.Ended() {
				t.Fatal(supervisor.Wait())
			}
			return c.Sh(t, unitCommand("ExecReload")).Code == 0
		})
		return func() {
			c.Sh(t, "kill $(cat /run/main.pid)").OK()
			supervisor.Wait().Exits(0)
		}
	}
	// Another user's own supervisor is not the system's.
	c.ExecWith(t, []string{"-u", "nobody"}, "mkdir", "/dev/shm/hermes").OK()
	c.Hermes(t, "status").Exits(1).Says("/run/hermes/control.sock")
	h.mainJob(t, c.SandboxImage)
	c.Exec(t, "stat", "-c", "%U", "/var/lib/hermes/profiles/coder/config.yaml").Prints("hermes")

	c.Sh(t, "echo '# edited' >>/etc/hermes/supervisor.yaml && gpasswd --delete hermes docker && dpkg --install /package.deb").OK()
	c.Exec(t, "tail", "-n1", "/etc/hermes/supervisor.yaml").Prints("# edited")
	c.Hermes(t, "-p", "coder", "sandbox", "exec", "--", "true").Exits(125).Says("no permission", "usermod -aG")

	c.Exec(t, "dpkg", "--purge", "hermes-supervisor").Exits(0).Says("are kept")
	c.Sh(t, "find /usr /etc -name '*hermes*'; ls /var/lib/hermes/profiles").Prints("coder")
}
