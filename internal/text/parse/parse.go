// Package parse reads the small values that people write in settings and variables.
package parse

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Switch reads 1/true/yes/on and 0/false/no/off, in any case.
func Switch(s string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is not a switch; use true or false", s)
}

// EnvOn reports whether the variable is set to a switch that is on.
func EnvOn(name string) bool {
	on, err := Switch(os.Getenv(name))
	return err == nil && on
}

// Duration reads "90s", "1h 30m", "7d" or a bare number of seconds. It is never negative.
func Duration(s string) (time.Duration, error) {
	text := strings.ToLower(strings.Join(strings.Fields(s), ""))
	unit := time.Second
	number := text
	if days, ok := strings.CutSuffix(text, "d"); ok {
		number, unit = days, 24*time.Hour
	}
	if n, err := strconv.ParseFloat(number, 64); err == nil && n >= 0 && n*float64(unit) < math.MaxInt64 {
		return time.Duration(n * float64(unit)), nil
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return d, nil
	}
	return 0, fmt.Errorf("%q is not a duration; write it like 30s, 5m or 1h30m", s)
}

// Signal reads "TERM", "sigterm" or "15".
func Signal(s string) (syscall.Signal, error) {
	name := strings.ToUpper(strings.TrimSpace(s))
	if n, err := strconv.Atoi(name); err == nil && n >= 1 && n <= 64 {
		return syscall.Signal(n), nil
	}
	if sig := unix.SignalNum("SIG" + strings.TrimPrefix(name, "SIG")); sig != 0 {
		return sig, nil
	}
	return 0, fmt.Errorf("%q is not a signal; use a name such as TERM, HUP or USR1, or its number", s)
}

// SignalName is the inverse of Signal: "TERM" for 15.
func SignalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return strings.TrimPrefix(name, "SIG")
	}
	return strconv.Itoa(int(sig))
}
