package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox/settings"
)

// pullStall is how long a pull may say nothing.
const pullStall = 3 * time.Minute

// pullKey tells pulls apart.
type pullKey struct{ name, platform string }

// download is a pull under way. It outlasts its callers: the engine drops what a cancelled pull
// has fetched, so a client that gives up after a minute would never get a large image.
type download struct {
	cancel context.CancelFunc
	// done is closed once err is set.
	done chan struct{}
	err  error
	// watchers is guarded by the backend's mutex.
	watchers map[chan string]struct{}
}

// awaitPull joins the image's pull, or starts it, and passes on its progress.
func (b *Backend) awaitPull(ctx context.Context, name string, options image.PullOptions, progress func(string)) error {
	key, lines := pullKey{name, options.Platform}, make(chan string, 1)
	b.mu.Lock()
	d := b.downloads[key]
	if d == nil {
		d = b.startPull(ctx, key, options)
	}
	d.watchers[lines] = struct{}{}
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(d.watchers, lines)
	}()
	for {
		select {
		case line := <-lines:
			progress(line)
		case <-ctx.Done():
			return ctx.Err()
		case <-d.done:
			if d.err == nil {
				progress("pulled")
			}
			return d.err
		}
	}
}

// startPull needs the mutex. Only Close ends the pull early.
func (b *Backend) startPull(ctx context.Context, key pullKey, options image.PullOptions) *download {
	d := &download{done: make(chan struct{}), watchers: map[chan string]struct{}{}}
	ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	b.downloads[key] = d
	go func() {
		defer d.cancel()
		d.err = b.fetch(ctx, key.name, options, func(line string) {
			b.mu.Lock()
			defer b.mu.Unlock()
			for lines := range d.watchers {
				if len(lines) == 0 { // A slow caller misses a line, and holds up nobody.
					lines <- line
				}
			}
		})
		b.mu.Lock()
		defer b.mu.Unlock()
		if d.err != nil && !unanswered(d.err) && key.name == settings.DefaultImage {
			b.pullFailed, b.pullFailure = time.Now(), d.err
		}
		delete(b.downloads, key)
		close(d.done)
	}()
	return d
}

func (b *Backend) endPulls() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.downloads {
		d.cancel()
	}
}

func (b *Backend) fetch(ctx context.Context, name string, options image.PullOptions, progress func(string)) error {
	return b.engine.do(ctx, noTimeout, func(ctx context.Context, api *client.Client) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stalled := time.AfterFunc(pullStall, cancel)
		messages, err := api.ImagePull(ctx, name, options)
		if err == nil {
			defer messages.Close()
			err = followPull(messages, func() { stalled.Reset(pullStall) }, progress)
		}
		if !stalled.Stop() && err != nil {
			return fmt.Errorf("no progress for %v", pullStall)
		}
		return err
	})
}

// followPull turns the engine's messages about each layer into a line every two seconds.
func followPull(messages io.Reader, onMessage func(), progress func(string)) error {
	type layer struct{ Current, Total int64 }
	layers := map[string]layer{}
	decoder, said := json.NewDecoder(messages), time.Now()
	for {
		var m struct {
			ID, Status, Error string
			ProgressDetail    layer
			// Newer engines leave Error out.
			ErrorDetail struct{ Message string }
		}
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if problem := cmp.Or(m.ErrorDetail.Message, m.Error); problem != "" {
			return errors.New(problem)
		}
		onMessage()
		switch m.Status {
		case "Downloading":
			layers[m.ID] = m.ProgressDetail
		case "Download complete", "Pull complete":
			layers[m.ID] = layer{layers[m.ID].Total, layers[m.ID].Total}
		}
		if time.Since(said) < 2*time.Second {
			continue
		}
		var all layer
		for _, l := range layers {
			all.Current, all.Total = all.Current+l.Current, all.Total+l.Total
		}
		line := fmt.Sprintf("downloaded %s of %s", units.HumanSize(float64(all.Current)), units.HumanSize(float64(all.Total)))
		if m.Status == "Extracting" {
			line += ", unpacking"
		}
		progress(line)
		said = time.Now()
	}
}
