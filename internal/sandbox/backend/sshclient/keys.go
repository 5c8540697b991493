package sshclient

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"hermes-supervisor/internal/sys/safefile"
)

// KeyFiles lists where a profile's private keys are looked for, in order.
func (c Config) KeyFiles() []string {
	names := []string{".ssh/id_ed25519", ".ssh/id_ecdsa", ".ssh/id_rsa"}
	if name, inHome := strings.CutPrefix(c.Key, "~/"); inHome {
		names = []string{name}
	} else if filepath.IsAbs(c.Key) {
		return []string{c.Key}
	} else if c.Key != "" {
		return []string{filepath.Join(c.Home, c.Key)}
	}
	return c.inHomes(names...)
}

// inHomes lists these files in each folder that ~ may mean.
func (c Config) inHomes(names ...string) (files []string) {
	for _, home := range []string{c.Home, os.Getenv("HOME"), c.Volume} {
		for _, name := range names {
			if file := filepath.Join(home, name); home != "" && !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files
}

// keyring is the keys to offer. It must be closed once the machine has let one in.
type keyring struct {
	signers []ssh.Signer
	// sources says where they came from.
	sources []string
	agent   net.Conn
}

func (k *keyring) close() {
	if k.agent != nil {
		_ = k.agent.Close()
	}
}

func (c Config) openKeyring() (*keyring, error) {
	if c.Isolated && !filepath.IsAbs(c.Key) {
		return nil, errors.New("under isolation the key must be one that no agent can read; have root pin terminal.ssh_key to an absolute path outside the data volume")
	}
	k, files := &keyring{}, c.KeyFiles()
	var problem error
	for _, file := range files {
		signers, err := readKey(file)
		if err == nil {
			k.signers, k.sources = append(k.signers, signers...), append(k.sources, file)
		} else if problem == nil && !errors.Is(err, fs.ErrNotExist) {
			problem = err
		}
	}
	if !c.Isolated && (c.Key == "" || errors.Is(problem, errPassphrase)) {
		k.addAgent(os.Getenv("SSH_AUTH_SOCK"))
	}
	if len(k.signers) > 0 {
		return k, nil
	}
	switch k.close(); {
	case problem != nil:
		return nil, problem
	case c.Key != "" && len(c.Key) < maxPathShown && !strings.Contains(c.Key, "PRIVATE KEY"):
		return nil, fmt.Errorf("there is no key at %s; put it there, or correct terminal.ssh_key", strings.Join(files, " or "))
	case c.Key != "":
		return nil, errors.New("terminal.ssh_key must be the path of a key's file, not the key itself")
	}
	return nil, fmt.Errorf("there is no key to log in with; put one at %s, or name it in terminal.ssh_key", files[0])
}

// maxPathShown keeps a key that was pasted in place of its path out of a message.
const maxPathShown = 200

var errPassphrase = errors.New("has a passphrase; use a key without one, or add it to the agent at SSH_AUTH_SOCK")

// readKey returns a key, after its certificate if one lies beside it. It drops the spaces that pasting adds.
func readKey(file string) ([]ssh.Signer, error) {
	text, err := safefile.ReadText(file)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("uid %d may not read the key %s; give it to that user", os.Getuid(), file)
	} else if err != nil {
		return nil, err
	}
	var clean []byte
	for line := range bytes.Lines(text) {
		clean = append(append(clean, bytes.TrimSpace(line)...), '\n')
	}
	signer, err := ssh.ParsePrivateKey(clean)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, fmt.Errorf("the key %s %w", file, errPassphrase)
	} else if err != nil {
		return nil, fmt.Errorf("%s is not a private key in OpenSSH's or PEM format; name the file without .pub, or convert one of PuTTY's with puttygen", file)
	}
	text, _ = safefile.ReadText(file + "-cert.pub") // Most keys have none.
	public, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	if certificate, ok := public.(*ssh.Certificate); ok {
		if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
			return []ssh.Signer{certified, signer}, nil
		}
	}
	return []ssh.Signer{signer}, nil
}

// addAgent offers an agent's keys too. The agent is never forwarded to the machine.
func (k *keyring) addAgent(socket string) {
	conn, err := net.DialTimeout("unix", socket, staleAfter)
	if err != nil {
		return
	}
	k.agent = conn
	_ = conn.SetDeadline(time.Now().Add(staleAfter)) // A socket takes deadlines.
	if signers, _ := agent.NewClient(conn).Signers(); len(signers) > 0 {
		k.signers, k.sources = append(k.signers, signers...), append(k.sources, "SSH_AUTH_SOCK")
	}
	_ = conn.SetDeadline(time.Now().Add(loginTimeout))
}
