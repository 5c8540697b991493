package confine

import (
	"os"
	"strconv"
	"testing"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func TestEachProfileHasAGIDOfItsOwnUntilItIsRetired(t *testing.T) {
	run := paths.RunDir(t.TempDir())
	check.Must(t, os.Mkdir(run.Agents(), 0o755))
	assign := func(profile string) int {
		gid, err := Assign(run, profile, func(gid int) bool { return gid == candidate("p0", 0) })
		check.Must(t, err)
		return gid
	}
	// This many names share some first choices.
	given := map[int]bool{candidate("p0", 0): true}
	for n := range 300 {
		name := "p" + strconv.Itoa(n)
		gid := assign(name)
		owner, _ := ProfileOf(run, gid)
		if given[gid] || owner != name || assign(name) != gid {
			t.Fatalf("%s got %d, which is %s's", name, gid, owner)
		}
		given[gid] = true
	}
	old := assign("p1")
	check.Must(t, Retire(run, "p1"))
	if owner, isAgent := ProfileOf(run, old); owner != Retired || !isAgent || given[assign("p1")] {
		t.Errorf("a retired gid is %q's, or was given again", owner)
	}
	_, isAgent := ProfileOf(run, candidate("p0", 0))
	check.Equal(t, isAgent, false)
}
