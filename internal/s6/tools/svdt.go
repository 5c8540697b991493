package tools

import (
	"context"
	"fmt"

	"hermes-supervisor/internal/s6/logscript"
)

// svdt prints a service's recent exits, which s6 calls its death tally.
func svdt(args []string) error {
	options, rest, err := parseOptions(args, "Ssn:")
	if err != nil || len(rest) == 0 {
		return errUsage
	}
	numeric, most := false, 0
	for _, o := range options {
		if o.letter != 'n' {
			numeric = o.letter == 's'
		} else if most, err = o.number(); err != nil {
			return err
		}
	}
	service, err := find(context.Background(), rest[0])
	if err != nil {
		return fmt.Errorf("unable to read the exits of %s: %w", rest[0], err)
	}
	exits, err := supervisor().Exits(context.Background(), service.Name)
	if most > 0 {
		exits = exits[max(len(exits)-most, 0):]
	}
	for _, exit := range exits {
		switch at := logscript.TAI64N(exit.At); {
		case exit.Signal == "":
			fmt.Println(at, "exitcode", exit.Code)
		case numeric:
			fmt.Println(at, "signal", exit.Code-128)
		default:
			fmt.Println(at, "signal", "SIG"+exit.Signal)
		}
	}
	return err
}

func svdtClear(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	service, err := find(context.Background(), args[0])
	if err != nil {
		return fmt.Errorf("unable to clear the exits of %s: %w", args[0], err)
	}
	return supervisor().ClearExits(context.Background(), service.Name)
}
