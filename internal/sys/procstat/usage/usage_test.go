package usage

import (
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestAServiceIsMeasuredWithItsChildren(t *testing.T) {
	// With -m the last child gets a process group of its own, and stays in the session.
	worker := start(t, `(for ((i = 0; i < 50000; i++)); do :; done); sleep 600 & set -m; cat <&0 & wait`)
	idle := start(t, `exec cat`)

	var sample Sample
	for deadline := time.Now().Add(time.Minute); sample.ByPID[worker].Processes != 3; time.Sleep(20 * time.Millisecond) {
		var err error
		if sample, err = Read([]int{worker, idle, 0}); err != nil || time.Now().After(deadline) {
			t.Fatalf("got %+v, %v", sample, err)
		}
	}
	if len(sample.ByPID) != 2 || sample.ByPID[idle].Processes != 1 {
		t.Errorf("got %+v, want the two services", sample.ByPID)
	}
	if w, i := sample.ByPID[worker], sample.ByPID[idle]; w.CPU <= i.CPU || w.Memory <= i.Memory {
		t.Errorf("the worker has %+v, the idle one %+v", w, i)
	}
}

func TestCoresIsTheShareOfTheTimeBetweenTwoSamples(t *testing.T) {
	earlier := Sample{At: time.Unix(100, 0), ByPID: map[int]Usage{1: {CPU: time.Second}, 2: {CPU: time.Hour}}}
	later := Sample{At: time.Unix(102, 0), ByPID: map[int]Usage{1: {CPU: 2 * time.Second}, 2: {CPU: time.Second}, 3: {CPU: time.Hour}}}
	for pid, want := range map[int]float64{1: 0.5, 2: 0, 3: 0, 4: 0} {
		if got := later.Cores(earlier, pid); got != want {
			t.Errorf("pid %d: got %v, want %v", pid, got, want)
		}
	}
}

// start runs a script as the supervisor runs a service. Its standard input closes with the test.
func start(t *testing.T, script string) (pid int) {
	t.Helper()
	cmd := exec.Command("bash", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	return cmd.Process.Pid
}
