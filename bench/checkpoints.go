package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	treeFiles    = 20_000
	treeFileSize = 20_000
	changedFiles = 10
	// needle is in one file of the tree.
	needle = "NEEDLE_4711"

	withPackages = "ours, with packages"
)

// workbench is a sandbox whose workspace has the tree, and the peers' folders for copies of it.
type workbench struct {
	*pair
	workspace, store, scratch string
	random                    *rand.Rand
	words                     []string
	copies                    int
}

func (b *bench) checkpoints(ctx context.Context) (err error) {
	in, err := b.install(ctx, 1)
	if err != nil {
		return err
	}
	w := &workbench{pair: &pair{install: in, gateway: in.gateways[0]}, random: rand.New(rand.NewPCG(1, 2))}
	defer func() {
		_, purgeErr := callAPI[struct{}](context.WithoutCancel(ctx), w.gateway, http.MethodDelete, "/v1/sandbox?purge&task="+warm, nil)
		err = errors.Join(err, purgeErr, w.close(), os.RemoveAll(w.scratch))
	}()
	if w.scratch, err = os.MkdirTemp(b.disk, "peers"); err != nil {
		return err
	}
	if err := w.prepare(ctx); err != nil {
		return err
	}
	const rest = 100 * time.Millisecond
	b.attempt(func() error {
		return b.timeInterleaved(10,
			trial{"search", ours, func() error { return w.search(ctx) }, rest},
			trial{"search", grep, func() error {
				return expect(ctx, w.file(treeFiles/2)+":"+needle, nil, "grep", "-r", needle, w.workspace)
			}, rest})
	}, "search")
	// One restore checks all three rows.
	b.attempt(func() error {
		for round := range b.rounds(3) {
			if err := errors.Join(w.forget(ctx, round > 0), b.timeCopies(ctx, w, "checkpoint-first")); err != nil {
				return err
			}
		}
		return errors.Join(b.nextCheckpoints(ctx, w), w.checkRestore(ctx))
	}, "checkpoint-first", "checkpoint-next", "checkpoint-space")
	return nil
}

func (w *workbench) prepare(ctx context.Context) error {
	if err := w.firstOfOurs(ctx, warm); err != nil {
		return err
	}
	status, err := w.status(ctx)
	if err != nil {
		return err
	}
	w.workspace, w.store = status.Workspace, filepath.Join(status.Workspace, "../../../checkpoints", warm)
	for range 5000 {
		w.words = append(w.words, strconv.FormatUint(w.random.Uint64()>>(16+w.random.IntN(36)), 36))
	}
	for i := range treeFiles {
		if err := w.write(i); err != nil {
			return err
		}
	}
	return nil
}

func (w *workbench) file(i int) string {
	return filepath.Join(w.workspace, strconv.Itoa(i/1000), strconv.Itoa(i/50%20), strconv.Itoa(i)+".txt")
}

// write gives a file new lines of words, which compress about as well as a program's.
func (w *workbench) write(i int) error {
	var text strings.Builder
	if i == treeFiles/2 {
		text.WriteString(needle + "\n")
	}
	for n := 1; text.Len() < treeFileSize; n++ {
		text.WriteString(w.words[w.random.IntN(1+w.random.IntN(len(w.words)))])
		if n%10 == 0 {
			text.WriteByte('\n')
		} else {
			text.WriteByte(' ')
		}
	}
	return files{w.file(i): text.String()[:treeFileSize]}.write()
}

func (w *workbench) checkpoint(ctx context.Context, args ...string) (string, error) {
	return output(ctx, w.env, append([]string{w.hermes, "-p", w.gateway.profile, "sandbox", "checkpoint", args[0], "--task", warm}, args[1:]...)...)
}

func (w *workbench) restic(ctx context.Context, args ...string) error {
	_, err := output(ctx, []string{"RESTIC_PASSWORD=bench", "RESTIC_REPOSITORY=" + w.scratch + "/restic", "RESTIC_CACHE_DIR=" + w.scratch + "/cache"},
		append([]string{"restic", "--quiet"}, args...)...)
	return err
}

// forget gives each contender an empty store.
func (w *workbench) forget(ctx context.Context, hasCheckpoint bool) error {
	if hasCheckpoint {
		if _, err := w.checkpoint(ctx, "delete", "copy"+strconv.Itoa(w.copies)); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(w.scratch), os.Mkdir(w.scratch, 0o700), w.restic(ctx, "init"))
}

// timeCopies has each contender save the tree once. None waits for what another has left unwritten.
func (b *bench) timeCopies(ctx context.Context, w *workbench, row string) error {
	former := w.scratch + "/copy" + strconv.Itoa(w.copies)
	w.copies++
	name := "copy" + strconv.Itoa(w.copies)
	for _, t := range []trial{
		{who: ours, do: func() error { _, err := w.checkpoint(ctx, "create", "--files-only", name); return err }},
		{who: restic, do: func() error { return w.restic(ctx, "backup", w.workspace) }},
		{who: rsync, do: func() error {
			_, err := output(ctx, nil, "rsync", "-a", "--link-dest", former, w.workspace+"/", w.scratch+"/"+name)
			return err
		}},
	} {
		syscall.Sync()
		start := time.Now()
		if err := t.do(); err != nil {
			return err
		}
		b.record(row, t.who, milliseconds(time.Since(start)))
	}
	return nil
}

func (w *workbench) change() (err error) {
	for range changedFiles {
		err = errors.Join(err, w.write(w.random.IntN(treeFiles)))
	}
	return err
}

func (b *bench) nextCheckpoints(ctx context.Context, w *workbench) error {
	for range b.rounds(5) {
		before := diskUsage(w.store)
		if err := errors.Join(w.change(), b.timeCopies(ctx, w, "checkpoint-next")); err != nil {
			return err
		}
		grown := diskUsage(w.store) - before
		if grown <= 0 {
			return fmt.Errorf("%s did not grow with a checkpoint", w.store)
		}
		b.record("checkpoint-space", ours, float64(max(grown-changedFiles*treeFileSize, 0))/1e6)
	}
	// The first of these makes the image, and the others find that it is still true.
	for round := range 1 + b.rounds(3) {
		if err := w.change(); err != nil {
			return err
		}
		start := time.Now()
		if _, err := w.checkpoint(ctx, "create"); err != nil {
			return err
		}
		if round > 0 {
			b.record("checkpoint-next", withPackages, milliseconds(time.Since(start)))
		}
	}
	return nil
}

// checkRestore requires the last checkpoint that was timed beside the peers to give back the tree that rsync copied.
func (w *workbench) checkRestore(ctx context.Context) error {
	name := "copy" + strconv.Itoa(w.copies)
	if err := w.viaAPI(ctx, "rm -rf /workspace/*", ""); err != nil {
		return err
	}
	if _, err := w.checkpoint(ctx, "restore", name); err != nil {
		return err
	}
	return expect(ctx, "", nil, "diff", "-rq", w.workspace, w.scratch+"/"+name)
}

func diskUsage(dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // A missing folder takes nothing.
		if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	})
	return bytes
}

func (w *workbench) search(ctx context.Context) error {
	call := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search_files", "arguments": {"pattern": %q}}}`, needle)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/mcp?task="+warm, strings.NewReader(call))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := w.gateway.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if want := filepath.Base(w.file(treeFiles/2)) + ":1:" + needle; err == nil && !strings.Contains(string(text), want) {
		err = fmt.Errorf("search_files answered %.300q, without %s", text, want)
	}
	return err
}
