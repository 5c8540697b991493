//go:build e2e

package platforms

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/shellquote"
)

// cluster is root on a one-node cluster to which the manifest has been applied.
type cluster struct {
	account
	debian, busybox string
}

const (
	inSupervisor = "kubectl exec hermes-0 -- "
	inSandboxes  = "kubectl --namespace hermes-sandboxes "
)

// All of it shares one cluster. The subtests that disturb the whole of it come last, one at a time.
func testKubernetes(t *testing.T) {
	c := cluster{debian: harness.DebianImage(t), busybox: harness.BusyboxImage(t)}
	c.account = startMachine(t, "cluster", harness.Image(), c.debian, c.busybox)
	c.sh(t, "sed 's|hermes-supervisor:dev|"+harness.Image()+"|' /src/deploy/kubernetes.yaml | kubectl apply --filename -").OK()
	c.awaitSupervisor(t)

	t.Run("README", c.followsReadme)
	t.Run("conformance", c.conforms)
	t.Run("profiles", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"hardening": c.hardensThePod, "features": c.servesEveryFeature, "settings": c.followsTheSettings, "reasons": c.givesTheReasons,
			"namespaces": c.findsWhatAProfileLeft, "recovery": c.recoversAndReaps, "no enforcement": c.refusesAPolicyThatNothingEnforces,
			"pause": c.pausesAndMeasures,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("enforcement", c.cutsThePodOff)
	t.Run("supervisor's pod", c.outlivesTheSupervisor)
	t.Run("API server", c.outlivesTheAPIServer)
	t.Run("fifty", c.runsFiftyAtOnce)
}

// until repeats a script for as long as a cluster on a busy host may need.
func (c cluster) until(t *testing.T, script string) {
	t.Helper()
	c.sh(t, "until "+script+"; do [ $SECONDS -lt 300 ]; sleep 1; done").Exits(0)
}

func (c cluster) awaitSupervisor(t *testing.T) {
	t.Helper()
	c.until(t, inSupervisor+"hermes gateway status")
}

// tenant is a profile on the first supervisor.
type tenant struct {
	cluster
	name string
}

// profile makes one whose gateway runs, and deletes it with its claims when the test ends.
func (c cluster) profile(t *testing.T, name, terminal string) tenant {
	t.Helper()
	p := tenant{c, name}
	c.sh(t, inSupervisor+"hermes profile create "+name).OK()
	t.Cleanup(func() {
		c.sh(t, inSupervisor+"hermes profile delete --purge --yes "+name).Exits(0)
		c.sh(t, "kubectl get pods,pvc --all-namespaces --output name --selector hermes-profile="+name).Prints("")
	})
	p.configure(t, terminal)
	p.hermes(t, "gateway start").OK()
	return p
}

func (p tenant) configure(t *testing.T, terminal string) {
	t.Helper()
	if !strings.Contains(terminal, "docker_image") {
		terminal = "docker_image: " + p.debian + ", " + terminal
	}
	file := "/opt/data/profiles/" + p.name + "/config.yaml"
	p.sh(t, inSupervisor+`sh -c 'echo "$0" >$1.new; mv $1.new $1' `+shellquote.IfNeeded("terminal: {"+terminal+"}")+" "+file).OK()
}

func (p tenant) hermes(t *testing.T, args string) harness.Result {
	t.Helper()
	return p.sh(t, inSupervisor+"hermes -p "+p.name+" "+args)
}

func (p tenant) exec(t *testing.T, line string) harness.Result {
	t.Helper()
	return p.hermes(t, "sandbox exec -- "+shellquote.IfNeeded(line))
}

func (p tenant) status(t *testing.T) sandbox.Status {
	t.Helper()
	return harness.JSON[sandbox.Status](p.hermes(t, "sandbox status --json"))
}

// job starts one that adds a line to the file runs, and ends with 7 once the file done is there.
func (p tenant) job(t *testing.T) string {
	t.Helper()
	id := p.hermes(t, "sandbox exec --background -- 'echo ran >>runs; until test -e done; do sleep 0.2; done; exit 7'").Exits(0).Stdout
	p.exec(t, "until test -s runs; do sleep 0.1; done").OK()
	return strings.TrimSpace(id)
}

func (p tenant) finishes(t *testing.T, job string) {
	t.Helper()
	p.exec(t, "touch done; cat runs").Prints("ran")
	p.hermes(t, "sandbox job wait "+job).Exits(7)
}

// With nothing set up the default image cannot be pulled, so the sandbox runs the supervisor's.
func (c cluster) followsReadme(t *testing.T) {
	var output strings.Builder
	for _, command := range readmeCommands(t) {
		switch command, isHermes := strings.CutPrefix(command, "docker exec hermes "); {
		case !isHermes:
		case strings.HasSuffix(command, " logs -f"):
			c.until(t, inSupervisor+strings.TrimSuffix(command, " -f")+" | grep 'cat f'")
		default:
			output.WriteString(c.sh(t, inSupervisor+command).Exits(0).Stdout)
		}
	}
	if !strings.Contains(output.String(), "/workspace/app\nhi\n") {
		t.Fatalf("the shell's state did not carry over:\n%s", &output)
	}
	coder := tenant{c, "coder"}
	coder.hermes(t, "sandbox status").Exits(0).Says("kubernetes", "the claim hermes-sandboxes/", "supervisor's own image", "terminal.container_pids")
	c.sh(t, inSandboxes+"get pods --selector hermes-profile=coder --output 'jsonpath={.items[*].spec.nodeName}'").Prints("node")
	c.sh(t, inSupervisor+"hermes doctor").Exits(0).Says("Kubernetes v1.", "namespace hermes-sandboxes")
	c.sh(t, inSupervisor+"hermes sandbox remove-all --dry-run").Exits(0).Says("coder")
	c.until(t, "kubectl wait --for condition=Ready pod/hermes-0 pod/hermes-1")
	t.Log("100 warm commands, each from the start of hermes: ", c.sh(t, inSupervisor+
		`bash -c 'TIMEFORMAT=%Rs; time for n in {1..100}; do hermes -p coder sandbox exec -- true; done'`).Exits(0).Stderr)
}

// The suite runs on the node, with a kubeconfig, where the others have a pod's own credentials.
func (c cluster) conforms(t *testing.T) {
	suite := filepath.Join(t.TempDir(), "conformance")
	run(t, "go", "test", "-C", "e2e", "-c", "-vet=off", "-tags", "e2e", "-o", suite, "./platforms/conformance").OK()
	suite = c.copyIn(t, suite)
	c.sh(t, inSupervisor+"tar -c -C /opt/hermes/libexec sandboxd kubelink | tar -x -C /tmp; chmod +x "+suite).OK()
	t.Log(c.sh(t, "KUBECONFIG=~/.kube/config E2E_SANDBOXD=/tmp/sandboxd E2E_SANDBOX_IMAGE="+c.debian+" "+suite+" -test.v -test.parallel=5").
		Exits(0).Says("--- PASS: TestKubernetes (").Stdout)
}

func (c cluster) hardensThePod(t *testing.T) {
	p := c.profile(t, "hardened", "docker_forward_env: [TOKEN]")
	c.sh(t, inSupervisor+"sh -c 'echo TOKEN=not-for-the-cluster >>/opt/data/profiles/hardened/.env'").OK()
	p.exec(t, "cat /proc/self/status; echo $TOKEN").Exits(0).Says("CapBnd:\t00000000000000eb", "NoNewPrivs:\t1", "Seccomp:\t2", "not-for-the-cluster")
	p.exec(t, "test ! -e /var/run/secrets").OK()
	if objects := c.sh(t, inSandboxes+"get pods,pvc --selector hermes-profile=hardened --output yaml").Exits(0).Stdout; strings.Contains(objects, "not-for-the") {
		t.Errorf("the cluster has the secret:\n%s", objects)
	}
	for _, right := range []string{"create pods", "create pods --subresource exec", "get secrets", "get secrets -n hermes-sandboxes", "delete networkpolicies -n hermes-sandboxes"} {
		c.sh(t, "kubectl auth can-i --as system:serviceaccount:default:hermes "+right).Exits(1).Says("no")
	}
	c.sh(t, inSandboxes+"run escape --image none --dry-run=server --overrides "+`'{"spec": {"hostPID": true}}'`).Exits(1).Says("PodSecurity")

	p.configure(t, "docker_run_as_host_user: true")
	p.exec(t, "touch ~/mine /workspace/mine; id -u").Exits(0).Says("10000", "replaced")
}

func (c cluster) servesEveryFeature(t *testing.T) {
	p := c.profile(t, "features", "docker_image: "+c.busybox)
	c.sh(t, inSupervisor+"sh -ec 'cd /tmp; head -c 20000000 /dev/urandom >sent; hermes -p features sandbox cp sent :big; "+
		"hermes -p features sandbox cp :big back; cmp sent back; rm sent back'").Exits(0)
	p.exec(t, "rm big; echo served >index.html; echo before >~/note").OK()
	p.hermes(t, "sandbox exec --background -- 'httpd -f -p 8000'").Exits(0)
	c.until(t, inSupervisor+"hermes -p features sandbox ports | grep 8000")
	c.sh(t, `printf 'GET / HTTP/1.0\r\n\r\n' | kubectl exec --stdin hermes-0 -- hermes -p features sandbox connect 8000`).Exits(0).Says("served")
	terminal := strings.TrimSpace(p.hermes(t, "sandbox exec --background -t -- tty").Exits(0).Stdout)
	c.until(t, inSupervisor+"hermes -p features sandbox job screen "+terminal+" | grep /dev/pts/")

	p.hermes(t, "sandbox checkpoint create first").Exits(0)
	p.exec(t, "rm index.html; echo after >~/note").OK()
	p.hermes(t, "sandbox checkpoint restore first").Exits(0)
	p.exec(t, "cat index.html ~/note").Prints("served\nbefore")

	const odd = "'_Größe / 1.'"
	p.hermes(t, "sandbox fork "+odd).Exits(0)
	p.hermes(t, "sandbox exec --task "+odd+" -- cat index.html").Prints("served")
	p.hermes(t, "sandbox list").Exits(0).Says("_Größe / 1.")
}

func (c cluster) followsTheSettings(t *testing.T) {
	p := c.profile(t, "settings", "container_memory: 256, container_cpu: 0.5, container_disk: 2g, docker_volumes: ['/a:/b']")
	// Debian's /root has a .bashrc, which the claim would hide.
	p.exec(t, "export STATE=kept; ls -A ~").Exits(0).Says(".bashrc", "cannot apply terminal.docker_volumes")
	const limits = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null; echo $STATE"
	p.exec(t, limits).Prints("268435456\nkept")
	c.sh(t, inSandboxes+"get pods,pvc --selector hermes-profile=settings --output 'jsonpath={.items[0].spec.containers[0].resources.limits.cpu} {.items[1].spec.resources.requests.storage}'").
		Prints("500m 2Gi")

	p.configure(t, "container_memory: 512, container_cpu: 0.5, container_disk: 2g, docker_image: "+c.busybox)
	p.exec(t, limits).Exits(0).Says("268435456\nkept", "not yet applied", "terminal.container_memory")
	p.hermes(t, "sandbox status").Exits(0).Says("not yet applied", "terminal.docker_image")

	// The stream ends with sandboxd, and the next has to copy it in again.
	p.exec(t, "rm /.hermes/sandboxd; kill -KILL $PPID")
	p.exec(t, "echo $STATE").Exits(0).Says("kept")

	p.configure(t, "container_persistent: false")
	p.exec(t, "touch brief; echo ${STATE-gone}").Exits(0).Says("gone", "replaced")
	p.hermes(t, "sandbox reset").Exits(0)
	p.exec(t, "ls").Prints("")
}

func (c cluster) givesTheReasons(t *testing.T) {
	p := c.profile(t, "reasons", "")
	c.grant(t, "full")
	c.sh(t, "kubectl --namespace full create quota none --hard pods=0").OK()
	c.until(t, "kubectl --namespace full get quota none --output 'jsonpath={.status.hard}' | grep pods")
	for _, test := range [][]string{
		// A class applies only to a claim with no volume yet. The next case gets one, now that the key is gone.
		{"kubernetes_storage_class: none", "unbound", "is not bound", `"none" not found`},
		{"docker_image: example.com/missing", "cannot pull", "example.com/missing", "not found"},
		{"kubernetes_node_selector: {pool: none}", "Unschedulable", "didn't match Pod's node affinity/selector"},
		{"kubernetes_runtime_class: none", `RuntimeClass "none" not found`},
		{"kubernetes_namespace: full", "exceeded quota"},
		{"kubernetes_namespace: kube-system", "forbidden", "bind the Role"},
	} {
		p.configure(t, test[0])
		p.exec(t, "true").Exits(sandbox.ExitSandbox).Says(test[1:]...)
	}
	// Nothing that those left behind is in the way.
	p.configure(t, "")
	p.exec(t, "echo works").Prints("works")
}

// grant makes a namespace in which the supervisors have the manifest's Role.
func (c cluster) grant(t *testing.T, namespace string) {
	t.Helper()
	c.sh(t, "kubectl create namespace "+namespace+"; "+inSandboxes+"get role,rolebinding hermes --output yaml | "+
		"sed '/ uid:/d; /resourceVersion/d; s/hermes-sandboxes/"+namespace+"/' | kubectl create --filename -").OK()
	c.until(t, "kubectl --namespace "+namespace+" get serviceaccount default")
}

func (c cluster) findsWhatAProfileLeft(t *testing.T) {
	c.grant(t, "other")
	p := c.profile(t, "moved", "kubernetes_namespace: other")
	p.exec(t, "true").Exits(0)
	left := p.status(t).Name
	p.configure(t, "")
	p.hermes(t, "sandbox list --json").Exits(0).Says(left)
	p.hermes(t, "sandbox exec --task second -- true").Exits(0)

	p.hermes(t, "gateway stop").OK()
	const local = inSupervisor + "env TERMINAL_BACKEND=local HERMES_ALLOW_LOCAL_BACKEND=1 hermes "
	c.sh(t, local+"-p moved sandbox list --json").Exits(0).Says(left, "second")
	c.sh(t, local+"-p moved sandbox reset").Exits(0)
	c.sh(t, "kubectl get pods --all-namespaces --selector hermes-profile=moved --output 'jsonpath={.items[*].metadata.labels.hermes-task-id}'").Prints("second")
	c.sh(t, local+"profile delete --purge --yes moved").Exits(0)
	c.sh(t, "kubectl get pods,pvc --all-namespaces --output name --selector hermes-profile=moved").Prints("")
	c.sh(t, inSupervisor+"hermes profile create moved").OK() // The clean-up expects it.
}

func (c cluster) recoversAndReaps(t *testing.T) {
	p := c.profile(t, "recovery", "")
	p.exec(t, "echo home >~/note").Exits(0)
	p.job(t)
	pod := p.status(t).Name
	c.sh(t, inSandboxes+"delete pod "+pod).OK()
	p.exec(t, "cat runs ~/note").Exits(0).Says("ran\nhome\n", "a new one was made", "/workspace and /root are kept")

	// A command that the eviction cuts short has run once, and is not run again.
	evict := `echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "` + pod + `"}}' | ` +
		"kubectl create --raw /api/v1/namespaces/hermes-sandboxes/pods/" + pod + "/eviction --filename -"
	c.sh(t, "{ until "+inSandboxes+"exec "+pod+" -c sandbox -- test -e /workspace/cut; do sleep 0.5; done; "+evict+"; } >/dev/null 2>&1 & "+
		inSupervisor+"hermes -p recovery sandbox exec -- 'echo once >>cut; sleep 170'").Exits(sandbox.ExitSandbox)
	p.exec(t, "cat cut").Prints("once")

	p.hermes(t, "sandbox exec --task ended -- 'echo kept >file'").Exits(0)
	p.hermes(t, "sandbox exec --task ended -- 'kill 1; sleep 170'").Exits(sandbox.ExitSandbox)
	c.until(t, inSupervisor+"hermes -p recovery sandbox list | grep 'ended.*exited\\|exited.*ended'")
	p.hermes(t, "sandbox reap --older-than 0s").Exits(0).Says("ended")
	c.until(t, "[ $("+inSandboxes+"get pods --selector hermes-profile=recovery --output name) = pod/"+pod+" ]")
	p.hermes(t, "sandbox exec --task ended -- cat file").Prints("kept")
}

func (c cluster) pausesAndMeasures(t *testing.T) {
	p := c.profile(t, "paused", "container_memory: 256, container_cpu: 0.5, idle_stop: 1h")
	job := p.job(t)
	p.hermes(t, "sandbox status").Exits(0).Says("terminal.idle_stop", "stays up")
	var u *sandbox.Usage
	harness.Eventually(t, "the pod is measured", func() bool {
		u = harness.JSON[[]sandbox.Sandbox](p.hermes(t, "sandbox list --json"))[0].Usage
		return u != nil
	})
	if u.Memory == 0 || u.MemoryLimit != 256<<20 || u.CPULimit != 0.5 {
		t.Errorf("the usage is %+v", *u)
	}

	c.sh(t, inSupervisor+"hermes profile pause paused").Exits(0).Says("So will installed packages", job)
	c.sh(t, inSandboxes+"get pods --selector hermes-profile=paused --output name").Prints("")
	p.exec(t, "true").Exits(sandbox.ExitSandbox).Says("is paused")
	c.sh(t, inSupervisor+"hermes profile resume paused").OK()
	p.exec(t, "cat runs").Prints("ran")
}

func (c cluster) refusesAPolicyThatNothingEnforces(t *testing.T) {
	p := c.profile(t, "unenforced", "docker_network: false")
	p.exec(t, "touch ran").Exits(sandbox.ExitSandbox).Says("docker_network", "does not enforce NetworkPolicy")
	p.configure(t, "")
	p.exec(t, "ls").Prints("")
	c.until(t, "[ -z \"$("+inSandboxes+"get pods --selector hermes-witness --output name)\" ]")
}

func (c cluster) cutsThePodOff(t *testing.T) {
	c.sh(t, "node run firewall; mkdir /tmp/site; echo served >/tmp/site/index.html; busybox httpd -p 10.244.0.1:8000 -h /tmp/site </dev/null >/dev/null 2>&1").OK()
	defer func() { c.sh(t, "node stop firewall; iptables --flush").OK() }()
	const direct, byProxy = "timeout 3 wget -Y off -qO- http://10.244.0.1:8000/", "wget -qO- http://10.244.0.1:8000/"
	image := "docker_image: " + c.busybox
	p := c.profile(t, "enforced", image)
	p.exec(t, direct).Prints("served")
	p.configure(t, image+", docker_network: false")
	p.exec(t, direct+" || echo cut off").Prints("cut off")
	p.configure(t, image+", egress_allow: ['10.244.0.1:8000']")
	p.exec(t, byProxy+"; "+direct+" || echo cut off").Prints("served\ncut off")

	c.sh(t, `echo '{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "allow-all"}, "spec": {"podSelector": {}, "egress": [{}]}}' | `+
		inSandboxes+"create --filename -").OK()
	p.hermes(t, "sandbox exec --task other -- true").Exits(sandbox.ExitSandbox).Says("NetworkPolicy allow-all allows")
	c.sh(t, inSandboxes+"delete networkpolicy allow-all").OK()
}

func (c cluster) outlivesTheSupervisor(t *testing.T) {
	p := c.profile(t, "survivor", "")
	job, before := p.job(t), p.status(t).ContainerID
	c.sh(t, "kubectl delete pod hermes-0").OK()
	c.until(t, inSupervisor+"hermes -p survivor gateway status")
	p.finishes(t, job)
	if after := p.status(t).ContainerID; after != before {
		t.Errorf("the pod %s was replaced by %s", before, after)
	}
}

func (c cluster) outlivesTheAPIServer(t *testing.T) {
	p := c.profile(t, "outage", "")
	job := p.job(t)
	// With no API server there is no kubectl, so the supervisor is entered through its node.
	refused := func(says string) {
		t.Helper()
		result := c.sh(t, `ctr --namespace k8s.io task exec --exec-id outage$RANDOM "$(cat /tmp/supervisor)" `+
			`bash -c 'TIMEFORMAT=%R; time hermes -p outage sandbox exec -- "echo during the outage >>runs"'`).Exits(sandbox.ExitSandbox).Says(says)
		words := strings.Fields(result.Stderr)
		took, err := time.ParseDuration(words[len(words)-1] + "s")
		harness.Must(t, err)
		if t.Logf("%s, after %s", says, took); took > 10*time.Second {
			t.Errorf("the refusal took %s", took)
		}
	}
	c.sh(t, "kubectl get pod hermes-0 --output 'jsonpath={.status.containerStatuses[0].containerID}' | cut -d/ -f3 >/tmp/supervisor").OK()
	c.sh(t, "node signal apiserver STOP").OK()
	refused("did not answer")
	c.sh(t, "node stop apiserver").OK()
	refused("cannot reach the Kubernetes cluster")
	c.sh(t, "node run apiserver").OK()
	c.awaitSupervisor(t)
	p.finishes(t, job)
}

func (c cluster) runsFiftyAtOnce(t *testing.T) {
	const count = 50
	p, start := c.profile(t, "fifty", "docker_image: "+c.busybox), time.Now()
	each := func(line string) harness.Result {
		return c.sh(t, fmt.Sprintf(inSupervisor+`sh -c 'seq %d | xargs -P %[1]d -I N hermes -p fifty sandbox exec --task N -- "%s"'`, count, line)).Exits(0)
	}
	each("echo N >mine")
	t.Logf("%d sandboxes took %s to start", count, time.Since(start).Round(time.Second))
	if got := strings.Count(each("grep -cx N mine").Stdout, "1\n"); got != count {
		t.Errorf("%d sandboxes have their own file", got)
	}
	c.sh(t, inSandboxes+"get pods --selector hermes-profile=fifty --field-selector status.phase=Running --output name | wc -l").Prints(fmt.Sprint(count))
	t.Log("kubelink: ", c.sh(t, inSupervisor+`sh -c 'for p in $(grep -lx kubelink /proc/[0-9]*/comm); do grep -s RssAnon ${p%comm}status; done; true'`).OK())
	p.hermes(t, "sandbox list").Exits(0).Says("running")
}
