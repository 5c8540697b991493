package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func TestEgressRulesThatCannotWorkAreFound(t *testing.T) {
	dir := t.TempDir()
	check.Must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(`terminal: {egress_allow: [a.example], egress_deny: ["*.example"],
  egress_ca_files: [none.pem], docker_env: {https_proxy: "http://proxy.example"}, docker_network: false}`), 0o644))
	check.Must(t, os.WriteFile(filepath.Join(dir, "supervisor.yaml"), []byte("{data_dir: ., gateway: {}}"), 0o644))
	t.Setenv("SUPERVISOR_CONFIG", filepath.Join(dir, "supervisor.yaml"))
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(dir, "none.sock"))
	report, err := Run(t.Context(), Options{Volume: profiles.Volume(dir), RunDir: paths.RunDir(dir)})
	check.Must(t, err)
	check.Contains(t, fmt.Sprint(report.Findings), "a.example allows nothing", "none.pem", "is given https_proxy", "so the egress rules allow nothing")
}
