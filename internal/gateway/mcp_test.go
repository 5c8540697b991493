package gateway

import (
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestMCPIsServedWithATrailingSlashToo(t *testing.T) {
	f := parallel(t)
	f.start()
	for _, path := range []string{"/mcp", "/mcp/", "/mcp/?task=a"} {
		check.Contains(t, f.Do(t.Context(), "POST "+path, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).Is(t, 200), "search_files")
		f.Do(t.Context(), "GET "+path, "").Is(t, 405)
	}
	f.Do(t.Context(), "POST /mcp/other", "{}").Is(t, 404)
}
