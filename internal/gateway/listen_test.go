package gateway

import (
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestALeftOverSocketThatLeadsToAnotherGatewayIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	theirs, ours := filepath.Join("run", "other.sock"), filepath.Join("run", "coder.sock")
	other, err := listenUnix(theirs)
	check.Must(t, err)
	defer other.Close()
	check.Must(t, os.Link(theirs, ours))
	listener, err := listenUnix(ours)
	check.Must(t, err)
	defer listener.Close()
	_, err = listenUnix(ours)
	check.Equal(t, err != nil, true)
	check.Contains(t, err.Error(), "another gateway serves")
}
