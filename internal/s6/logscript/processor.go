package logscript

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/sys/paths"
)

// unprocessed is the name of a rotated file until it has become an archive.
const unprocessed = "previous"

// processorCommand returns the argv of a `!` directive, which is execline, or of a `?` one, which is for the shell.
func processorCommand(kind byte, text string) ([]string, error) {
	if text == "" {
		return nil, nil
	} else if kind == '?' {
		return []string{"/bin/sh", "-c", text}, nil
	}
	line, err := execline.Parse(text)
	if err != nil || line.Plain() {
		return line.Words, err
	}
	return []string{paths.S6Commands + "/execlineb", "-Pc", text}, nil
}

// archive turns the rotated file into an archive. A processor runs beside the logging.
func (f *folder) archive() {
	name := f.path(TAI64N(time.Now()))
	keep := func(suffix string) {
		f.retry(func() error {
			if err := os.Rename(f.path(unprocessed), name+suffix); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	if len(f.processor) == 0 {
		keep(".s")
		f.prune()
		return
	}
	done := make(chan struct{})
	f.processed = done
	go func() {
		defer close(done)
		if err := f.process(name + ".s"); err != nil {
			f.warn(fmt.Errorf("the processor failed: %w; the lines are kept as they are in %s.u", err, name))
			keep(".u")
		}
		f.prune()
	}()
}

// process passes the rotated file through the processor. That reads what it last wrote to descriptor 5 from descriptor 4.
func (f *folder) process(archive string) error {
	const read, write = os.O_RDONLY | os.O_CREATE, os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	var failures []error
	var files []*os.File
	open := func(name string, flags int) *os.File {
		file, err := os.OpenFile(f.path(name), flags, 0o644)
		failures, files = append(failures, err), append(files, file)
		return file
	}
	defer func() {
		for _, file := range files {
			_ = file.Close() // Only the processor has written.
		}
	}()
	cmd := exec.Command(f.processor[0], f.processor[1:]...) //nolint:noctx // A stop waits for it.
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = f.dir, open(unprocessed, read), open("processed", write), os.Stderr
	cmd.ExtraFiles = []*os.File{nil, open("state", read), open("newstate", write)}
	err := errors.Join(failures...)
	if err == nil {
		err = cmd.Run()
	}
	if err == nil {
		err = os.Rename(f.path("processed"), archive)
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(f.path("newstate"), f.path("state")), os.Remove(f.path(unprocessed)))
}

func (f *folder) awaitProcessor() {
	if f.processed != nil {
		<-f.processed
	}
}
