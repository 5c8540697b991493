package gatewayd

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "hermes-supervisor/internal/api/apitest"
	"hermes-supervisor/internal/profiles"
)

// holdVariable turns the test program into a process that holds the lock of the profile it names.
const holdVariable = "TEST_HOLD_PROFILE"

func TestMain(m *testing.M) {
	home := os.Getenv(holdVariable)
	if home == "" {
		Main(m)
	}
	lock, err := lockProfile(context.Background(), profiles.Profile{Home: home}, false)
	fmt.Println(err)
	_, _ = io.Copy(io.Discard, os.Stdin)
	lock.release()
}

func startHolder(t *testing.T, home string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), holdVariable+"="+home)
	_, err := cmd.StdinPipe()
	Must(t, err)
	out, err := cmd.StdoutPipe()
	Must(t, err)
	Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	said, _ := bufio.NewReader(out).ReadString('\n')
	Equal(t, said, "<nil>\n")
	return cmd
}

func TestReplaceEndsTheHolderAndNoProcessThatAFileNames(t *testing.T) {
	p, elsewhere := profiles.Profile{Name: "coder", Home: t.TempDir()}, t.TempDir()
	bystander := startHolder(t, elsewhere)
	for _, name := range []string{lockFile, "gateway.pid"} {
		Must(t, os.WriteFile(filepath.Join(p.Home, name), fmt.Append(nil, bystander.Process.Pid), 0o600))
	}
	holder := startHolder(t, p.Home)

	_, err := lockProfile(t.Context(), p, false)
	Contains(t, fmt.Sprint(err), fmt.Sprintf("(pid %d)", holder.Process.Pid), "--replace")
	lock, err := lockProfile(t.Context(), p, true)
	Must(t, err)
	lock.release()
	Equal(t, fmt.Sprint(holder.Wait()), "signal: terminated")

	_, err = lockProfile(t.Context(), profiles.Profile{Home: elsewhere}, false)
	Contains(t, fmt.Sprint(err), fmt.Sprintf("(pid %d)", bystander.Process.Pid))
}

func TestALockFileThatIsALinkIsNotFollowed(t *testing.T) {
	p := profiles.Profile{Name: "coder", Home: t.TempDir()}
	Must(t, os.Symlink("target", filepath.Join(p.Home, lockFile)))
	_, err := lockProfile(t.Context(), p, true)
	Contains(t, fmt.Sprint(err), lockFile, "remove that file")
	_, err = os.Stat(filepath.Join(p.Home, "target"))
	Equal(t, os.IsNotExist(err), true)
}
