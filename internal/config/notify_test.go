package config

import (
	"strings"
	"testing"
)

func TestNotifyAddsItsService(t *testing.T) {
	c := mustParse(t, "Notify:\r\n- URL: ' https://example.com/${SET} '\r\n  on: Disk-Low\r\n- {command: [mail, root], on: [failed, crash_loop]}\r\n")
	same(t, c.services[0].Name, "notify")
	same(t, c.services[0].Process.Env, []string{
		`SUPERVISOR_NOTIFY=[{"url":"https://example.com/value","on":["disk_low"]},{"command":["mail","root"],"on":["failed","crash_loop"]}]`,
	})
	same(t, len(mustParse(t, "notify: []").services), 0)
}

func TestNotifyMistakesNameTheirLineAndNotTheURL(t *testing.T) {
	for entry, want := range map[string]string{
		"url: example.com/s3cret":                      ":2: url: it is not a URL",
		"url: ${UNSET}":                                ":2: url: it is empty",
		"https://example.com/s3cret":                   ":2: notify: expected a set of keys",
		"{url: 'http://a/s3cret', command: x}":         ":2: notify: each entry has either",
		"{command: x, on: [crashloop]}":                `"crash_loop"`,
		"{command: x, on: []}":                         ":2: on: it would hear of nothing",
		"command: x\nservices: {notify: {command: x}}": ":3: the name",
	} {
		if _, err := parseFiles("notify:\n- " + entry); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q", entry, err, want)
		}
	}
}
