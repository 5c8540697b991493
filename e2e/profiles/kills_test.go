//go:build e2e

package profiles_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
)

// bareInit is the image's /init outside a container, where it boots in milliseconds. It is PID 1 of its own
// namespace, so killing it kills its gateways too.
type bareInit struct {
	dir    string
	volume profiles.Volume
	client *control.Client
}

func newBareInit(t *testing.T, config string) *bareInit {
	dir, err := os.MkdirTemp("", "bare") // A socket's path must be short.
	harness.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	harness.Docker(t, "cp", "-L", harness.Create(t, harness.Options{NoData: true}).Name+":/init", dir+"/init").OK()
	harness.WriteFile(t, dir+"/supervisor.yaml", config)
	return &bareInit{dir: dir, volume: profiles.Volume(dir + "/data"), client: control.NewClient(paths.RunDir(dir + "/run").ControlSocket())}
}

// boot returns once count gateways are registered. The kill function returns once the volume is unlocked.
func (b *bareInit) boot(t *testing.T, count int) (gateways map[string]control.Service, kill func()) {
	process := harness.Spawn(t, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "env",
		"SUPERVISOR_CONFIG="+b.dir+"/supervisor.yaml", "SUPERVISOR_RUN_DIR="+b.dir+"/run", "HERMES_HOME="+string(b.volume),
		b.dir+"/init", "gateway", "run")
	harness.Eventually(t, "every gateway is registered", func() bool {
		if process.Ended() {
			t.Fatal(process.Wait())
		}
		gateways = b.gateways(t)
		return len(gateways) == count
	})
	return gateways, func() {
		process.Signal(syscall.SIGKILL)
		process.Wait()
		harness.Eventually(t, "the volume is free", func() bool {
			_, held, err := b.volume.Owner()
			return err == nil && !held
		})
	}
}

func (b *bareInit) gateways(t *testing.T) map[string]control.Service {
	status, _ := b.client.Status(t.Context()) // It may not be listening yet.
	gateways := map[string]control.Service{}
	for _, s := range status.Services {
		gateways[s.Profile] = s
	}
	return gateways
}

// lyingGateway writes the opposite of the intent, as a gateway that keeps an old copy would.
const lyingGateway = `
gateway:
  command: |
    trap 'echo "{\"desired_state\":\"running\"}" > gateway_state.json; exit 0' TERM
    echo '{"desired_state":"stopped"}' > gateway_state.json
    sleep 100000 & wait
`

// operator sends commands for one gateway, and tracks which intents a boot may then find.
type operator struct {
	profile string
	random  *rand.Rand
	// answered is the intent of the last command that got a response, and asked that of the last one sent.
	answered, asked string
	commands        int
}

func (o *operator) work(ctx context.Context, client *control.Client) {
	for {
		action := []control.Action{control.Start, control.Stop, control.Stop, control.Restart}[o.random.IntN(4)]
		o.asked = "up"
		if action == control.Stop {
			o.asked = "down"
		}
		if _, err := client.Do(ctx, paths.GatewayService(o.profile), action, action == control.Stop && o.random.IntN(2) == 0); err != nil {
			return
		}
		o.answered = o.asked
		o.commands++
		// The pause is part of the input: it lets kills also land between commands.
		time.Sleep(time.Duration(o.random.IntN(40)) * time.Millisecond)
		if ctx.Err() != nil {
			return
		}
	}
}

func TestIntentSurvivesKillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	const seed, minKills, minCommands = 20261225, 25, 150
	b, random := newBareInit(t, lyingGateway), rand.New(rand.NewPCG(seed, 0))
	var operators []*operator
	for i, name := range []string{profiles.Default, "one", "two", "three"} {
		harness.WriteFile(t, b.volume.At(name).StateFile(), wantedDown)
		operators = append(operators, &operator{profile: name, random: rand.New(rand.NewPCG(seed, uint64(i+1))), answered: "down", asked: "down"})
	}
	deadline := time.Now().Add(harness.Timeout)
	for kills, commands := 0, 0; kills <= minKills || commands < minCommands; kills++ {
		if time.Now().After(deadline) {
			t.Fatalf("only %d commands were answered in %d boots", commands, kills)
		}
		gateways, kill := b.boot(t, len(operators))
		commands = 0
		for _, o := range operators {
			got := gateways[o.profile].Wanted
			if got != o.answered && got != o.asked {
				t.Errorf("after kill %d, %s is wanted %s, but the operator's last request was %s", kills, o.profile, got, o.answered)
			}
			o.answered, o.asked, commands = got, got, commands+o.commands
		}
		ctx, cancel := context.WithCancel(t.Context())
		var working sync.WaitGroup
		for _, o := range operators {
			working.Go(func() { o.work(ctx, b.client) })
		}
		time.Sleep(time.Duration(random.IntN(150_000)) * time.Microsecond)
		cancel()
		kill()
		working.Wait()
	}
}

func TestAThousandProfilesBoot(t *testing.T) {
	t.Parallel()
	const count = 1000
	b := newBareInit(t, `gateway: {command: [sleep, "100000"]}`)
	for i := range count {
		harness.WriteFile(t, b.volume.At(fmt.Sprint("p", i)).StateFile(), []string{wantedUp, wantedDown}[i%2])
	}
	began := time.Now()
	_, kill := b.boot(t, count+1)
	defer kill()
	harness.Eventually(t, "each gateway is as it was wanted", func() bool {
		gateways := b.gateways(t)
		for i := range count {
			if gateways[fmt.Sprint("p", i)].State != []string{"running", "stopped"}[i%2] {
				return false
			}
		}
		return true
	})
	t.Logf("booted in %s", time.Since(began))
	harness.Eventually(t, "the boot log has a line per profile", func() bool {
		log, _ := os.ReadFile(b.volume.BootLog()) // It is written last.
		return strings.Count(string(log), "action=started") == count/2+1 && strings.Count(string(log), "action=registered") == count/2
	})
}
