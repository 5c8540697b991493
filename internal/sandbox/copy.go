package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/sandbox/tarstream"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/safefile"
)

// emptyTar is the number of zero bytes that make an archive with no entry.
const emptyTar = 1024

// nameInFolder returns the name that source gets in a folder: "." when only its contents are meant.
// It comes from what the user typed, never from the sandbox.
func nameInFolder(source string) string {
	name := path.Base(source)
	if name == ".." || name == "/" || source == "~" || source == "~/" {
		return "."
	}
	return name
}

// CopyIn copies a file or folder into a sandbox: into destination if that is a folder, else as destination.
func CopyIn(ctx context.Context, service Service, source string, destination Path) error {
	info, err := safefile.Stat(source)
	if err != nil {
		return fmt.Errorf("cannot copy: %w (the path is one in this container; from the host, send a tar stream to `cp - :DST`)", err)
	}
	// Stat neither makes a sandbox nor replaces one, and must see the one that the copy goes to.
	if err := service.WriteTar(ctx, Path{Task: destination.Task, Path: "/"}, bytes.NewReader(make([]byte, emptyTar))); err != nil {
		return err
	}
	there, err := service.Stat(ctx, destination)
	if err != nil && CodeOf(err) != CodeNotFound {
		return err
	}
	name := nameInFolder(source)
	switch {
	case there.Type == TypeFolder:
	case err == nil && info.IsDir():
		return Errorf(CodeNotFolder, "cannot copy the folder %s over the file :%s", source, destination.Path)
	case info.IsDir():
		name = "."
	case !strings.HasSuffix(destination.Path, "/"):
		destination.Path, name = path.Split(destination.Path)
	}
	return relay(
		func(w io.Writer) error { return tarstream.Pack(w, source, name) },
		func(r io.Reader) error { return service.WriteTar(ctx, destination, r) })
}

// CopyTarIn unpacks a tar stream into a folder of a sandbox. No stream at all is an error.
func CopyTarIn(ctx context.Context, service Service, stream io.Reader, destination Path) error {
	buffered := bufio.NewReader(stream)
	if _, err := buffered.Peek(1); errors.Is(err, io.EOF) {
		return Errorf(CodeInvalid, "standard input is empty; pipe a tar archive in, with `docker exec -i`")
	}
	return service.WriteTar(ctx, destination, buffered)
}

// CopyOut copies a file or folder out of a sandbox: into destination if that is a folder, else as
// destination. Whatever the sandbox sends, nothing else is written.
func CopyOut(ctx context.Context, service Service, source Path, destination string) error {
	if strings.HasSuffix(destination, "/") {
		if err := safefile.MkdirAll(destination, 0o755); err != nil {
			return err
		}
	}
	target := destination
	if info, err := safefile.Stat(destination); err == nil && info.IsDir() {
		folder, err := safefile.EvalSymlinks(destination)
		if err != nil {
			return err
		}
		target = filepath.Join(folder, nameInFolder(source.Path))
	}
	target, err := filepath.Abs(target)
	if err != nil {
		return err
	}
	return relay(
		func(w io.Writer) error { return service.ReadTar(ctx, source, w) },
		func(r io.Reader) error {
			if err := tarstream.UnpackAs(r, target); err != nil {
				return err
			}
			_, err := io.CopyN(io.Discard, r, 1<<20) // The sender's verdict follows the archive's end.
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		})
}

// relay pipes send into receive, and returns the error of the one that failed first.
func relay(send func(io.Writer) error, receive func(io.Reader) error) error {
	r, w := io.Pipe()
	first, sent := make(chan error, 2), make(chan struct{})
	go func() {
		defer close(sent)
		buffered := bufio.NewWriterSize(w, wire.MaxPayload)
		err := send(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		if err != nil {
			first <- err
		}
		w.CloseWithError(err)
	}()
	first <- receive(r)
	r.Close()
	<-sent
	return <-first
}
