package profileops

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox/settings"
)

func TestAnExportRefusesToGuessWhichFilesAreSecret(t *testing.T) {
	for _, config := range []string{
		"terminal: {credential_files: [token.json], timeout: soonish}", "terminal: {credential_files: [token.json]", "terminal: {credential_file: [token.json]}",
		"credential_files: [token.json]",
	} {
		f := newFixture(t, usedProfile())
		f.write("profiles/coder/config.yaml", config)
		_, err := f.ExportFile(t.Context(), f.volume.At("coder"), f.path("coder.tar.gz"), Include{})
		f.refused(err, "--with-secrets")
		f.holds("", "logs", "profiles")
		f.export("coder", true)
	}
}

func TestAnExportLeavesOutASecretUnderEveryName(t *testing.T) {
	f := newFixture(t, map[string]string{"config.yaml": "terminal: {credential_files: [token.json, keys]}", "private/notes": "plain text"})
	for _, name := range []string{
		".docker/config.json", "private/vars", "private/token", "private/key", "keys/a", "token.json.bak", "home/.ssh/id", ".netrc", ".ENV", "certs/key.pem",
		"mcp-tokens/a.json", "private/.old.tar.gz.tmp-1",
	} {
		f.write(name, "A=hunter2\nDOCKER_CERT_PATH="+f.path("certs"))
	}
	for link, target := range map[string]string{".env": "hop", "hop": "private/vars", "token.json": f.path("private/token"), "keys/b": "../private/key"} {
		f.must(os.Symlink(target, f.path(link)))
	}
	f.must(os.Link(f.path("private/vars"), f.path("same")))
	plain, err := gzip.NewReader(f.export("default", false))
	f.must(err)
	archive, err := io.ReadAll(plain)
	f.must(err)
	if bytes.Contains(archive, []byte("hunter2")) || !bytes.Contains(archive, []byte("plain text")) {
		t.Errorf("the archive holds %q", bytes.ReplaceAll(archive, []byte{0}, nil))
	}
}

func TestWhatAKilledExportLeftIsRemoved(t *testing.T) {
	f := newFixture(t, map[string]string{"profiles/a/x": "", "profile-exports/.a.tar.gz.tmp-1": "", "out/.other.tmp-1": ""})
	running, err := createPartialExport(f.path("out/running"))
	f.must(err)
	defer running.Close()
	killed, err := createPartialExport(f.path("out/killed"))
	f.must(err)
	f.must(killed.Close())
	_, err = f.ExportFile(t.Context(), f.volume.At("a"), f.path("out/a"), Include{})
	f.must(err)
	f.holds("profile-exports")
	f.holds("out", ".other.tmp-1", strings.TrimPrefix(running.Name(), f.path("out")+"/"), "a")
}

func TestAnEditDoesNotMakeAnEmptiedFileLookWhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	p := f.volume.At("default")
	f.must(f.SetSecret(p, "TERMINAL_DOCKER_NETWORK", "false", false))
	_, err := f.UnsetSecret(p, "TERMINAL_DOCKER_NETWORK")
	f.must(err)
	_, err = f.SetConfig(p, "docker_network", "false")
	f.must(err)
	f.write("config.yaml", "")
	_, err = f.SetConfig(p, "timeout", "5")
	f.refused(err, settings.RecordName)
}

func TestABrokenDotenvDoesNotLeadToAnotherEngine(t *testing.T) {
	t.Setenv("DOCKER_HOST", "")
	f := newFixture(t, map[string]string{".install-id": "an install that has had sandboxes", "profiles/coder/sandboxes/x": ""})
	f.write("profiles/coder/.env", "DOCKER_HOST=unix://"+f.path("engine.sock")+"\nbroken")
	_, err := f.Delete(t.Context(), "coder")
	f.refused(err, "cannot tell which engine")
	f.write("profiles/coder/.env", "DOCKER_HOST=unix://"+f.path("engine.sock")+"KEY=hunter2")
	_, err = f.Delete(t.Context(), "coder")
	if f.refused(err, "a line of its own"); err != nil && strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
	f.holds("profiles", "coder")
}

func TestATrashedProfileIsPurgedOnItsOwnEngine(t *testing.T) {
	t.Setenv("DOCKER_HOST", "")
	f := newFixture(t, map[string]string{"profiles/coder/x": ""})
	deleted, err := f.Delete(t.Context(), "coder")
	f.must(err)
	f.write(".install-id", "an install that has had sandboxes")
	// The client refuses this address without dialling it.
	f.must(os.WriteFile(deleted.Path+"/profile/.env", []byte("DOCKER_HOST=none://engine"), 0o600))
	f.must(f.Purge(t.Context(), "coder"))
	if len(f.warnings) != 1 || !strings.Contains(f.warnings[0], "DOCKER_HOST") {
		t.Errorf("warnings: %q", f.warnings)
	}
	f.holds(trashFolder)
}
