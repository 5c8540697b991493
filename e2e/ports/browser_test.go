//go:build e2e

package ports_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"hermes-supervisor/e2e/harness"
)

// newTab starts Chromium, which finds the subdomains of localhost by itself and can resolve nothing else.
func newTab(t *testing.T) context.Context {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(harness.Timeout),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE *.localhost"),
	})
	ctx, cancel := context.WithTimeout(context.Background(), 2*harness.Timeout)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

// liveReload opens python-livereload, which tells its pages over a WebSocket when a file changes.
func liveReload(t *testing.T, in install) {
	tab := newTab(t)
	open := func(address string) {
		t.Helper()
		_, err := chromedp.Run(tab, chromedp.Navigate(address))
		harness.Must(t, err)
	}
	await := func(condition string) {
		t.Helper()
		harness.Eventually(t, condition, func() bool {
			holds, _ := chromedp.Run(tab, chromedp.Evaluate[bool]("Boolean("+condition+")")) // It fails while a page loads.
			return holds
		})
	}
	const connected = "window.LiveReload?.connector?.protocol"
	publish := func(text string) {
		in.Hermes(t, "sandbox", "exec", "--task", "site", "--", fmt.Sprintf("echo '<html><head></head><body>%s</body></html>' >index.html", text)).OK()
	}

	publish("first")
	in.serve(t, "site", "livereload --host 127.0.0.1 --port 5500 .", 5500)
	link := in.Hermes(t, "sandbox", "expose", "--task", "site", "5500").OK()
	other := in.Hermes(t, "sandbox", "expose", "--task", "site", "5500").OK()
	open(other)
	await(`(localStorage.kept = "1", document.cookie = "kept=1", document.cookie = "shared=1; domain=localhost", document.cookie.includes("kept"))`)

	open(link)
	await(`document.body.innerText === "first" && ` + connected)
	await(`localStorage.length === 0 && document.cookie === ""`)
	await(fmt.Sprintf(`(window.asked ??= fetch(%q).catch(() => { window.refused = true }), window.refused)`, other))

	// The page joins again by itself after the gateway was killed. The server ignores edits for a while after it starts.
	await(`window.before = window.LiveReload.connector.socket`)
	in.restart(t, "gateway-default")
	await(`window.LiveReload.connector.socket !== window.before && ` + connected)
	harness.Eventually(t, "the page reloads", func() bool {
		text, _ := chromedp.Run(tab, chromedp.Evaluate[string]("document.body.innerText"))
		if text != "second" {
			publish("second")
		}
		return text == "second"
	})

	await(connected)
	in.Hermes(t, "sandbox", "unexpose", link).OK()
	await(`window.LiveReload.connector.socket.readyState === WebSocket.CLOSED`)
	open(link)
	await(`document.body.innerText.includes("was revoked")`)
	open(other)
	await(`document.body.innerText === "second" && localStorage.kept`)
}
