package ops

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// callOf returns the call that a method of Service makes, given zero values.
func callOf(t *testing.T, method reflect.Method) (made Call) {
	handler := Handler(func(_ context.Context, c Call, _ sandbox.Streams) (Answer, error) {
		made = c
		return Answer{}, nil
	})
	args := []reflect.Value{reflect.ValueOf(t.Context())}
	for i := 1; i < method.Type.NumIn(); i++ {
		args = append(args, reflect.Zero(method.Type.In(i)))
	}
	reflect.ValueOf(handler).MethodByName(method.Name).Call(args)
	return made
}

func TestEveryMethodOfServiceHasARowOfItsOwn(t *testing.T) {
	unused := maps.Clone(table)
	for method := range reflect.TypeFor[sandbox.Service]().Methods() {
		if method.Name == "Close" {
			continue
		}
		op := callOf(t, method).Op
		if _, found := unused[op]; !found {
			t.Errorf("%s makes the call %q, which has no row or is another method's", method.Name, op)
		}
		delete(unused, op)
	}
	check.Equal(t, len(unused), 0)
}

func TestAnOperationIsLimitedUnlessItsRowSaysOtherwise(t *testing.T) {
	check.Equal(t, operation{}.limit, LimitCommand)
	check.Equal(t, Call{Op: Exec, Output: &sandbox.OutputOptions{Follow: true}}.Limit(), LimitCommand)
	check.Equal(t, Call{Op: JobOutput, Output: &sandbox.OutputOptions{Follow: true}}.Limit(), LimitWait)
	check.Equal(t, Call{Op: KillJob}.Limit(), LimitNone)
}

func TestACallHasTheReleasedJSON(t *testing.T) {
	const released = `{"op":"exec","task":"dA==","command":{"task":"t","timeout":0,"argv":["/w==",""],"workdir":"Lw==","env":{"A":"/g=="}}}`
	cmd := sandbox.Command{Task: "t", Argv: []string{"\xff", ""}, Workdir: "/", Env: map[string]string{"A": "\xfe"}, Timeout: new(time.Duration(0))}
	sent, err := json.Marshal(Call{Op: Exec, Task: "t", Command: packCommand(cmd)})
	check.Must(t, err)
	check.Equal(t, string(sent), released)
	var got Call
	check.Must(t, json.Unmarshal([]byte(released), &got))
	check.Equal(t, cmp.Diff(cmd, got.Command.unpack(got.Task)), "")
}
