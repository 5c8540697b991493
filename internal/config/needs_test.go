package config

import (
	"strings"
	"testing"
)

func TestPipeJoinsBothEnds(t *testing.T) {
	c := mustParse(t, "services:\n  app: {command: a, pipe_to: log, after: bye}\n  log: {command: b}\n"+
		"  bye: {type: oneshot, finish: c, stop: {last: yes}}")
	same(t, c.services[0].After, []string{"bye", "log"})
	same(t, []bool{c.services[0].Piped, c.services[1].Piped, c.services[2].Stop.Last}, []bool{false, true, true})
}

func TestBadPipesAndOrdersAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"{app: {command: a, pipe_to: lgo}, log: {command: b}}":                `did you mean "log"`,
		"{app: {command: a, after: [lgo]}, log: {command: b}}":                `did you mean "log"`,
		"{app: {command: a, pipe_to: log}, log: {command: b, type: oneshot}}": "make that one a longrun",
		"{app: {command: a, pipe_to: log}, log: {command: b, needs: app}}":    "app -> log -> app",
	} {
		if _, err := parseFiles("services: " + text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
