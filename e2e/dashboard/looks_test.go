//go:build e2e

package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"hermes-supervisor/e2e/harness"
)

// These agents run no sandbox commands, and a test has up to a thousand of them.
const agentConfig = "gateway: {command: [/agent], ready: {notify_fd: 3}}\nsandbox_server: on-demand\n"

// agent stands in for a real one. As "researcher" it crashes until it has its key.
const agent = `#!/bin/bash
echo "INFO starting $HERMES_PROFILE"
case $HERMES_PROFILE in
researcher)
	grep -qs SEARCH_API_KEY .env || { echo "ERROR SEARCH_API_KEY is not set; add it to this profile's .env"; exit 1; } ;;
support)
	echo "WARN chat: 401 Unauthorized; trying again in 60 s"
	echo '{"gateway_state": "degraded", "reason": "the chat platform refuses our token (401); renew it"}' >gateway_state.json ;;
agent-*) echo >&3; exec sleep infinity ;;
esac
echo >&3
while sleep $((RANDOM % 5 + 1)); do
	printf -v memory '%*s' $((RANDOM % 3 * 1000000 + ${#HERMES_PROFILE} * 600000)) ''
done
`

// startAgents runs a gateway for default and for each name.
func startAgents(t *testing.T, names ...string) (*harness.Container, string) {
	t.Helper()
	data := harness.BindData(t)
	for _, name := range names {
		data.Write(t, "profiles/"+name+"/gateway_state.json", `{"desired_state": "running"}`)
	}
	return start(t, harness.Options{Data: data, Config: agentConfig, Files: map[string]string{"/agent": agent}})
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("agent-%03d", i+1))
	}
	return names
}

func (b *browser) emulate(device, theme string) {
	b.t.Helper()
	viewport := chromedp.EmulateViewport(1280, 860)
	if device == "phone" {
		viewport = chromedp.EmulateViewport(390, 844, chromedp.EmulateMobile, chromedp.EmulateTouch)
	}
	run(b, chromedp.Steps(viewport, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
		})
		return err
	})))
}

// checkAppearance checks the page on both devices, in both themes. With E2E_SCREENSHOTS it also saves a
// screenshot of each in that folder.
func (b *browser) checkAppearance(name string) {
	b.t.Helper()
	for _, device := range []string{"phone", "desktop"} {
		for theme, background := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(14, 16, 21)"} {
			b.emulate(device, theme)
			b.until(fmt.Sprintf("getComputedStyle(document.body).backgroundColor === %q", background))
			if device == "phone" {
				b.until("document.documentElement.scrollWidth <= 390")
			}
			if dir := os.Getenv("E2E_SCREENSHOTS"); dir != "" {
				file := filepath.Join(dir, fmt.Sprintf("%s-%s-%s.png", name, device, theme))
				harness.WriteFile(b.t, file, string(run(b, chromedp.FullScreenshot(100))))
			}
		}
	}
}

// requireCrashOnFirstScreen requires the name, the reason and the button on a phone's first screen.
func (b *browser) requireCrashOnFirstScreen() {
	b.t.Helper()
	b.emulate("phone", "light")
	b.shows("h1", "researcher keeps crashing")
	b.shows("#problem-gateway-researcher", "SEARCH_API_KEY is not set")
	b.until(find("#problem-gateway-researcher .mend") + ".getBoundingClientRect().bottom + scrollY < innerHeight")
}

func TestACrashingAgentIsFoundAndFixedOnAPhone(t *testing.T) {
	t.Parallel()
	c, address := startAgents(t, append(numbered(9), "researcher", "support")...)
	b := openBrowser(t)
	b.signIn(address)
	b.requireCrashOnFirstScreen()
	b.shows("#problem-gateway-support", "refuses our token")

	b.press("#problem-gateway-researcher .mend")
	b.shows(".toast.bad pre", "SEARCH_API_KEY is not set")
	c.Data.Write(t, "profiles/researcher/.env", "SEARCH_API_KEY=at-last\n")
	b.press("#row-gateway-researcher .mend")
	b.shows("#row-gateway-researcher", "Running")
	b.shows("h1", "support is degraded")

	b.keys("/sup")
	b.until(`document.querySelectorAll("#profiles tbody tr").length === 1`)
	c.Hermes(t, "service", "stop", "dashboard").OK()
	b.shows("#pulse", "Offline")
}

func TestThePageSuitsEveryDeviceThemeAndNumberOfProfiles(t *testing.T) {
	harness.Slow(t)
	for name, profiles := range map[string][]string{
		"0":   nil,
		"3":   {"coder", "researcher", "writer"},
		"7":   {"coder", "mailroom", "ops", "researcher", "reviewer", "support", "writer"},
		"100": append(numbered(99), "researcher"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, address := startAgents(t, profiles...)
			b := openBrowser(t)
			b.signIn(address)
			b.shows("#verdict", fmt.Sprintf("of %d profile", len(profiles)+1))
			b.until(find("#profiles .cpu .line") + `?.getAttribute("d").split(" ").length > 12`)
			if profiles != nil {
				b.requireCrashOnFirstScreen()
			}
			b.checkAppearance("overview-" + name)
		})
	}
}
