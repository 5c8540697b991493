package ssh

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyARecordInItsOwnFolderIsListed(t *testing.T) {
	now := time.Now()
	f, boxes, ok := parseListing(strings.Join([]string{
		"/home/kim", "Linux x86_64", "second 1000", "70.00", "yes",
		"top/own/p/a/run\tsecond 1000\t" + `{"profile": "p", "task": "a"}`,
		"top/own/p/b/run-7\tfirst 900\t" + `{"profile": "p", "task": "b", "process": "7"}`,
		"top/other/p/c/run\tsecond 1000\t" + `{"profile": "p", "task": "c"}`,
		"top/own/p/s/run\tstopped\t" + `{"profile": "p", "task": "s"}`,
		"top/own/p/d/run\tsecond 1000\t" + `{"profile": "p", "task": "../../.."}`,
		"top/own/p/e/run\tsecond 1000\t" + `{"profile": "p", "task": "e", "container_id": "\u001b[2J"}`,
		"top/own/p/f/run\tsecond 1000\t{",
	}, "\n"), "top/own", now)
	check.Equal(t, ok, true)
	check.Equal(t, f, facts{install: "/home/kim/top/own", system: "Linux x86_64", boot: "second 1000", hasProgram: true})
	var listed []string
	for _, box := range boxes {
		listed = append(listed, fmt.Sprint(box.Task, " ", box.Condition(), " ", box.Foreign))
	}
	check.Equal(t, strings.Join(listed, ", "), "a running false, b exited false, c running true, s sleeping false")
	check.Equal(t, now.Sub(boxes[1].Stopped), time.Minute)

	_, _, ok = parseListing("This account is not available.\n", "top/own", now)
	check.Equal(t, ok, false)
}
