package sandbox_test

import (
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestTheShellReadsItsStartupFiles(t *testing.T) {
	b := newBox(t)
	home := filepath.Join(b.Workspace(), "../home")
	check.Must(t, os.MkdirAll(home, 0o755))
	for name, text := range map[string]string{
		".bashrc": "export READ=bashrc; echo noise", "it's $(a) file": "export READ=first; set -e; return 1", "second": "export READ=$READ,second",
		"broken": "if then (", "replaces": "exec true", ".profile": "export LOGIN=yes",
	} {
		check.Must(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	b.sh("export KEPT=kept")
	for terminal, want := range map[string]string{
		"":                          "bashrc yes kept",
		"auto_source_bashrc: false": "none yes kept",
		`shell_init_files: ["~/it's $(a) file", ~/missing, ~/broken, "${HOME}/second", "$UNSET$HOME/.bashrc"]`: "first,second yes kept",
		"shell_init_files: [~/replaces]": "none yes kept",
	} {
		b.Configure(t, terminal)
		check.Equal(t, b.sh("echo ${READ-none} $LOGIN $KEPT"), want)
	}
}
