package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/paths"
)

const (
	lineSize = 100
	logLines = 2_000_000
	// Timed runs keep usualArchives archives. allArchives is enough to keep every line.
	usualArchives, allArchives = 10, 1000
)

// logJob is a command that copies a file's lines into log files in dir, and exits.
type logJob struct {
	argv, env []string
	dir       string
}

type logger struct {
	name string
	// rows names the rows that this logger takes part in.
	rows []string
	job  func(at dirs, source string, archives int) (logJob, error)
}

func (b *bench) logs(ctx context.Context) error {
	lines := numberedLines(logLines * b.rounds(5) / 5)
	source := filepath.Join(b.ram, "lines")
	if err := os.WriteFile(source, lines, 0o644); err != nil {
		return err
	}
	defer os.Remove(source)
	both := []string{"logs-null", "logs-pipe"}
	loggers := []logger{{ours, both, b.ourLogJob}, {s6Log, both, s6LogJob}, {"svlogd", both[:1], svlogdJob}}

	// Timed runs delete most of what they write, so an untimed run first checks that no line is lost.
	for _, l := range loggers {
		if _, err := b.logOnce(ctx, l, source, lines, allArchives, false); err != nil {
			return err
		}
	}
	for _, row := range both {
		b.attempt(func() error {
			for range b.rounds(3) {
				// Our run is short, and so varies more. It goes before and after each peer's.
				for _, l := range []logger{loggers[0], loggers[1], loggers[0], loggers[2], loggers[0]} {
					if !slices.Contains(l.rows, row) {
						continue
					}
					took, err := b.logOnce(ctx, l, source, lines, usualArchives, row == "logs-pipe")
					if err != nil {
						return err
					}
					b.record(row, l.name, megabytesPerSecond(int64(len(lines)), took))
				}
			}
			return nil
		}, row)
	}
	return nil
}

// ourLogJob logs a oneshot's output. The container's command is `true`, so the supervisor exits once the
// oneshot is done.
func (b *bench) ourLogJob(at dirs, source string, archives int) (logJob, error) {
	up, err := b.ourSetUp(at, fmt.Sprintf("logs: {max_size: 1MB, keep: %d}\nservices:\n  cat: {type: oneshot, command: [cat, %s]}\n", archives, source))
	return logJob{append(up.argv, "true"), up.env, paths.ServiceLogs(at.disk, "cat")}, err
}

func s6LogJob(at dirs, source string, archives int) (logJob, error) {
	return logJob{argv: []string{"sh", "-c", fmt.Sprintf("cat %s | s6-log -b 1 n%d s1048576 T %s", source, archives, at.disk)}, dir: at.disk}, nil
}

// svlogdJob writes no console copy: svlogd has none.
func svlogdJob(at dirs, source string, archives int) (logJob, error) {
	return logJob{argv: []string{"sh", "-c", fmt.Sprintf("cat %s | svlogd -tt -b 65536 %s", source, at.disk)}, dir: at.disk},
		files{filepath.Join(at.disk, "config"): fmt.Sprintf("s1048576\nn%d\n", archives)}.write()
}

// logOnce times one run of a logger, and checks its log files and its console output.
func (b *bench) logOnce(ctx context.Context, l logger, source string, lines []byte, archives int, piped bool) (time.Duration, error) {
	at, err := b.newDirs()
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(at.disk)
	job, err := l.job(at, source, archives)
	if err != nil {
		return 0, err
	}
	cmd := command(ctx, job.env, job.argv...)
	var stderr strings.Builder
	console := &comparer{left: lines}
	if cmd.Stderr = &stderr; piped {
		cmd.Stdout = console
	}
	syscall.Sync()
	start := time.Now()
	err = cmd.Run()
	took := time.Since(start)

	atLeast := min(len(lines), (archives-1)<<19) // Only half of the files' capacity, because timestamps take room too.
	err = errors.Join(err, checkLogFiles(job.dir, lines, atLeast))
	if piped && len(console.left) > 0 {
		err = errors.Join(err, fmt.Errorf("the console lacks the last %d bytes", len(console.left)))
	}
	if strings.Contains(stderr.String(), " lost ") {
		err = errors.Join(err, errors.New("it says that it lost lines"))
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", l.name, err, &stderr)
	}
	return took, nil
}

func numberedLines(count int) []byte {
	lines, filler := make([]byte, 0, count*lineSize), strings.Repeat("x", lineSize-len("123456789 \n"))
	for i := range count {
		lines = fmt.Appendf(lines, "%09d %s\n", i, filler)
	}
	return lines
}

// comparer is a writer that fails unless it is given exactly the bytes in left.
type comparer struct{ left []byte }

func (c *comparer) Write(data []byte) (int, error) {
	rest, ok := bytes.CutPrefix(c.left, data)
	if !ok {
		return 0, errors.New("the console's copy differs from what was written")
	}
	c.left = rest
	return len(data), nil
}

// ReadFrom reads in pieces as large as a pipe, which io.Copy would halve.
func (c *comparer) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{r}, make([]byte, 64<<10))
}

// checkLogFiles checks that the files in dir hold the last atLeast bytes of lines or more, with no line
// missing and a timestamp before each.
func checkLogFiles(dir string, lines []byte, atLeast int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var archives []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "@") || strings.HasPrefix(name, "current-") {
			archives = append(archives, name)
		}
	}
	left := lines
	for _, name := range slices.Backward(append(archives, "current")) {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		for _, line := range slices.Backward(slices.Collect(bytes.Lines(text))) {
			stamp := len(line) - lineSize
			if stamp < len("2006-01-02 15:04:05") || !bytes.HasSuffix(left, line[stamp:]) {
				return fmt.Errorf("%s has %q where line %d belongs, after a timestamp", name, line, len(left)/lineSize-1)
			}
			left = left[:len(left)-lineSize]
		}
	}
	if found := len(lines) - len(left); found < atLeast {
		return fmt.Errorf("the files hold only the last %d of %d lines", found/lineSize, len(lines)/lineSize)
	}
	return nil
}
