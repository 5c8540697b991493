package dashboard

import (
	"encoding/json"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

const auditPath = "/audit?service=gateway-default"

// record adds records to the default profile's, a millisecond apart.
func (s *site) record(records ...audit.Record) {
	s.t.Helper()
	for i, r := range records {
		r.Time = time.Now().UTC().Add(time.Duration(i-len(records)) * time.Millisecond).Truncate(time.Microsecond)
		line, err := json.Marshal(r)
		check.Must(s.t, err)
		s.write("logs/audit/default/day.jsonl", string(line)+"\n")
	}
}

func refused(host string, port int) audit.Record {
	return audit.Record{Kind: audit.Connect, Host: host, Port: port, Allowed: new(false)}
}

func TestTheAuditPageFiltersAndShowsTextAsText(t *testing.T) {
	s := openSite(t, running("default"))
	s.write(".env", "SOME_TOKEN=tok-1234\n")
	s.record(audit.Record{Kind: audit.Command, Task: "<i>", Command: "Echo <b> tok-1234 \x1b[2J (x"}, refused("a.example.com", 443), audit.Record{Kind: audit.Lost, Count: 7})
	holds(t, s.get(auditPath), `Echo &lt;b&gt; *** \x1b[2J`, "a.example.com", "7 of the audit record", "!<i>", "!tok-1234")
	holds(t, s.get(auditPath), `!action="allow"`)
	holds(t, s.get(auditPath+"&q=eCHO"), "Echo", "!a.example.com")
	holds(t, s.get(auditPath+"&q=(x&task=<i>"), "Echo")
	holds(t, s.get(auditPath+"&denied=on"), "!Echo", "a.example.com")
	holds(t, s.get(auditPath+"&kind=command&since=1h"), "Echo", "!a.example.com")
	holds(t, s.get(auditPath+"&q=tok-12"), "No record matches")
	holds(t, s.get(auditPath+"&since=soon"), "is neither a duration")
	holds(t, s.get("/audit?service=gateway-../.."), "is not a profile")
}

func TestTheAuditPagesHoldEveryRecordOnce(t *testing.T) {
	s := openSite(t, running("default"))
	var records []audit.Record
	for i := range 2*auditPageSize + 1 {
		records = append(records, audit.Record{Kind: audit.Command, Command: fmt.Sprintf("n%d;", i)})
	}
	s.record(records...)
	pages := []string{s.get(auditPath)}
	for range 2 {
		link := regexp.MustCompile(`id="older" class="button" href="(.*?)"`).FindStringSubmatch(pages[len(pages)-1])
		pages = append(pages, s.get("/audit"+html.UnescapeString(link[1])))
	}
	for _, r := range records {
		check.Equal(t, strings.Count(strings.Join(pages, ""), r.Command), 1)
	}
}

func TestAllowAddsOneHostAndNeverAWildcard(t *testing.T) {
	s := openSite(t, running("default"))
	s.profile.Write(t, "config.yaml", "terminal:\n  egress_allow: []\n  egress_deny: [bad.example.com]\n")
	s.record(refused("git.example.com", 22), refused("*", 443), refused("*.com", 0), refused("10.0.0.0/8", 80))
	page := s.get(auditPath)
	holds(t, page, `name="host" value="git.example.com:22"`, "!Allowed now")
	check.Equal(t, strings.Count(page, `action="allow"`), 1)
	for _, host := range []string{"*", "*.com", "10.0.0.0/8", "a.example.com:*", ""} {
		holds(t, s.post("/allow", "host="+host), "422")
	}
	holds(t, s.post("/allow", "host=git.example.com:22"), "200")
	holds(t, s.get(auditPath), "Allowed now", `!action="allow"`)
	now, err := settings.Load(s.profile.Home)
	check.Must(t, err)
	check.Equal(t, fmt.Sprint(now.Egress.Allow), "[git.example.com:22]")
	holds(t, s.post("/allow", "host=bad.example.com"), "deny")
}
