package sandboxd

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/shell"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	// bundleVariables name a file of roots. APT_CONFIG names a file that names one.
	bundleVariables = "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT"
	aptVariable     = "APT_CONFIG"
	// systemBundles are where distributions keep their roots.
	systemBundles = `/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem
		/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/cert.pem`
)

// trustStore keeps a bundle of the image's roots and the profile's. It changes none of the image's
// files, so it needs neither root nor a writable root file system.
type trustStore struct {
	mu sync.Mutex
	// login is the last login shell's environment. A direct command has none, and shares the bundle.
	login shell.Env
	// written stands for what the files were last made from, and for the files themselves.
	written string
}

// trustDir is beside a container's private folder, since apt downloads as another user.
func (p place) trustDir() string {
	if p.contained {
		return p.dir + "-trust"
	}
	return p.path("trust")
}

// apply has a command trust its Roots, by adding to its configured variables. login may be nil.
func (t *trustStore) apply(at place, asked *wire.Command, login shell.Env) (notices []string) {
	if asked.Roots == "" {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if login != nil {
		t.login = login
	}
	bundle, apt := filepath.Join(at.trustDir(), "bundle.pem"), filepath.Join(at.trustDir(), "apt.conf")
	given := shell.ParseEnv(asked.Configured)
	sources, ownApt := strings.Fields(systemBundles), ""
	// The files that the variables would have named stay trusted.
	for _, env := range []shell.Env{shell.ParseEnv(os.Environ()), t.login, given} {
		for name := range strings.FieldsSeq(bundleVariables) {
			if path := env[name]; filepath.IsAbs(path) && path != bundle && !slices.Contains(sources, path) {
				sources = append(sources, path)
			}
		}
		if path := env[aptVariable]; filepath.IsAbs(path) && path != apt && !strings.ContainsAny(path, "\"\n") {
			ownApt = path
		}
	}
	inputs := asked.Roots + ownApt + stamp(append(sources, ownApt)...)
	if t.written != inputs+stamp(bundle, apt) {
		if err := writeTrust(at, map[string][]byte{bundle: joinRoots(asked.Roots, sources), apt: aptSettings(bundle, ownApt)}); err != nil {
			notices = append(notices, fmt.Sprintf("TLS to the hosts in terminal.egress_secrets may fail, since the list of trusted roots cannot be saved: %v", err))
		} else {
			t.written = inputs + stamp(bundle, apt)
		}
	}
	if _, err := os.Stat(bundle); err != nil {
		return notices // A variable that names a missing file would break TLS to every host.
	}
	for name := range strings.FieldsSeq(bundleVariables) {
		asked.Configured = append(asked.Configured, wire.Exact(name+"="+bundle))
	}
	asked.Configured = append(asked.Configured, wire.Exact(aptVariable+"="+apt))
	return notices
}

// stamp changes when one of the files does.
func stamp(paths ...string) string {
	var text strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&text, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return text.String()
}

// joinRoots takes each certificate once, and nothing else: OpenSSL refuses a whole bundle for one bad block.
func joinRoots(own string, files []string) []byte {
	var bundle bytes.Buffer
	seen := map[string]bool{}
	add := func(text []byte) {
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if strings.HasSuffix(block.Type, "CERTIFICATE") && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				bundle.Write(pem.EncodeToMemory(block))
			}
		}
	}
	add([]byte(own))
	for _, file := range files {
		text, _ := safefile.ReadText(file) // An image has one or two of them, or none.
		add(text)
	}
	return bundle.Bytes()
}

func aptSettings(bundle, own string) (text []byte) {
	if _, err := os.Stat(own); err == nil {
		text = fmt.Appendf(text, "#include \"%s\";\n", own)
	}
	return fmt.Appendf(text, "Acquire::https::CAInfo \"%s\";\n", bundle)
}

func writeTrust(at place, files map[string][]byte) error {
	if err := at.make(); err != nil {
		return err
	}
	if err := os.MkdirAll(at.trustDir(), 0o755); err != nil {
		return err
	}
	for path, data := range files {
		if err := replaceQuickly(path, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
