package supervisor

import (
	"errors"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestATextLineReadsAsASentence(t *testing.T) {
	var out strings.Builder
	log := newLogger(&out, "")
	log.Warn().Str("service", "web").Int("pid", 7).Err(errors.New("not permitted")).Msg("cannot signal it")
	check.Equal(t, out.String(), "WRN supervisor: web: cannot signal it: not permitted pid=7\n")
}
