package gateway

import (
	"fmt"
	"testing"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func TestCommandsGetNearlyAllOfTheStopTimeout(t *testing.T) {
	for value, want := range map[string]string{"": "22s 2s", "soon": "22s 2s", "-1s": "22s 2s", "3m0s": "2m57s 2s", "6s": "4.5s 1s", "0s": "0s 0s"} {
		t.Setenv(paths.StopTimeoutVariable, value)
		check.Equal(t, fmt.Sprint(splitStopTimeout(StopTimeout())), want)
	}
}
