package sandbox_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func at(path string) sandbox.Path { return sandbox.Path{Path: path} }

func TestFilesResolveFromTheShellsFolder(t *testing.T) {
	b := newBox(t)
	b.sh("mkdir app; cd app; ln -s new/data link")
	data := noise(5 << 20)
	info, err := b.WriteFile(t.Context(), at("link"), bytes.NewReader(data))
	check.Must(t, err)
	equal(t, info.Size, int64(len(data)))
	var read bytes.Buffer
	check.Must(t, b.ReadFile(t.Context(), at("../app/new/data"), &read))
	equal(t, bytes.Equal(read.Bytes(), data), true)

	list, err := b.ListFolder(t.Context(), at(""))
	check.Must(t, err)
	equal(t, len(list), 2)
	equal(t, list[0].Target, "new/data")
	equal(t, list[1].Type, sandbox.TypeFolder)
	equal(t, list[1].Path, b.Workspace()+"/app/new")
	info, err = b.Stat(t.Context(), at("~"))
	check.Must(t, err)
	equal(t, info.Path, b.sh("echo ~"))
	check.Must(t, b.Remove(t.Context(), at("new"), true))
	equal(t, b.sh("ls"), "link")
}

func TestAWriteIsWholeOrNothingAndKeepsTheMode(t *testing.T) {
	b := newBox(t)
	b.sh("echo old >run; chmod 751 run")
	_, err := b.WriteFile(t.Context(), at("run"), io.MultiReader(bytes.NewReader(noise(3<<20)), iotest.ErrReader(io.ErrUnexpectedEOF)))
	equal(t, errors.Is(err, io.ErrUnexpectedEOF), true)
	eventually(t, "the unfinished file to go", func() bool { return b.sh("ls -A; cat run") == "run\nold" })
	info, err := b.WriteFile(t.Context(), at("run"), strings.NewReader(""))
	check.Must(t, err)
	equal(t, info.Mode, "0751")
	equal(t, info.Size, 0)
}

func TestFileErrorsHaveCodes(t *testing.T) {
	b := newBox(t)
	b.sh("mkdir dir; touch dir/file; mkfifo pipe; ln -s loop loop")
	write := func(path string) error {
		_, err := b.WriteFile(t.Context(), at(path), bytes.NewReader(noise(3<<20)))
		return err
	}
	_, listErr := b.ListFolder(t.Context(), at("pipe"))
	hasCode(t, listErr, sandbox.CodeNotFolder)
	hasCode(t, b.ReadFile(t.Context(), at("missing"), io.Discard), sandbox.CodeNotFound)
	hasCode(t, b.ReadFile(t.Context(), at("dir"), io.Discard), sandbox.CodeIsFolder)
	hasCode(t, b.ReadFile(t.Context(), at("pipe"), io.Discard), sandbox.CodeInvalid)
	hasCode(t, b.ReadFile(t.Context(), at("a\x00"), io.Discard), sandbox.CodeInvalid)
	hasCode(t, write("dir"), sandbox.CodeIsFolder)
	hasCode(t, write("dir/file/below"), sandbox.CodeNotFolder)
	hasCode(t, write("loop"), sandbox.CodeInvalid)
	hasCode(t, b.Remove(t.Context(), at("dir"), false), sandbox.CodeNotEmpty)
	hasCode(t, b.Remove(t.Context(), at("missing"), true), sandbox.CodeNotFound)
	hasCode(t, b.Remove(t.Context(), at(""), true), sandbox.CodeInvalid)
	hasCode(t, b.WriteTar(t.Context(), at("dir"), bytes.NewReader(noise(4096))), sandbox.CodeInvalid)
}

func TestCopyingNamesTheCopyAsCpDoes(t *testing.T) {
	b := newBox(t)
	const tree = `mkdir -p src/sub dir; echo f >file; echo x >src/sub/x; chmod 755 src/sub/x; ln -s sub/x src/link`
	for _, c := range []struct{ source, destination, made string }{
		{"file", "dir", "dir/file"},
		{"file", "dir/other", "dir/other"},
		{"file", "new/", "new/file"},
		{"src", "dir", "dir/src/sub/x"},
		{"src/", "new", "new/link"},
		{"src/.", "dir", "dir/sub/x"},
		{"src/link", "dir", "dir/link"},
	} {
		outside := t.TempDir() + "/"
		b.sh("cd " + outside + "; " + tree + "; cd " + b.Workspace() + "; rm -rf dir new src; " + tree)
		check.Must(t, sandbox.CopyIn(t.Context(), b, outside+c.source, at(c.destination)))
		check.Must(t, sandbox.CopyOut(t.Context(), b, at(c.source), outside+c.destination))
		want := map[bool]string{true: "f\n644", false: "x\n755"}[c.source == "file"]
		for _, made := range []string{c.made, outside + c.made} {
			equal(t, b.sh("cat "+made+"; stat -Lc %a "+made), want)
		}
	}
}

func TestAFailedCopySaysWhyAndMakesNothing(t *testing.T) {
	b := newBox(t)
	outside := t.TempDir()
	hasCode(t, sandbox.CopyOut(t.Context(), b, at("missing"), outside+"/copy"), sandbox.CodeNotFound)
	b.sh("head -c 5000000 /dev/zero >file")
	equal(t, errors.Is(sandbox.CopyOut(t.Context(), b, at("file"), outside+"/no/folder"), os.ErrNotExist), true)
	equal(t, errors.Is(sandbox.CopyIn(t.Context(), b, outside+"/missing", at("")), os.ErrNotExist), true)
	hasCode(t, sandbox.CopyIn(t.Context(), b, outside, at("file")), sandbox.CodeNotFolder)
	hasCode(t, sandbox.CopyTarIn(t.Context(), b, strings.NewReader(""), at("")), sandbox.CodeInvalid)
	equal(t, b.sh("ls -A; ls -A "+outside), "file")
}
