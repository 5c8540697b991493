package sandbox_test

import (
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func TestASandboxOnAFormerBackendIsListedAndReset(t *testing.T) {
	p := sandboxtest.NewProfile(t)
	pool := sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) { return settings.Load(p.Home) },
		Backends: map[string]sandbox.Backend{"local": p.Backend(), "other": sandboxtest.NewProfile(t).Backend()},
	})
	defer pool.Close()
	listed := func() int {
		list, err := pool.List(t.Context(), false)
		check.Must(t, err)
		return len(list)
	}
	_, err := pool.Exec(t.Context(), sandbox.Command{Line: "true"}, sandbox.Streams{})
	check.Must(t, err)
	p.Write(t, "config.yaml", "terminal: {backend: other}")
	check.Equal(t, listed(), 1)
	check.Must(t, pool.Reset(t.Context(), "", false))
	check.Equal(t, listed(), 0)
}
