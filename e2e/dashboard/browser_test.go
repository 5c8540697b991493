//go:build e2e

// Package dashboard_test uses the image's dashboard in Chromium.
package dashboard_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"hermes-supervisor/e2e/harness"
)

const password = "correct horse battery"

// start runs the image with its dashboard published on loopback, and returns the address.
func start(t *testing.T, o harness.Options) (*harness.Container, string) {
	t.Helper()
	o.Network = true
	o.Flags = append(o.Flags, "-p", "127.0.0.1::9119", "--hostname", "agents-1")
	o.Env = append(o.Env, "HERMES_DASHBOARD=1", "HERMES_DASHBOARD_PASSWORD="+password)
	c := harness.Start(t, o)
	c.WaitState(t, "dashboard", "running")
	return c, "http://" + harness.Docker(t, "port", c.Name, "9119").OK() + "/"
}

// browser is one tab. A script's exception or a breach of the security policy fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser starts Chromium. It resolves no name but by the given rules, such as "MAP NAME ADDRESS".
func openBrowser(t *testing.T, names ...string) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal("chromium is not installed; run: make tools")
	}
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.WSURLReadTimeout(harness.Timeout),
		// This keeps the browser's own background requests off the network.
		chromedp.Flag("host-resolver-rules", strings.Join(append(names, "MAP * ~NOTFOUND", "EXCLUDE 127.0.0.1"), ", ")),
		chromedp.Flag("no-proxy-server", true),
	})
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	messages, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			if err != nil && ctx.Err() == nil {
				t.Errorf("the browser's console: %v", err)
			}
			if message.IsException() || strings.Contains(message.Text, "Content Security Policy") {
				t.Errorf("the browser says: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		stop()
		stopAllocator()
		<-heard
	})
	return &browser{t: t, ctx: ctx}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	harness.Must(b.t, err)
	return result
}

func (b *browser) visit(address string) {
	b.t.Helper()
	run(b, chromedp.Navigate(address))
}

// until waits for a script's expression to be true, whatever pages load meanwhile.
func (b *browser) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(harness.Timeout); ; time.Sleep(50 * time.Millisecond) {
		ctx, cancel := context.WithDeadline(b.ctx, deadline)
		done, _ := chromedp.Run(ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+expression+`)`))
		cancel()
		if done {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nThe page says:\n%.3000s", expression, b.text("body"))
		}
	}
}

func find(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

func (b *browser) text(selector string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](find(selector)+`?.innerText ?? ""`))
}

func (b *browser) shows(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%s?.innerText.includes(%q)", find(selector), text))
}

// press activates a control with the keyboard, which also shows that it is accessible.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.focus(selector)
	b.keys("\r")
}

func (b *browser) focus(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(%[1]s.focus(), document.activeElement === %[1]s && !%[1]s.ariaBusy)", find(selector)))
}

// keys types as a real keyboard does. chromedp's own action sends a character even when the page has
// cancelled its key event.
func (b *browser) keys(text string) {
	b.t.Helper()
	run(b, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		for _, r := range text {
			events := kb.Encode(r)
			down, up := *events[0], *events[len(events)-1]
			down.Text = events[1].Text
			for _, event := range []input.DispatchKeyEventParams{down, up} {
				if _, err := chromedp.Call(ctx, input.DispatchKeyEvent, event); err != nil {
					return err
				}
			}
		}
		return nil
	}))
}

func (b *browser) signIn(address string) {
	b.t.Helper()
	b.visit(address)
	b.focus("#password")
	b.keys(password + "\r")
	b.shows("#pulse", "Live")
}
