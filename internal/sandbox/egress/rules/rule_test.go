package rules

import (
	"strings"
	"testing"
)

func TestRulesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"example.com": "example.com", "\tExample.COM.  ": "example.com", "*.Example.com": "*.example.com", "*": "*", "*:*": "*:*",
		"db": "db", "_srv.example.com": "_srv.example.com", "example.com:22": "example.com:22", "example.com:*": "example.com:*",
		"bücher.example": "xn--bcher-kva.example", "*.BÜCHER.example.": "*.xn--bcher-kva.example", "example。com": "example.com",
		"https://user:pw@Example.com/a/b?c#d": "example.com", "HTTP://example.com:8080": "example.com:8080",
		"ssh://git@example.com:22/a.git": "example.com:22", "https://example.com\\@other.example": "example.com",
		"10.0.0.5:5432": "10.0.0.5:5432", "10.0.0.7/24": "10.0.0.0/24", "10.0.0.0/24:*": "10.0.0.0/24:*", "10.0.0.5/32": "10.0.0.5",
		"[FD00::1]:80": "[fd00::1]:80", "fd00::1": "fd00::1", "[fd00::1]": "fd00::1", "fd00::/64": "fd00::/64", "[fd00::/64]:22": "[fd00::/64]:22",
		"::ffff:10.0.0.5": "10.0.0.5", "::ffff:10.0.0.0/120": "10.0.0.0/24",
	} {
		if rule, err := Parse(text); err != nil || rule.String() != want {
			t.Errorf("%q is %q (%v), want %q", text, rule, err, want)
		}
	}
}

func TestAMistakeSaysHowToWriteTheRule(t *testing.T) {
	for text, want := range map[string]string{
		"": "a host is a name", "a..example": "a host is a name", "-a.example": "a host is a name", "a\x00.example": "a host is a name",
		"fe80::1%eth0": "a host is a name", "a.example, b.example": "item of its own", "git@example.com:a.git": "HOST:22",
		"*example.com": "*.example.com", "a.*.example": "*.example.com", ".example.com": "*.example.com", "example.com/path": "no path",
		"10.0.0.0/33": "10.0.0.0/24", "example.com:0": "1 to 65535", "example.com:65536": "1 to 65535", "example.com:": "1 to 65535",
		"example.com:80-90": "1 to 65535", "127.1": "four numbers", "2130706433": "four numbers", "0x7f000001": "four numbers",
		"010.0.0.1": "four numbers", "10.0.0.256": "four numbers", strings.Repeat("a.", 130) + "com": "253", strings.Repeat("a", 1<<20): "too long",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q in it", text, err, want)
		}
	}
}

func TestASecretsHostIsNarrow(t *testing.T) {
	for text, want := range map[string]string{
		"https://example.com/": "example.com", "http://example.com:8080": "http://example.com:8080", "*.example.com": "*.example.com",
		"*": "", "example.com:*": "", "10.0.0.0/8": "",
	} {
		if rule, err := ParseSecretHost(text); rule.String() != want || (err != nil) != (want == "") {
			t.Errorf("%q is %q (%v), want %q", text, rule, err, want)
		}
	}
}

func TestAPastedTargetHasThePortOfItsScheme(t *testing.T) {
	for text, want := range map[string]string{
		"example.com": "example.com:443", "http://example.com/a": "example.com:80", "ssh://git@example.com/a": "example.com:22",
		"[fd00::1]:5432": "[fd00::1]:5432", "*.example.com": "", "example.com:*": "", "10.0.0.0/8": "",
	} {
		if target, err := ParsePasted(text); target.String() != want || (err != nil) != (want == "") {
			t.Errorf("%q is %q (%v), want %q", text, target, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"example.com", "*.bücher.example:22", "https://a@b.example:8/c", "[fd00::/64]:*", "::ffff:1.2.3.4/100", "*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (Rule, error){Parse, ParseSecretHost} {
			rule, err := parse(text)
			if err != nil {
				continue
			}
			if again, err := parse(rule.String()); err != nil || again != rule {
				t.Fatalf("%q is stored as %q, which reads as %q (%v)", text, rule, again, err)
			}
		}
		if target, err := ParseTarget(text, HTTPS); err == nil {
			if again, err := ParseTarget(target.String(), HTTP); err != nil || again != target || strings.ContainsAny(target.Name, " \r\n/@:*") {
				t.Fatalf("%q is the target %q, which reads as %q (%v)", text, target, again, err)
			}
		}
	})
}
