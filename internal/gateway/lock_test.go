package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/testutil/check"
)

// holdVariable turns the test program into a process that holds the lock of the profile it names.
const holdVariable = "TEST_HOLD_PROFILE"

func TestMain(m *testing.M) {
	home := os.Getenv(holdVariable)
	if home == "" {
		apitest.Main(m)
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
	check.Must(t, err)
	out, err := cmd.StdoutPipe()
	check.Must(t, err)
	check.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	said, _ := bufio.NewReader(out).ReadString('\n')
	check.Equal(t, said, "<nil>\n")
	return cmd
}

func TestReplaceEndsTheHolderAndNoProcessThatAFileNames(t *testing.T) {
	p, elsewhere := profiles.Profile{Name: "coder", Home: t.TempDir()}, t.TempDir()
	bystander := startHolder(t, elsewhere)
	for _, name := range []string{lockFile, "gateway.pid"} {
		check.Must(t, os.WriteFile(filepath.Join(p.Home, name), fmt.Append(nil, bystander.Process.Pid), 0o600))
	}
	holder := startHolder(t, p.Home)

	_, err := lockProfile(t.Context(), p, false)
	check.Contains(t, fmt.Sprint(err), fmt.Sprintf("(pid %d)", holder.Process.Pid), "--replace")
	lock, err := lockProfile(t.Context(), p, true)
	check.Must(t, err)
	lock.release()
	check.Equal(t, fmt.Sprint(holder.Wait()), "signal: terminated")

	_, err = lockProfile(t.Context(), profiles.Profile{Home: elsewhere}, false)
	check.Contains(t, fmt.Sprint(err), fmt.Sprintf("(pid %d)", bystander.Process.Pid))
}

func TestALockFileThatIsALinkIsNotFollowed(t *testing.T) {
	p := profiles.Profile{Name: "coder", Home: t.TempDir()}
	check.Must(t, os.Symlink("target", filepath.Join(p.Home, lockFile)))
	_, err := lockProfile(t.Context(), p, true)
	check.Contains(t, fmt.Sprint(err), lockFile, "remove that file")
	_, err = os.Stat(filepath.Join(p.Home, "target"))
	check.Equal(t, os.IsNotExist(err), true)
}
