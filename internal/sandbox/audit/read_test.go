package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func second(n int) time.Time { return time.Date(2020, 1, 1, 0, 0, n, 0, time.UTC) }

// folderOf makes a folder with a file for each list.
func folderOf(t *testing.T, files ...[]Record) string {
	dir := t.TempDir()
	for i, records := range files {
		var data []byte
		for _, r := range records {
			data = append(data, encode(r)...)
		}
		check.Must(t, os.WriteFile(filepath.Join(dir, "2020-01-01.00000"+strconv.Itoa(i)+suffix), data, 0o600))
	}
	return dir
}

func TestAQueryChoosesWholeRecordsInTheOrderOfTheirStart(t *testing.T) {
	dir := folderOf(t, []Record{
		{Time: second(1), Kind: Command, ID: "1", Pending: true, Command: "slow"},
		{Time: second(2), Kind: Command, ID: "2", Pending: true, Command: "killed", Task: "b"},
		{Time: second(3), Kind: Connect, Command: "refused", Host: "example.com", Port: 22, Allowed: new(false)},
		{Time: second(1), Kind: Command, ID: "1", Command: "slow"},
		{Time: second(4), Kind: Command, ID: "3", Pending: true, Command: "overnight"},
	}, []Record{
		{Time: second(5), Kind: Connect, Command: "allowed", Allowed: new(true), Task: "b"},
	}, []Record{
		{Time: second(6), Kind: FileWrite, Command: "wrote", Path: "/a/" + secret},
		{Time: second(4), Kind: Command, ID: "3", Command: "overnight"},
	})
	for _, c := range []struct {
		query Query
		want  string
	}{
		{Query{Last: All}, "slow killed? refused allowed overnight wrote"},
		{Query{Last: 99}, "slow killed? refused overnight allowed wrote"},
		{Query{Last: 1}, "wrote"},
		{Query{Last: 0}, ""},
		{Query{Last: All, Since: second(2), Until: second(4)}, "killed? refused"},
		{Query{Last: All, Task: "b"}, "killed? allowed"},
		{Query{Last: 2, Kinds: []Kind{Command}}, "killed? overnight"},
		{Query{Last: All, Denied: true}, "refused"},
		{Query{Last: All, Grep: regexp.MustCompile(`^slow|com:22|/a/`)}, "slow refused wrote"},
		{Query{Last: All, Grep: regexp.MustCompile(secret), Mask: hideSecret(nil)}, ""},
	} {
		if records, _ := read(t, dir, c.query); commands(records) != c.want {
			t.Errorf("%+v: got %q, want %q", c.query, commands(records), c.want)
		}
	}
	check.Equal(t, allCommands(t, filepath.Join(dir, "none")), "")
}

func TestAFollowerSeesEachRecordOnceAcrossFiles(t *testing.T) {
	opts := optionsFor(t.TempDir(), Policy{MaxBytes: 1 << 20})
	l := openLog(t, opts)
	ctx, cancel := context.WithTimeout(t.Context(), check.Timeout)
	defer cancel()
	seen, caughtUp, ended := make(chan Record, 1000), make(chan struct{}), make(chan error)
	go func() {
		defer close(seen)
		ended <- Read(ctx, opts.Dir, Query{Last: All, Follow: true, CaughtUp: func(Gaps) { close(caughtUp) }}, func(batch []Record) error {
			for _, r := range batch {
				seen <- r
			}
			return nil
		})
	}()
	<-caughtUp
	slow := l.Begin(Record{Kind: Command, Command: "slow"})
	check.Equal(t, commands([]Record{<-seen}), "slow?")
	const count = 200
	for i := range count {
		l.Write(Record{Kind: Command, Command: strconv.Itoa(i), Detail: strings.Repeat("x", 1000)})
	}
	for i := range count {
		check.Equal(t, (<-seen).Command, strconv.Itoa(i))
	}
	l.Write(slow)
	check.Equal(t, commands([]Record{<-seen}), "slow")
	cancel()
	check.Equal(t, errors.Is(<-ended, context.Canceled), true)
}
