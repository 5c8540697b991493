package tools

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/s6/logscript"
	"hermes-supervisor/internal/sys/exitcode"
)

func svok(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	_, err := find(context.Background(), args[0])
	if errors.Is(err, errUnsupervised) {
		return exitcode.Silently(exitcode.Failed)
	}
	return err
}

func svstat(args []string) error {
	options, rest, err := parseOptions(args, "uwNrpgestno:")
	if err != nil || len(rest) == 0 {
		return errUsage
	}
	short := map[byte]string{'u': "up", 'w': "wantedup", 'N': "normallyup", 'r': "ready", 'p': "pid", 'g': "pgid", 'e': "exitcode", 's': "signal", 't': "updownfor"}
	var names []string
	numeric := false
	for _, o := range options {
		switch o.letter {
		case 'n':
			numeric = true
		case 'o':
			names = append(names, strings.Split(o.value, ",")...)
		default:
			names = append(names, short[o.letter])
		}
	}
	if _, err := (view{}).fields(names); err != nil {
		return err
	}
	service, err := find(context.Background(), rest[0])
	if errors.Is(err, errUnsupervised) {
		return exitcode.Errorf(exitcode.Failed, "unable to read status for %s: %w", rest[0], err)
	} else if err != nil {
		return err
	}
	v := view{service, time.Now()}
	line := v.summary(numeric)
	if names != nil {
		line, _ = v.fields(names) // The names were checked above.
	}
	_, err = fmt.Println(line)
	return err
}

// view is a service as s6-svstat shows it at one moment.
type view struct {
	control.Service
	now time.Time
}

// changed returns when the service last went up or down.
func (v view) changed() time.Time {
	switch {
	case isUp(v.Service):
		return v.Started
	case v.LastExit != nil:
		return v.LastExit.At
	}
	return v.Since
}

func (v view) seconds(since time.Time) int { return max(int(v.now.Sub(since)/time.Second), 0) }

// ending returns how the last process ended. What does not apply is -1, or NA.
func (v view) ending() (code, signum int, signal string) {
	switch {
	case isUp(v.Service):
		return -1, -1, "NA"
	case v.LastExit == nil:
		return 0, -1, "NA"
	case v.LastExit.Signal == "":
		return v.LastExit.Code, -1, "NA"
	}
	return -1, v.LastExit.Code - 128, "SIG" + v.LastExit.Signal
}

func (v view) summary(numeric bool) string {
	up := isUp(v.Service)
	var state string
	switch code, signum, signal := v.ending(); {
	case up:
		state = fmt.Sprintf("up (pid %d pgid %d)", v.PID, v.PID)
	case code >= 0:
		state = fmt.Sprintf("down (exitcode %d)", code)
	case numeric:
		state = fmt.Sprintf("down (signal %d)", signum)
	default:
		state = fmt.Sprintf("down (signal %s)", signal)
	}
	parts := []string{fmt.Sprintf("%s %d seconds", state, v.seconds(v.changed()))}
	add := func(applies bool, remark string) {
		if applies {
			parts = append(parts, remark)
		}
	}
	add(up && !v.Enabled, "normally down")
	add(!up && v.Enabled, "normally up")
	add(up && v.Paused, "paused")
	add(up && !wantsUp(v.Service), "want down")
	add(!up && wantsUp(v.Service), "want up")
	add(isReady(v.Service), fmt.Sprintf("ready %d seconds", v.seconds(v.Since)))
	return strings.Join(parts, ", ")
}

func (v view) fields(names []string) (string, error) {
	up, pid := isUp(v.Service), -1
	if up {
		pid = v.PID
	}
	code, signum, signal := v.ending()
	flag, number := strconv.FormatBool, strconv.Itoa
	fields := map[string]string{
		"up": flag(up), "wantedup": flag(wantsUp(v.Service)), "normallyup": flag(v.Enabled), "paused": flag(v.Paused),
		"ready": flag(up && isReady(v.Service)), // s6 prints false for all that is down, whatever its manual says.
		"pid":   number(pid), "pgid": number(pid), "exitcode": number(code), "signal": signal, "signum": number(signum),
		"updownsince": logscript.TAI64N(v.changed()), "updownfor": number(v.seconds(v.changed())),
		"readysince": logscript.TAI64N(v.Since), "readyfor": number(v.seconds(v.Since)),
	}
	values := make([]string, len(names))
	for i, name := range names {
		if values[i] = fields[name]; values[i] == "" {
			return "", exitcode.Errorf(codeUsage, "invalid option field: %s", name)
		}
	}
	return strings.Join(values, " "), nil
}
