package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
)

func svscanctl(args []string) error {
	options, rest, err := parseOptions(args, "zahnNitqb")
	if err != nil || len(rest) == 0 {
		return errUsage
	}
	if dir, err := filepath.Abs(rest[0]); err != nil || !isScanFolder(dir) {
		code := codeUsage
		if _, err := os.Stat(rest[0]); err != nil {
			code = codeSystem
		}
		return exitcode.Errorf(code, "unable to control %s: the only scan folder is %s", rest[0], paths.S6Scan)
	}
	var letters string
	for _, o := range options {
		letters += string(o.letter)
	}
	if strings.ContainsAny(letters, "ahnN") {
		problems, err := supervisor().ScanFolders(context.Background(), strings.ContainsAny(letters, "hnN"))
		if errors.Is(err, control.ErrDown) {
			return exitcode.With(codeUsage, err)
		} else if err != nil {
			return err
		}
		for _, problem := range problems {
			warn("s6-svscanctl", "%s", problem)
		}
	}
	if strings.ContainsAny(letters, "itqb") {
		return halt(nil)
	}
	return nil
}

func halt([]string) error {
	err := supervisor().Halt(context.Background())
	// A supervisor with nothing to stop may have ended before it could answer.
	if _, refusal := errors.AsType[*control.Error](err); refusal || errors.Is(err, control.ErrDown) || (err != nil && os.Geteuid() != 0) {
		return fmt.Errorf("unable to stop the container: %w", err)
	}
	return nil
}
