//go:build e2e

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"hermes-supervisor/e2e/harness"
)

const hostileService = `
services:
  hostile:
    command:
      - sh
      - -c
      - |
        printf '<img src=x onerror="document.title=1"><script>document.title=2</script>\n\033[31mred\033]0;title\007\n'
        echo "ERROR the key is $$SOME_API_KEY"
        echo "INFO all done"
        exec sleep infinity
`

func TestAnOperatorLooksAfterAProfileFromTheBrowser(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	c, address := start(t, harness.Options{Docker: true, Config: hostileService, Env: []string{"HERMES_DASHBOARD_TUI=1", "SOME_API_KEY=sk-not-for-show"}})
	b := openBrowser(t)
	step := func(name string, do func(t *testing.T, b *browser)) {
		if !t.Run(name, func(t *testing.T) { do(t, &browser{t: t, ctx: b.ctx}) }) {
			t.FailNow()
		}
	}
	coder := address + "?service=gateway-coder"

	step("sign in", func(_ *testing.T, b *browser) {
		b.visit(address)
		b.focus("#password")
		b.keys("wrong\r")
		b.shows("[role=alert]", "not the password")
		b.checkAppearance("sign-in")
		b.signIn(address)
		b.shows("h1", "All is well")
	})
	step("create", func(t *testing.T, b *browser) {
		b.press("#new-profile")
		b.keys("root\r")
		b.shows("#create", "reserved")
		b.keys(strings.Repeat(kb.Backspace, 4) + "Coder\r")
		b.shows("#heading", "Stopped")
		c.Hermes(t, "profile", "show", "coder").OK()
	})
	step("start", func(t *testing.T, b *browser) {
		run(b, chromedp.Click(chromedp.CSS("#heading [formaction=start]")))
		b.shows("#heading", "Running")
		b.until(find(".memory .spark .line") + ` && /[1-9]\d* MB/.test(` + find(".memory b") + `.innerText)`)
		c.WaitState(t, "gateway-coder", "running")
	})
	step("a log line and a job arrive", func(t *testing.T, b *browser) {
		c.Hermes(t, "-p", "coder", "sandbox", "exec", "--background", "--", "echo job output; sleep 4242").OK()
		b.shows("#lines", "sleep 4242")
		b.shows("#sandboxes .job", "running")
		b.checkAppearance("profile")
		b.press(".job button")
		b.press("#confirm-yes")
		b.shows("#sandboxes .job", "killed")
		b.press(".job a")
		b.shows(".message pre", "job output")
	})
	step("a kill shows as a restart", func(t *testing.T, b *browser) {
		b.visit(coder)
		c.Hermes(t, "service", "signal", "gateway-coder", "KILL").OK()
		b.shows("#restarts", "1")
		b.shows("#exits", "killed by signal KILL")
		b.shows("#heading", "Running")
		b.until(find(".timeline .crash"))
	})
	step("type in the terminal", func(t *testing.T, b *browser) {
		b.press(`#heading a[href^=terminal]`)
		b.shows("#rows", "/workspace")
		b.keys(`printf '\033[31m<b>%s</b>\033[m\n' $((6*7)) | tee typed; seq 1000 1100; cat` + "\r")
		b.shows("#rows", "1100")
		b.until(`[...document.querySelectorAll("#history span")].some((s) => s.innerText === "<b>42</b>" && s.style.color)`)
		run(b, chromedp.KeyEvent("c", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
		b.shows("#rows", "^C")
		b.keys("ls -l --color /; exit 7\r")
		b.shows("#rows", "exited with code 7")
		b.checkAppearance("terminal")
		c.Hermes(t, "-p", "coder", "sandbox", "exec", "--", "cat /workspace/typed").Says("<b>42</b>")
	})
	step("stop", func(t *testing.T, b *browser) {
		b.visit(address)
		b.press("#row-gateway-coder [formaction=stop]")
		b.shows("#row-gateway-coder", "Stopped")
		harness.Eventually(t, "the intent to be saved", func() bool {
			return strings.Contains(strings.ReplaceAll(c.Data.Read(t, "profiles/coder/gateway_state.json"), " ", ""), `"desired_state":"stopped"`)
		})
	})
	step("delete", func(t *testing.T, b *browser) {
		b.visit(coder)
		b.press("#delete")
		b.press("#confirm-yes")
		b.shows("#toasts", "hermesctl profile restore coder")
		b.until(find("#row-gateway-default") + " && !" + find("#row-gateway-coder"))
		if c.Data.Exists("profiles/coder") || len(c.Sandboxes(t)) != 0 {
			t.Error("its folder or its sandbox is still there")
		}
	})
	step("log text is text", func(t *testing.T, b *browser) {
		b.visit(address + "?service=hostile")
		b.shows("#lines", "all done")
		for _, text := range []string{`<img src=x onerror="document.title=1"><script>`, `\x1b[31mred\x1b]0;title\x07`, "the key is ***"} {
			b.shows("#lines", text)
		}
		if run(b, chromedp.Evaluate[bool]("!!"+find("#lines img, #lines script"))) {
			t.Error("a log line became an element")
		}
	})
	step("search and level", func(_ *testing.T, b *browser) {
		only := func(text string) {
			b.until(fmt.Sprintf("%[1]s.childElementCount === 1 && %[1]s.innerText.includes(%q)", find("#lines"), text))
		}
		b.keys("/DONE")
		only("all done")
		b.keys(strings.Repeat(kb.Backspace, 4) + "\te")
		only("the key is")
	})
	step("sign out", func(_ *testing.T, b *browser) {
		b.press("[action=logout] button")
		b.until(find("#password"))
		b.visit(address)
		b.until(find("#password"))
	})
}
