//go:build e2e

package doctor

import (
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/admin/doctor"
)

func TestAVolumeThatTheAgentUsedBefore(t *testing.T) {
	t.Parallel()
	// The host has a folder of the same path as one in the container, as it has /opt/data for an agent.
	boxes := t.TempDir()
	c := start(t, harness.Options{Docker: true, Flags: []string{"-v", harness.BindData(t).Dir + ":" + boxes}})
	c.Exec(t, "chown", "hermes:", boxes).OK()
	c.Data.Write(t, "config.yaml", "terminal:\n  timeout: 180\n  modal_mode: auto\n  persistent_shell: true\n  sandbox_dir: "+boxes+"\n")
	c.Sh(t, "umask 077; echo TERMINAL_TIMEOUT=60 > /opt/data/.env; chown hermes: /opt/data/.env").OK()
	onHost := filepath.Join(boxes, "docker/default/workspace")
	harness.WriteFile(t, onHost+"/notes", "earlier work")
	old := harness.Name()
	harness.Docker(t, "create", "--name", old, "--network", "none", "--label", "hermes-agent=1", "--label", harness.Label+"="+t.Name(),
		"-v", onHost+":/workspace", harness.BusyboxImage(t), "true").OK()
	t.Cleanup(func() { harness.Docker(t, "rm", "--force", old) })

	r := c.examine(t)
	has(t, r, "settings", doctor.Note, "TERMINAL_TIMEOUT in /opt/data/.env and terminal.timeout in /opt/data/config.yaml:2 differ")
	_, unknown := find(r, "settings", doctor.Warning, "")
	same(t, "a warning about the agent's keys", unknown, false)

	f := has(t, r, "leftovers", doctor.Warning, onHost+" on the host")
	onThisHost := strings.NewReplacer("sudo ", "", "CONTAINER", c.Name)
	harness.Command(t, nil, "sh", "-c", onThisHost.Replace(command(t, f, "tar"))+" && "+command(t, f, "docker rm")).OK()
	c.Hermes(t, "sandbox", "exec", "--", "cat notes").Prints("earlier work")
	_, still := find(c.examine(t), "leftovers", doctor.Warning, "on the host")
	same(t, "the finding stays", still, false)
}
