//go:build e2e

package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox/settings"
)

func TestTheDefaultSandboxIsHardenedAndLabelled(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{})
	in.run(t, `grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status | xargs`).Prints("CapBnd: 00000000000000eb NoNewPrivs: 1")
	in.run(t, `for d in /tmp /var/tmp /run /dev/shm; do cp /bin/true $d; $d/true 2>/dev/null; echo $? $(df -m --output=size $d | tail -1); done`).
		Prints("0 512\n126 256\n126 64\n126 1024")
	in.run(t, `ls -A /root/.hermes; test -e /var/run/docker.sock -o -e /opt/data || echo alone`).Prints("cache\nskills\nalone")
	in.run(t, `(sleep 0.01 & echo $! >/tmp/orphan); while test -e /proc/$(cat /tmp/orphan); do sleep 0.02; done`).OK()

	c := inspect(t, in.id(t))
	host := c.HostConfig
	same(t, "limits", []int64{host.NanoCPUs, host.Memory, *host.PidsLimit}, []int64{1e9, 5120 << 20, 256})
	same(t, "restart policy", host.RestartPolicy.IsNone(), true)
	same(t, "health check", c.State.Health, nil)
	same(t, "name", regexp.MustCompile(`^/hermes-[0-9a-f]+$`).MatchString(c.Name), true)
	labels := c.Config.Labels
	same(t, "labels", []string{labels["hermes-agent"], labels["hermes-profile"], labels["hermes-task-id"]}, []string{"1", "default", "default"})
	info, err := os.Stat(in.Data.Path("sandboxes"))
	harness.Must(t, err)
	same(t, "mode of sandboxes/", info.Mode().Perm(), 0o700)

	for _, task := range []string{"a b", "a/b", "..", strings.Repeat("x", 70)} {
		in.run(t, "ls; touch mine", "--task", task).Prints("")
	}
	for _, box := range in.Sandboxes(t) {
		same(t, "the task label "+box.Task, regexp.MustCompile(`^[A-Za-z0-9_.-]{1,63}$`).MatchString(box.Task), true)
		same(t, "a file in its folder", in.Data.Exists("sandboxes/docker/"+box.Task+"/workspace/mine"), box.Task != "default")
	}
}

func TestTheWorkspaceIsTheProfilesFolder(t *testing.T) {
	t.Parallel()
	for name, data := range map[string]func(testing.TB) *harness.Data{"bind mount": harness.BindData, "named volume": harness.VolumeData} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := start(t, harness.Options{Data: data(t)})
			in.Hermes(t, "profile", "create", "coder").OK()
			in.Hermes(t, "-p", "coder", "sandbox", "exec", "--", "echo work > f; echo home > ~/f").OK()
			const folder = "profiles/coder/sandboxes/docker/default/"
			same(t, "files", in.Data.Read(t, folder+"workspace/f")+in.Data.Read(t, folder+"home/f"), "work\nhome\n")

			in.set(t, fmt.Sprintf("docker_volumes: ['%s:/in:ro']", in.Data.Source))
			in.run(t, "true").Exits(125).Says("docker_volumes", "a profile's home")
		})
	}
}

func TestTheWorkspaceIsFoundFromAnotherContainersNetwork(t *testing.T) {
	t.Parallel()
	vpn := start(t, harness.Options{Command: withoutGateway})
	in := start(t, harness.Options{Command: withoutGateway, Network: true, Flags: []string{"--network", "container:" + vpn.Name, "--cgroupns", "private"}})
	in.run(t, "echo here > f").OK()
	same(t, "our file", in.Data.Read(t, workspace+"f"), "here\n")
	same(t, "the other install's folder", vpn.Data.Exists("sandboxes"), false)
}

func TestTheWorkspaceIsFoundOutsideAContainer(t *testing.T) {
	t.Parallel()
	c, programs := harness.Create(t, harness.Options{Docker: true}), t.TempDir()
	// Docker 28 cannot copy from a container that has a mount beneath /var/run, as c has.
	source := harness.Create(t, harness.Options{NoData: true})
	harness.Docker(t, "cp", source.Name+":/opt/hermes/libexec/.", programs).OK()
	harness.Command(t, nil, "env", "SUPERVISOR_DATA_DIR="+c.Data.Dir, "SUPERVISOR_RUN_DIR="+t.TempDir(), "TERMINAL_DOCKER_IMAGE="+c.SandboxImage,
		programs+"/hermesctl", "sandbox", "exec", "--", "echo here > f").OK()
	same(t, "the file in the profile", c.Data.Read(t, workspace+"f"), "here\n")
}

// TestEveryKeyHasItsEffect sets the keys in config.yaml, and then through variables over a
// config.yaml that says otherwise. The rest are in the tests named beside them.
func TestEveryKeyHasItsEffect(t *testing.T) {
	t.Parallel()
	host := t.TempDir()
	harness.WriteFile(t, filepath.Join(host, "f"), "host")
	values := map[string]string{
		"backend": "docker", "docker_image": harness.BusyboxImage(t), "cwd": "/etc", "timeout": "1",
		"container_cpu": "0.75", "container_memory": "200", "container_disk": "0", "container_pids": "99",
		"sandbox_dir": "boxes", "docker_network": "false", "docker_run_as_host_user": "true",
		"docker_volumes": fmt.Sprintf(`["%s:/host:ro", "/opt/data/made/here:/ours:rw,z"]`, host),
		"docker_env":     `{"N": 1.50, "B": true}`, "docker_forward_env": `["TOKEN"]`,
		"credential_files": `["keys/token.json"]`, "docker_extra_args": `["--hostname", "box"]`,
	}
	elsewhere := []string{
		"container_persistent", "docker_mount_cwd_to_workspace", // TestOtherWorkspaces
		"lifetime_seconds", "docker_persist_across_processes", // TestASandboxThatIsNotPersistedEndsWithItsGateway
		"docker_orphan_reaper",                                                                              // TestAKilledGatewaysSandboxIsReapedAtItsNextStart
		"docker_shm_size", "docker_snap_compat", "env_passthrough", "forward_skill_env", "shell_init_files", // TestTheAgentsKeysInARealSandbox
		"auto_source_bashrc",           // TestTheShellReadsItsStartupFiles, in internal/sandbox
		"audit_days", "audit_max_size", // internal/admin/auditlog
		"checkpoint_every", "checkpoint_keep", "checkpoint_max_size", // e2e/checkpoints and internal/sandbox/checkpoint
		"egress_allow", "egress_deny", "egress_secrets", "egress_ca_files", // e2e/egress
		"idle_stop",                                   // e2e/pause
		"preview_domain",                              // e2e/ports
		"ssh_host", "ssh_user", "ssh_port", "ssh_key", // e2e/ssh
		"singularity_image", "kubernetes_namespace", "kubernetes_storage_class", "kubernetes_runtime_class", // e2e/platforms
		"kubernetes_node_selector", "kubernetes_pull_secrets", // internal/sandbox/backend/kubernetes
	}
	same(t, "keys", slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(values)), elsewhere...))), slices.Sorted(slices.Values(settings.Keys())))

	var lines, variables []string
	for key, value := range values {
		lines, variables = append(lines, key+": "+value), append(variables, settings.Variable(key)+"="+value)
	}
	overruled := []string{"backend: modal", "docker_network: true", "container_pids: 500", "docker_extra_args: [--rm]"}
	for source, c := range map[string]struct{ terminal, env []string }{"config.yaml": {lines, nil}, "variables": {overruled, variables}} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			in := start(t, harness.Options{NoSandboxImage: true, Env: c.env}, c.terminal...)
			in.Data.Write(t, ".env", "TOKEN=forwarded-secret\nOTHER=kept-secret\n")
			in.Data.Write(t, "keys/token.json", "credential")
			in.Data.Write(t, "skills/a/SKILL.md", "---\nrequired_environment_variables: [TOKEN, OTHER]\n---\n")
			first := in.run(t, `echo $PWD $(id -u):$(id -g) $(hostname) $(ls /sys/class/net | grep eth) $N $B $TOKEN ${OTHER-none} $(cat /host/f) $(cat ~/.hermes/keys/token.json)
				ls ~/.hermes/skills; grep CapBnd /proc/self/status | xargs; df -m /tmp | awk 'END {print $2}'
				touch /workspace/f /ours/f; touch /host/g ~/.hermes/skills/g ~/.hermes/keys/token.json 2>&1 | grep -c Read-only`, "--timeout", "0")
			first.Prints("/etc 10000:10000 box 1.50 true forwarded-secret none host credential\na\nCapBnd: 000000000000000b\n100\n3")
			same(t, "warnings", first.Stderr, "")
			in.run(t, "sleep 100").Exits(124)
			for _, file := range []string{"boxes/docker/default/workspace/f", "made/here/f", "made"} {
				uid, _ := in.Data.Owner(t, file)
				same(t, "owner of "+file, uid, 10000)
			}
			status := in.status(t)
			same(t, "variables that skills lack", status.MissingEnv, []string{"OTHER"})
			box := inspect(t, status.ContainerID)
			same(t, "image", box.Config.Image, values["docker_image"])
			same(t, "limits", []int64{box.HostConfig.NanoCPUs, box.HostConfig.Memory, *box.HostConfig.PidsLimit}, []int64{75e7, 200 << 20, 99})
			same(t, "a secret in inspect", strings.Contains(harness.Docker(t, "inspect", box.ID).OK(), "-secret"), false)
		})
	}
}

func TestOtherWorkspaces(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	project := t.TempDir()
	harness.WriteFile(t, filepath.Join(project, "f"), "project")
	in := start(t, harness.Options{Flags: []string{"-v", project + ":/project"}}, "container_persistent: false", "container_memory: 4096")
	in.run(t, `touch f; df -m --output=fstype,size /workspace /home /root | tail -3 | xargs`).Prints("tmpfs 2048 tmpfs 1024 tmpfs 1024")
	same(t, "a file on the volume", in.Data.Exists(workspace+"f"), false)

	in.set(t, "container_persistent: false")
	in.Data.Write(t, ".env", "TERMINAL_CONTAINER_PERSISTENT=true\nTERMINAL_DOCKER_MOUNT_CWD_TO_WORKSPACE=yes\nTERMINAL_CWD=/project\n")
	in.run(t, "echo $PWD $(cat f); touch ~/g").Prints("/workspace project")
	same(t, "a file in the persistent home", in.Data.Exists("sandboxes/docker/default/home/g"), true)

	in.Data.Write(t, ".env", "")
	in.set(t, "docker_volumes: ['"+project+":/workspace']", "cwd: '~'")
	in.run(t, "echo $PWD $(cat /workspace/f)").Prints("/root project")

	in.set(t, "container_persistent: false", "container_memory: 64")
	in.run(t, "head -c 200m /dev/zero > big").Exits(1).Says("No space left")
	in.run(t, "rm big").OK()
}

func TestExtraArgsMakeWhatTheDockerCLIMakes(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	network, volume, host := harness.Name(), harness.VolumeData(t).Source, t.TempDir()
	harness.Docker(t, "network", "create", "--internal", "--label", harness.Label+"="+t.Name(), network).OK()
	t.Cleanup(func() { harness.Docker(t, "network", "rm", network) })
	flags := strings.Fields(`--network ` + network + ` --network-alias box --add-host db:192.0.2.1 --dns 127.0.0.9 --dns-search a.invalid --dns-opt ndots:2
		--security-opt seccomp=unconfined --security-opt no-new-privileges:true --cap-add NET_RAW --cap-drop ALL --device /dev/zero:/dev/nothing:r
		--shm-size 100m --ulimit nofile=1024:2048 --user 1234:1234 --group-add 5 --env A=b -eC=d --volume ` + host + `:/host:ro -v ` + volume + `:/named
		--mount type=bind,src=` + host + `,dst=/bound,readonly --tmpfs /scratch:size=1m --publish 127.0.0.1::80 --expose 90-91/udp --label team=x
		--hostname box --domainname b.invalid --runtime runc --read-only --memory 300m --memory-reservation 100m --cpus 0.5 --cpu-shares 512 --cpuset-cpus 0
		--pids-limit 77 --platform linux/` + runtime.GOARCH + ` --sysctl net.ipv4.ip_default_ttl=33 --ipc shareable --oom-score-adj 100 --stop-timeout 3
		--log-driver json-file --log-opt max-size=1m --init --pull never`)
	in := start(t, harness.Options{}, "docker_extra_args: ['"+strings.Join(flags, "', '")+"']")
	in.run(t, `echo $(id -G) $(hostname) $A$C $(ulimit -n) $(getent hosts db) $(head -c1 /dev/nothing | wc -c); touch f ~/f; touch /etc/f 2>&1 | grep -c Read-only`).
		Prints("1234 5 box bd 1024 192.0.2.1 db 1\n1")
	ours := inspect(t, in.id(t))
	theirs := inspect(t, createWithCLI(t, in.SandboxImage, flags))

	// Leave out what a sandbox adds to any flags.
	ours.HostConfig.Mounts = ours.HostConfig.Mounts[:1]
	maps.DeleteFunc(ours.HostConfig.Tmpfs, func(target, _ string) bool { return target != "/scratch" })
	maps.DeleteFunc(ours.Config.Labels, func(name, _ string) bool { return strings.HasPrefix(name, "hermes-") })
	ours.Config.Env = slices.DeleteFunc(ours.Config.Env, func(v string) bool { return strings.HasPrefix(v, "HOME=") || strings.HasPrefix(v, "GIT_") })
	delete(theirs.Config.Labels, harness.Label)
	ours.HostConfig.StorageOpt = nil
	sameHost(t, ours.HostConfig, theirs.HostConfig)
	config := func(c container.InspectResponse) string {
		return fmt.Sprint(c.Config.User, c.Config.Hostname, c.Config.Domainname, slices.Sorted(slices.Values(c.Config.Env)), c.Config.Labels, c.Config.ExposedPorts, *c.Config.StopTimeout)
	}
	same(t, "config", config(ours), config(theirs))
	same(t, "alias", slices.Contains(ours.NetworkSettings.Networks[network].Aliases, "box"), true)

	in.Hermes(t, "sandbox", "reset").OK()
	same(t, "volumes left", harness.Docker(t, "volume", "ls", "-q", "--filter", "name="+ours.Name[1:]).OK(), "")
}

// The request is read at a proxy, which refuses it, as a machine may or may not have a GPU.
func TestGPUsAreAskedForAsTheDockerCLIAsks(t *testing.T) {
	t.Parallel()
	p, asked := startProxy(t), make(chan container.CreateRequest, 2)
	p.Answer.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		var request container.CreateRequest
		if !strings.HasSuffix(r.URL.Path, "/containers/create") || json.NewDecoder(r.Body).Decode(&request) != nil {
			return false
		}
		if request.Labels["hermes-task-id"] == "default" { // The image is first read through another container.
			asked <- request
		}
		return refuse(w, http.StatusBadRequest, "no such device")
	}))
	in := start(t, harness.Options{Socket: p.Socket}, "container_disk: 0", `docker_extra_args: [--gpus, all, --gpus, '"device=0,1"']`)
	in.run(t, "true").Exits(125).Says("no such device")
	theirs := inspect(t, createWithCLI(t, in.SandboxImage, []string{"--gpus", "all", "--gpus", `"device=0,1"`}))
	same(t, "device requests", (<-asked).HostConfig.DeviceRequests, theirs.HostConfig.DeviceRequests)
}

func createWithCLI(t *testing.T, image string, flags []string) string {
	t.Helper()
	id := harness.Docker(t, slices.Concat([]string{"create", "--label", harness.Label + "=" + t.Name()}, flags, []string{image, "true"})...).OK()
	t.Cleanup(func() { harness.Docker(t, "rm", "--volumes", id) })
	return id
}

func sameHost(t *testing.T, ours, theirs *container.HostConfig) {
	t.Helper()
	unordered := cmpopts.SortSlices(func(a, b string) bool { return a < b })
	unset := cmpopts.IgnoreFields(container.HostConfig{}, "RestartPolicy", "OomKillDisable")
	if diff := cmp.Diff(theirs, ours, unordered, unset, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("host config (-docker +ours):\n%s", diff)
	}
}

func TestAWrongSettingIsNamedAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{})
	in.run(t, "echo whole > f; ln -s /tmp link").OK()
	in.Hermes(t, "sandbox", "reset").OK()
	for line, want := range map[string]string{
		"container_memory: lots":                                        "terminal.container_memory (/opt/data/config.yaml:2)",
		"docker_extra_args: [--restart, always]":                        "--restart",
		"docker_extra_args: [--runtime, no-such-runtime]":               "no-such-runtime",
		"docker_extra_args: [--device, /dev/no-such-device]":            "/dev/no-such-device",
		"docker_extra_args: [--network, no-such-network]":               "no-such-network",
		"docker_extra_args: [--user, no-such-user]":                     "no-such-user",
		"docker_volumes: ['/opt/data/config.yaml:/etc']":                " a directory", // "not a" up to Docker 20.10, "is a" on 28
		"docker_volumes: ['/opt/data/" + workspace + "link:/followed']": "is a link",
	} {
		in.set(t, line)
		in.run(t, "echo ran > f").Exits(125).Says(want)
		same(t, "containers after "+line, len(in.Sandboxes(t)), 0)
	}
	in.set(t, "docker_imgae: x")
	in.run(t, "cat f").Says(`did you mean "docker_image"?`).Prints("whole")
}
