//go:build e2e

package dashboard_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"hermes-supervisor/e2e/harness"
)

func (b *browser) has(selector string, count int) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, count))
}

func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.focus(selector)
	b.keys(text)
}

// confirm presses a control, and then agrees to its question.
func (b *browser) confirm(selector string) {
	b.t.Helper()
	b.press(selector)
	b.press("#confirm-yes")
}

// The sandbox has egress rules that allow nothing, so its one lookup never leaves it.
func TestAnOperatorLooksIntoASandboxFromTheBrowser(t *testing.T) {
	t.Parallel()
	data := harness.BindData(t)
	data.Write(t, "config.yaml", "terminal:\n  egress_allow: []\n  docker_image: "+harness.StandIn(t, "tools")+"\n")
	data.Write(t, ".env", "GITHUB_TOKEN=ghp_not_for_show\n")
	c, address := start(t, harness.Options{Data: data, Docker: true, NoSandboxImage: true, Env: []string{
		"HERMES_DASHBOARD_TUI=1", "API_SERVER_ENABLED=true", "API_SERVER_HOST=0.0.0.0", "API_SERVER_KEY=a-key-for-the-tests",
	}})
	c.WaitState(t, "gateway-default", "running")
	b := openBrowser(t, "MAP *.localhost "+c.IP(t))
	b.signIn(address)
	b.shows("#isolation", "isolation off")
	profile := address + "?service=gateway-default"
	sh := func(t *testing.T, args ...string) harness.Result {
		return c.Hermes(t, append([]string{"sandbox", "exec"}, args...)...)
	}
	step := func(name, tab string, do func(t *testing.T, b *browser)) {
		t.Run(name, func(t *testing.T) {
			b := &browser{t: t, ctx: b.ctx}
			b.visit(profile)
			if tab != "" {
				b.press("#tabs [href^=" + tab + "]")
				b.until(find("#tabs [aria-current][href^=" + tab + "]"))
			}
			do(t, b)
		})
	}

	step("checkpoints", "checkpoints", func(t *testing.T, b *browser) {
		sh(t, "--", "mkdir src; echo one >src/main.py; echo notes >README.md").OK()
		b.fill("#take [name=name]", "before-refactor\t \t\r")
		b.shows("#checkpoints", "before-refactor")
		sh(t, "--", "echo two >src/main.py; rm README.md; touch '<b>new'").OK()
		b.press("#checkpoints a")
		b.shows(".paths", "/workspace/<b>new")
		b.fill(`[value$="README.md"]`, " ")
		b.checkAppearance("changes")
		b.fill("#fork [name=new-task]", "experiment\r")
		b.shows("#toasts", "Made the task experiment")
		sh(t, "--task", "experiment", "--", "cat src/main.py").Prints("one")
		b.confirm("[formaction=restore-paths]")
		b.shows("#toasts", "To undo")
		sh(t, "--", "cat README.md src/main.py").Prints("notes\ntwo")

		b.confirm("#checkpoints li:last-child [formaction=restore]")
		b.has("#checkpoints li", 3)
		sh(t, "--", "ls; cat src/main.py").Prints("README.md\nsrc\none")
		b.checkAppearance("checkpoints")
		b.confirm("#checkpoints li:last-child [formaction=delete-checkpoint]")
		b.has("#checkpoints li", 2)
		c.Hermes(t, "sandbox", "checkpoint", "diff", "before-refactor").Says("no checkpoint")
		b.until(find("#tasks [value=experiment]"))
		b.fill("#task-picker [name=task]", kb.End+strings.Repeat(kb.Backspace, len("default"))+"experiment\r")
		b.shows("#fork", "Fork experiment as it is now")
	})
	step("a job with a terminal", "", func(t *testing.T, b *browser) {
		id := sh(t, "--background", "-t", "--", "python3 -q").OK()
		b.press(".job a")
		b.shows("#output", ">>>")
		b.fill("#type [name=line]", "print('<b>', 6 * 7)\r")
		b.shows("#output", "<b> 42")
		b.press("#press [value=C-c]")
		b.shows("#output", "KeyboardInterrupt")
		b.checkAppearance("job")

		b.press("#join")
		b.shows("#rows", "<b> 42")
		b.keys("2 ** 20\r")
		b.shows("#rows", "1048576")
		b.checkAppearance("joined")
		b.visit(address + "job?service=gateway-default&id=" + id)
		b.shows("#output", "1048576")
		b.fill("#type [name=line]", "exit(5)\r")
		b.shows("#job", "exited, code 5")
	})
	step("ports", "ports", func(t *testing.T, b *browser) {
		sh(t, "--background", "--", "python3 -m http.server --bind 127.0.0.1 8000").OK()
		harness.Eventually(t, "the server", func() bool { return strings.Contains(c.Hermes(t, "sandbox", "ports").OK(), "8000") })
		page := address + "ports?service=gateway-default"
		b.visit(page)
		b.shows("#port-8000", "python3")
		b.press("#port-8000 button")
		b.shows("#links", "port 8000 of default")
		b.checkAppearance("ports")
		link := run(b, chromedp.Evaluate[string](find("#links a[target=_blank][rel~=noopener]")+".href"))
		parsed, err := url.Parse(link)
		harness.Must(t, err)
		b.visit(link)
		b.shows("body", "Directory listing")
		b.until(fmt.Sprintf("location.origin !== %q", strings.TrimSuffix(address, "/")))

		b.visit(page)
		b.press("#links button")
		b.shows("#links", "No port is exposed")
		b.visit(link)
		b.until(`!document.body.innerText.includes("Directory listing")`)
		token, _, _ := strings.Cut(parsed.Host, ".")
		c.Sh(t, "grep -r "+token+" /opt/data/logs").Exits(1)
	})
	step("the audit record", "audit", func(t *testing.T, b *browser) {
		sh(t, "--", "echo '<img src=x>' ghp_not_for_show").OK()
		b.shows("#records", "echo '<img src=x>' ***")
		sh(t, "--", "getent hosts docs.example.test").Exits(2)
		b.shows(".record.bad", "docs.example.test")
		for _, kind := range []string{"checkpoint", "job_input", "port"} {
			b.until(fmt.Sprintf(`[...document.querySelectorAll(".about")].some((row) => /\s%s\s.*dashboard/s.test(row.innerText))`, kind))
		}
		b.checkAppearance("audit")

		b.keys("/IMG")
		b.has(".record", 1)
		b.keys(strings.Repeat(kb.Backspace, 3))
		b.fill("[name=denied]", " ")
		b.has(".record:not(.bad)", 0)
		b.confirm(`[aria-label="Allow docs.example.test"]`)
		b.shows("#records", "Allowed now")
		c.Hermes(t, "egress", "check", "docs.example.test").OK()
	})
}

func TestTheOverviewSaysThatIsolationIsOn(t *testing.T) {
	t.Parallel()
	_, address := start(t, harness.Options{Env: []string{"HERMES_ISOLATION=1"}})
	b := openBrowser(t)
	b.signIn(address)
	b.shows("#isolation", "isolation on")
}
