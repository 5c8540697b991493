package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"hermes-supervisor/internal/sandbox/filetree"
	"hermes-supervisor/internal/testutil/check"
)

func lockedStore(t testing.TB) *Store {
	s, err := Lock(t.Context(), t.TempDir(), "task", true)
	check.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

// sends stands for a sandboxd that answers a scan with these bytes.
func sends(stream []byte) Exchange {
	return func(_ context.Context, _ io.Reader, out io.Writer) error {
		_, err := out.Write(stream)
		return err
	}
}

func streamOf(write func(*filetree.Writer)) []byte {
	var stream bytes.Buffer
	w := filetree.NewWriter(&stream)
	write(w)
	_ = w.Close()
	return stream.Bytes()
}

func putFolder(w *filetree.Writer, path string) {
	_ = w.Entry(filetree.Put, filetree.Entry{Path: path, Kind: filetree.Folder})
}

func putFile(w *filetree.Writer, e filetree.Entry, text string) {
	e.Kind = filetree.File
	_ = errors.Join(w.Entry(filetree.Put, e), w.Data([]byte(text)), w.EndContent())
}

func soundStream() []byte {
	return streamOf(func(w *filetree.Writer) {
		putFolder(w, "workspace")
		putFile(w, filetree.Entry{Path: "workspace/a", Size: 4}, "text")
		_ = errors.Join(w.Entry(filetree.Put, filetree.Entry{Path: "workspace/b", Kind: filetree.File, Size: 1 << 40}), w.Hole(1<<39), w.Data([]byte("x")), w.EndContent())
	})
}

func TestAStreamThatIsNotATreeIsRefused(t *testing.T) {
	s := lockedStore(t)
	for name, write := range map[string]func(*filetree.Writer){
		"a path that leads up":   func(w *filetree.Writer) { putFolder(w, "workspace/..") },
		"an absolute path":       func(w *filetree.Writer) { putFolder(w, "/x") },
		"a path twice":           func(w *filetree.Writer) { putFolder(w, "workspace") },
		"a path out of order":    func(w *filetree.Writer) { putFolder(w, "home") },
		"a path with no folder":  func(w *filetree.Writer) { putFolder(w, "workspace/a/b") },
		"more than the size":     func(w *filetree.Writer) { putFile(w, filetree.Entry{Path: "workspace/a", Size: 1}, "text") },
		"a hard link that leads": func(w *filetree.Writer) { putFile(w, filetree.Entry{Path: "workspace/a", Target: "../x"}, "") },
		"a file that the store never had": func(w *filetree.Writer) {
			_ = w.Entry(filetree.Keep, filetree.Entry{Path: "workspace/a", Kind: filetree.File})
		},
		"a path below a link": func(w *filetree.Writer) {
			_ = w.Entry(filetree.Put, filetree.Entry{Path: "workspace/a", Kind: filetree.Symlink, Target: "/"})
			putFolder(w, "workspace/a/b")
		},
	} {
		stream := streamOf(func(w *filetree.Writer) { putFolder(w, "workspace"); write(w) })
		if _, err := s.Take(t.Context(), sends(stream), 0); !errors.Is(err, filetree.ErrMalformed) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	whole := soundStream()
	for size := range len(whole) + 1 {
		if _, err := s.Take(t.Context(), sends(whole[:size]), 0); (err == nil) != (size == len(whole)) {
			t.Errorf("%d of %d bytes gave %v", size, len(whole), err)
		}
	}
}

func FuzzWhatIsTakenCanBeReadBack(f *testing.F) {
	f.Add(soundStream())
	s := lockedStore(f)
	f.Fuzz(func(t *testing.T, stream []byte) {
		if d, err := s.Take(t.Context(), sends(stream), 0); err == nil && d.Listing != (Ref{}) {
			check.Must(t, s.Verify(t.Context(), d.Record, nil))
		}
	})
}

func TestAFileOfManyPiecesHasIndexesOfIndexes(t *testing.T) {
	b, err := lockedStore(t).load()
	check.Must(t, err)
	j := joiner{put: b.put}
	for _, count := range []int64{0, 1, 2, fanout - 1, fanout, fanout + 1, 2*fanout + 1} {
		for i := range count {
			check.Must(t, j.add(0, Ref{size: i + 1}))
		}
		whole, err := j.finish()
		check.Must(t, errors.Join(err, b.flush()))
		var seen int64
		check.Must(t, b.walk(whole, func(ref Ref) error {
			if ref.kind == holeKind && ref.size > 0 {
				seen++
				check.Equal(t, ref.size, seen)
			}
			return nil
		}))
		check.Equal(t, seen, count)
	}
}

func TestOverCount(t *testing.T) {
	makers := map[rune]Maker{'u': ByUser, 'm': ByModel, 't': ByTimer, 'N': ByUser}
	for _, c := range []struct {
		have        string
		by          rune
		keep        int
		spare, want string
	}{
		{"uu", 'u', 3, "", ""},
		{"uNuu", 'u', 3, "", "0"},
		{"uuu", 'u', 3, "0", "1"},
		{"u", 'u', 1, "0", ""},
		{"mtuuu", 'u', 3, "", "012"},
		{"uuuu", 'u', 0, "", ""},
		{"mmmm", 'm', 4, "", "0"},
		{"uuuum", 'm', 4, "", ""},
		{"uuuumm", 'm', 4, "", "4"},
		{"umttt", 't', 4, "", "23"},
	} {
		var records []Record
		for i, by := range c.have {
			records = append(records, Record{ID: fmt.Sprint(i), MadeBy: makers[by], Name: map[rune]string{'N': "named"}[by]})
		}
		got := ""
		for _, r := range overCount(records, makers[c.by], c.keep, c.spare) {
			got += r.ID
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// testdata/v1 holds soundStream as the first version of the format stored it.
func TestVersionOneIsStillRead(t *testing.T) {
	home := t.TempDir()
	check.Must(t, os.CopyFS(home+"/"+Folder+"/task", os.DirFS("testdata/v1")))
	s, err := Lock(t.Context(), home, "task", false)
	check.Must(t, err)
	defer s.Close()
	records, err := s.Records()
	check.Must(t, err)
	check.Must(t, s.Verify(t.Context(), records[0], nil))
	d, err := s.Take(t.Context(), sends(soundStream()), 0)
	check.Must(t, err)
	check.Equal(t, d.Listing, records[0].Listing)
	check.Equal(t, d.Added, 0)
}
