package ssh

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
)

// programPrefix starts with a dot, as no profile's folder does.
const programPrefix = ".sandboxd-"

// programs is sandboxd for this machine and, beside it as sandboxd-ARCH, for the other kind.
type programs struct {
	own string
	// prefix starts the name of this build's copy on a machine. The machine's kind follows it.
	prefix func() (string, error)
}

func newPrograms(sandboxd string) programs {
	return programs{own: sandboxd, prefix: sync.OnceValues(func() (string, error) {
		file, err := os.Open(sandboxd)
		if err != nil {
			return "", fmt.Errorf("cannot read sandboxd, which must lie beside this program: %w", err)
		}
		defer file.Close()
		sum := sha256.New()
		_, err = io.Copy(sum, file)
		return fmt.Sprintf("%s%x-", programPrefix, sum.Sum(nil)[:6]), err
	})}
}

// path returns the program for a machine whose `uname -sm` prints system.
func (p programs) path(system string) (string, error) {
	arch := map[string]string{"Linux x86_64": "amd64", "Linux aarch64": "arm64", "Linux arm64": "arm64"}[system]
	switch arch {
	case runtime.GOARCH:
		return p.own, nil
	case "":
		return "", sandbox.Errorf(sandbox.CodeNoEngine, "the machine at terminal.ssh_host is %q, and sandboxd runs on Linux for amd64 or arm64; name another", system)
	}
	other := p.own + "-" + arch
	if _, err := os.Stat(other); err != nil {
		return "", sandbox.Errorf(sandbox.CodeNoEngine, "the machine at terminal.ssh_host needs sandboxd for %s, which this install lacks: %w; install it again", arch, err)
	}
	return other, nil
}

func (m *machine) programPath(f facts) (string, error) {
	prefix, err := m.backend.programs.prefix()
	return f.install + "/" + prefix + f.system[strings.LastIndex(f.system, " ")+1:], err
}

// installProgram copies sandboxd to the machine, unless another task or profile has just done so.
func (m *machine) installProgram(ctx context.Context, evenIfThere bool) error {
	unlock, err := lifecycle.Lock(ctx, m.client.Volume, "", m.client.String())
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := m.List(ctx, false); err != nil || m.known().hasProgram && !evenIfThere {
		return err
	}
	f := m.known()
	source, err := m.backend.programs.path(f.system)
	if err != nil {
		return err
	}
	target, err := m.programPath(f)
	if err != nil {
		return err
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	// To cat, a dropped connection looks like the end of the file. So only a second script gives the copy its name.
	drafts := f.install + "/.draft-"
	draft := drafts + rand.Text()
	if _, err := m.client.Run(ctx, "copy sandboxd", script(`umask 077; mkdir -p %s && rm -f %s* && cat >%s`, f.install, drafts, draft), file); err != nil {
		return err
	}
	_, err = m.query(ctx, "install sandboxd", script(`draft=%s target=%s; chmod 700 "$draft" || exit;
		"$draft" stop "$draft.none" || { rm -f "$draft"; echo "the machine does not run it; is the account's home mounted noexec?" >&2; exit 1; };
		for old in %s*-"${target##*-}"; do [ "$old" = "$target" ] || rm -f "$old"; done; mv -f "$draft" "$target"`, draft, target, f.install+"/"+programPrefix))
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.facts.hasProgram = true
	}
	return err
}
