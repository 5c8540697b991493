//go:build e2e

package logs_test

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestFollowingThroughRotationHasNoGapAndNoRepeat(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: echoService + "    logs: {console: false}\n"})
	c.Hermes(t, "logs", "--service", "parrot").Exits(0).Says("nothing has been logged yet")
	follower := c.Spawn(t, "hermes", "logs", "-f", "-n", "all", "--service", "parrot")
	say(t, c, "first\n")
	follower.Expect("first\n")
	tail := harness.Spawn(t, "tail", "-F", "-s", "0.1", c.Data.Path(echoLog))
	tail.Expect("first\n")

	// tail -F finds each new file by its name, so it needs a moment between rotations.
	want := "first\n"
	for _, name := range []string{"a", "b", "c"} {
		text := numbered(name, 6000)
		say(t, c, text)
		tail.Expect(text[len(text)-100:])
		want += text
	}
	same(t, "tail -F", unstamp(t, tail.Output()), want)

	flood := numbered("d", 100_000)
	say(t, c, flood)
	follower.Expect(flood[len(flood)-100:])
	same(t, "hermes logs -f", unstamp(t, follower.Output()), want+flood)
}

func TestS6LogsFilesAreLeftAloneAndReadWithTheSupervisorUpOrDown(t *testing.T) {
	t.Parallel()
	const dir = "logs/gateways/default/"
	const archived, old = "2020-01-01 07:00:00.123456789  archived by s6\n", "2020-01-02 07:00:00.123456789  WARNING written by s6\n"
	data := harness.BindData(t)
	foreign := map[string]string{"@400000005e0c436500000000.s": archived, "lock": "", "state": ""}
	for name, text := range foreign {
		data.Write(t, dir+name, text)
	}
	data.Write(t, dir+"current", old)
	c := harness.Start(t, harness.Options{Data: data, Config: `
gateway: {command: "echo ERROR from {profile}; exec sleep infinity"}
`})
	waitForEnding(t, c, dir+"current", "ERROR from default\n")
	whole := archived + data.Read(t, dir+"current")
	c.Hermes(t, "logs").Prints(strings.TrimSpace(whole))
	c.Hermes(t, "logs", "--level", "warning", "--since", "2020-01-02").Prints(strings.TrimSpace(whole[len(archived):]))
	same(t, "the last hour", unstamp(t, c.Hermes(t, "logs", "--since", "1h").Stdout), "ERROR from default\n")
	c.Hermes(t, "logs", "--all").Exits(0).Says("gateway-default | "+old, "supervisor      | ")
	c.Hermes(t, "logs", "--service", "supervisor", "--level", "info").Exits(0).Says("gateway-default")
	c.Stop(t)

	harness.Run(t, harness.Options{Data: data, Flags: []string{"--entrypoint", "hermes"}, Command: []string{"logs"}}).Prints(strings.TrimSpace(whole))
	for name, text := range foreign {
		if !data.Exists(dir+name) || data.Read(t, dir+name) != text {
			t.Errorf("%s has changed", name)
		}
	}
}
