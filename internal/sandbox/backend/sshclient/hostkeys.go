package sshclient

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/shellquote"
)

// rememberedIn is where a host key is written on first use. It is not in .ssh, which people mount read-only.
func (c Config) rememberedIn() string { return filepath.Join(c.Volume, "known_hosts") }

// knownHost is what one file says of the machine.
type knownHost struct {
	file  string
	check ssh.HostKeyCallback
	keys  []knownhosts.KnownKey
	// certified is set if one of keys is an authority's.
	certified bool
}

// findHost returns what the first file that has the machine says, or nil. Root's comes first, so nothing overrules it.
func (c Config) findHost() (*knownHost, error) {
	files := []string{"/etc/ssh/ssh_known_hosts"}
	if !c.Isolated {
		files = append(files, c.inHomes(".ssh/known_hosts")...)
	}
	for _, file := range append(files, c.rememberedIn()) {
		known, err := c.readHost(file)
		if errors.Is(err, fs.ErrPermission) && file != c.rememberedIn() {
			continue // HOME may be another user's.
		}
		if err != nil {
			return nil, fmt.Errorf("cannot check the host key against %s: %w; mend that file", file, err)
		} else if known != nil {
			return known, nil
		}
	}
	return nil, nil //nolint:nilnil // An unknown machine is no error.
}

func (c Config) readHost(file string) (*knownHost, error) {
	text, err := safefile.ReadText(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // The same.
	} else if err != nil {
		return nil, err
	}
	check, err := parseKnownHosts(text)
	if err != nil {
		return nil, err
	}
	// The library lists a machine's keys only when it refuses another.
	noKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)) // It has the right size.
	mismatch, _ := errors.AsType[*knownhosts.KeyError](check(c.Address(), &net.TCPAddr{}, noKey))
	if mismatch == nil || len(mismatch.Want) == 0 {
		return nil, nil //nolint:nilnil // The same.
	}
	lines := bytes.Split(text, []byte("\n"))
	isAuthority := func(key knownhosts.KnownKey) bool {
		return bytes.Contains(lines[key.Line-1], []byte("@cert-authority"))
	}
	return &knownHost{file: file, check: check, keys: mismatch.Want, certified: slices.ContainsFunc(mismatch.Want, isAuthority)}, nil
}

// parseKnownHosts goes through a file in memory, because the library only opens files by name.
func parseKnownHosts(text []byte) (ssh.HostKeyCallback, error) {
	fd, err := unix.MemfdCreate("known_hosts", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), fmt.Sprint("/proc/self/fd/", fd))
	defer file.Close()
	if _, err := file.Write(text); err != nil {
		return nil, err
	}
	check, err := knownhosts.New(file.Name())
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "knownhosts: "+file.Name()+":", "line ", 1))
	}
	return check, nil
}

// algorithms asks first for the kinds of key that are known, or a machine with several would seem to have changed.
func (k *knownHost) algorithms() []string {
	all := slices.Clone(ssh.SupportedAlgorithms().HostKeys)
	rank := func(algorithm string) int {
		kind := strings.NewReplacer(ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSA).Replace(algorithm)
		switch isCertificate := strings.Contains(algorithm, "-cert-"); {
		case isCertificate && k != nil && k.certified:
			return 0
		case isCertificate:
			return 4
		case k != nil && slices.ContainsFunc(k.keys, func(key knownhosts.KnownKey) bool { return key.Key.Type() == kind }):
			return 1
		case kind == ssh.KeyAlgoED25519:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(all, func(a, b string) int { return rank(a) - rank(b) })
	return all
}

// checkHostKey accepts the key that is known for the machine. With none, it remembers this one.
func (c Config) checkHostKey(known *knownHost, key ssh.PublicKey) (err error) {
	name := knownhosts.Normalize(c.Address())
	if known == nil {
		if err := c.remember(knownhosts.Line([]string{name}, key)); err != nil {
			return fmt.Errorf("cannot remember its host key: %w", err)
		}
		if known, err = c.findHost(); known == nil {
			return errors.Join(errors.New("cannot remember its host key"), err)
		}
	}
	err = known.check(c.Address(), &net.TCPAddr{}, key)
	if _, differs := errors.AsType[*knownhosts.KeyError](err); differs {
		return fmt.Errorf("its host key has changed, to %s, so someone may be posing as it and nothing was sent. If the machine was set up anew, "+
			"remove line %d of %s (`ssh-keygen -R %s -f %[3]s` does)", ssh.FingerprintSHA256(key), known.keys[0].Line, known.file, shellquote.IfNeeded(name))
	} else if err != nil {
		return fmt.Errorf("%s does not allow its host key: %w", known.file, err)
	}
	return nil
}

func (c Config) remember(line string) error {
	if text, _ := safefile.Read(c.rememberedIn()); len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		line = "\n" + line
	}
	file, err := safefile.Open(c.rememberedIn(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Sync(), file.Close())
}
