package sandboxtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"hermes-supervisor/internal/text/shellquote"
)

// build builds sandboxd in dir, and returns what to run.
func build(dir string) (string, error) {
	program := filepath.Join(dir, "sandboxd")
	// Without the detector it is static, as it is shipped.
	cgo, race := "CGO_ENABLED=0", "-race=false"
	if raceEnabled() {
		cgo, race = "CGO_ENABLED=1", "-race"
	}
	cmd := exec.CommandContext(context.Background(), "go", "build", race, "-buildvcs=false", "-o", program, "hermes-supervisor/cmd/sandboxd")
	cmd.Env, cmd.Stderr = append(os.Environ(), cgo), os.Stderr
	if err := cmd.Run(); err != nil || !raceEnabled() {
		return program, err
	}
	// The server has no stderr, and a backend passes on none of the test's variables.
	options := "atexit_sleep_ms=0 log_path=" + filepath.Join(dir, raceLog)
	script := fmt.Sprintf("#!/bin/sh\nGORACE=%s exec %s \"$@\"\n", shellquote.Word(options), shellquote.Word(program))
	return program + ".sh", os.WriteFile(program+".sh", []byte(script), 0o755)
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// raceLog starts the name of the file in which a process reports its races.
const raceLog = "race"

func raceReports(dir string) string {
	var reports strings.Builder
	files, _ := filepath.Glob(filepath.Join(dir, raceLog+".*")) // The pattern is well formed.
	for _, file := range files {
		text, _ := os.ReadFile(file)
		reports.Write(text)
	}
	return reports.String()
}
