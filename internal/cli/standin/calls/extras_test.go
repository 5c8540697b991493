package calls

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

const (
	home   = "/opt/data/profiles/coder"
	config = `terminal:
  docker_image: python:3
  container_cpu: 2
  docker_volumes: ["/srv:/srv:ro"]
  docker_env: {MODE: dev}
  docker_extra_args: [--gpus, all, --label, team=a]
  credential_files: [known.json]`
	// usual is what the agent passes under that configuration.
	usual = `-d --init --name hermes-1a2b3c4d --label hermes-agent=1 --label hermes-task-id=default --label hermes-profile=coder
		--label hermes-egress=off -w /root --cap-drop ALL --cap-add DAC_OVERRIDE --cap-add CHOWN --cap-add FOWNER --cap-add SETUID
		--cap-add SETGID --security-opt no-new-privileges --pids-limit 256 --tmpfs /tmp:rw,nosuid,size=512m --tmpfs /run:rw,noexec,size=64m
		-v ~/sandboxes/docker/default/home:/root -v ~/sandboxes/docker/default/workspace:/workspace --cpus 2.0 --memory 5120m --shm-size 1g
		--storage-opt size=51200m -v /srv:/srv:ro -v ~/known.json:/root/.hermes/known.json:ro -v /tmp/hermes-skills-safe-x:/root/.hermes/skills:ro
		-v ~/image_cache:/root/.hermes/cache/images:ro -e MODE=dev --gpus all --label team=a`
)

func extrasOf(t *testing.T, more, image string) (settings.Extras, error) {
	s, err := settings.Parse(home, []byte(config), nil, func(string) (string, bool) { return "", false })
	check.Must(t, err)
	args := strings.Fields(strings.ReplaceAll(usual+" "+more, "~", home))
	check.Equal(t, leadingLabels(args), labels{profile: "coder", task: "default", proxied: strings.Contains(more, "egress")})
	flags, _, err := runSyntax().Parse(without(args, s.ExtraArgs))
	if err != nil {
		return settings.Extras{}, err
	}
	return findExtras(s, home, flags, image)
}

func TestOnlyWhatGoesBeyondTheSettingsIsAnExtra(t *testing.T) {
	for _, c := range []struct {
		more, image string
		want        settings.Extras
	}{
		{image: "python:3"},
		{image: settings.DefaultImage, more: "--cpus 1 --tmpfs /workspace:rw,exec,size=10g"},
		{image: "node:22", want: settings.Extras{Image: "node:22"}},
		{image: "python:3", more: "--network=none", want: settings.Extras{NoNetwork: true}},
		{image: "python:3", more: "-v ~/keys/a.json:/root/.hermes/keys/a.json:ro", want: settings.Extras{CredentialFiles: []string{"keys/a.json"}}},
		{image: "python:3", more: "-v /etc/x:/root/.hermes/x:ro -v /data:/workspace", want: settings.Extras{Volumes: []string{"/etc/x:/root/.hermes/x:ro", "/data:/workspace"}}},
		{image: "python:3", more: "--memory 64m --cap-add NET_RAW -u 5", want: settings.Extras{Flags: []string{"--memory=64m", "--cap-add=NET_RAW", "--user=5"}}},
	} {
		got, err := extrasOf(t, c.more, c.image)
		check.Must(t, err)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s %s: -want +got:\n%s", c.more, c.image, diff)
		}
	}
}

func TestTheCallersOwnUserIsNotSavedWithTheTask(t *testing.T) {
	s := settings.Defaults(home)
	s.RunAsHostUser = true
	for _, user := range []string{"0:0", "10000:10000"} {
		extras, err := findExtras(s, home, []standin.Flag{{Name: "--user", Value: user}}, s.Image)
		check.Must(t, err)
		check.Equal(t, cmp.Diff(settings.Extras{}, extras), "")
	}
}

func TestWhatCannotBeHonouredIsNamed(t *testing.T) {
	for more, cause := range map[string]string{
		"--privileged":              `"--privileged"`,
		"--network host":            `"--network host"`,
		"--label other=1":           `"other"`,
		"--label hermes-egress=abc": "egress proxy",
		"-e TOKEN=s3cr3t":           `"TOKEN"`,
	} {
		if _, err := extrasOf(t, more, "python:3"); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: got %v, want %s", more, err, cause)
		}
	}
}
