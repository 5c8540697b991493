package procstat

import (
	"os"
	"slices"
	"testing"
)

func TestANameCannotForgeTheFieldsAfterIt(t *testing.T) {
	stat := "41 (a) Z 9 9 9 (b) R 1 41 40 0 -1 4194560 100 0 0 0 7 3 20 10 20 0 2 0 555 1000000 256 184467 0\n"
	got, ok := Parse([]byte(stat))
	want := Stat{PID: 41, Parent: 1, Group: 41, Session: 40, Busy: true, Threads: 2, Born: 555, OwnTicks: 10, ChildTicks: 30, Pages: 256}
	if !ok || got != want {
		t.Errorf("got %+v, %t; want %+v", got, ok, want)
	}
	for _, cut := range []string{"", "41 (a", stat[:60]} {
		if _, ok := Parse([]byte(cut)); ok {
			t.Errorf("%q was accepted", cut)
		}
	}
}

func TestAllFindsThisProcess(t *testing.T) {
	if !slices.ContainsFunc(All(), func(s Stat) bool { return s.PID == os.Getpid() && s.Parent == os.Getppid() }) {
		t.Error("this process is not among them")
	}
}
