package overlay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/sys/exitcode"
)

// Check is the s6 part of `/init --check`. It returns what to print, and whether all is well.
func (o *Overlay) Check() (report string, ok bool) {
	if !o.active {
		return "", true
	}
	rc, _ := o.reader.RC()
	problems, count := slices.Concat(o.problems, o.reader.CheckPath(), o.checkRun()), 0
	for _, set := range []folders.Set{o.reader.HookScript(), o.reader.InitScripts(), rc, o.reader.Legacy(), o.reader.FinishScripts()} {
		set = o.claim(set)
		problems, count = append(problems, set.Problems...), count+len(set.Services)
	}
	for _, problem := range problems.Distinct() {
		if problem.Severity == folders.Notice {
			report += "warning: "
		}
		report += problem.String() + "\n"
	}
	if problems.Reach(folders.Broken) {
		return report, false
	}
	if o.reader.Hook != "" {
		report += "warning: S6_STAGE2_HOOK was not run, so what it changes is not checked\n"
	}
	return report + fmt.Sprintf("The s6 folders are valid: %d service(s) and script(s).\n", count), true
}

// report logs the problems that no earlier stage has logged, and returns those that end the boot.
func (o *Overlay) report(problems folders.Problems) error {
	var fatal []string
	for _, problem := range problems.Distinct() {
		if problem.Severity != folders.Fatal && !o.isNew(problem) {
			continue
		}
		switch problem.Severity {
		case folders.Fatal:
			fatal = append(fatal, problem.String())
		case folders.Broken:
			o.Log.Error().Msg(problem.String())
		case folders.Notice:
			o.Log.Warn().Msg(problem.String())
		}
	}
	if fatal == nil {
		return nil
	}
	return exitcode.With(exitcode.BadConfig, errors.New(strings.Join(fatal, "\n")))
}

// isNew notes a problem, and reports whether it had not been noted before.
func (o *Overlay) isNew(problem folders.Problem) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	seen := o.reported[problem]
	o.reported[problem] = true
	return !seen
}
