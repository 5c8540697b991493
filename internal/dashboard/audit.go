package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/admin/auditlog"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
)

const auditPageSize, auditRefreshSeconds = 100, 2

type auditPage struct {
	profilePage
	// Asked holds the filter's fields as they were sent.
	Asked   url.Values
	Kinds   []string
	Periods []period
	// Rows is newest first.
	Rows          []auditRow
	Warnings      []string
	Newest, Older string
}

type period struct{ Value, Label string }

type auditRow struct {
	audit.Record
	Subject, Outcome string
	Tone             tone
	// Allow is the rule that would allow a refused connection, unless one does so by now.
	Allow      string
	AllowedNow bool
}

func (s *server) showAudit(w http.ResponseWriter, r *http.Request) {
	common, ok := s.openProfilePage(w, r, "Audit record", "audit")
	if !ok {
		return
	}
	page := auditPage{profilePage: common, Asked: r.URL.Query(), Kinds: auditlog.KindNames()}
	page.Refresh, page.Periods = auditRefreshSeconds, []period{{"", "Any time"}, {"1h", "Last hour"}, {"1d", "Last day"}, {"7d", "Last week"}}
	if auditlog.Off(page.Profile) {
		page.Warnings = append(page.Warnings, "Nothing new is recorded, since terminal.audit_days is 0")
	}
	page.report(page.fill(r.Context(), auditlog.Dir(s.Volume, page.Profile.Name)))
	render(s, w, r, http.StatusOK, "audit.html", page)
}

func (p *auditPage) fill(ctx context.Context, dir string) error {
	asked := p.Asked
	filter := auditlog.Filter{
		Since: asked.Get("since"), Until: asked.Get("until"), Task: asked.Get("task"), Kinds: strings.Fields(asked.Get("kind")), Denied: asked.Get("denied") != "",
	}
	if search := strings.TrimSpace(asked.Get("q")); len(search) > searchLimit {
		return fmt.Errorf("a search has at most %d characters", searchLimit)
	} else if search != "" {
		filter.Grep = "(?i)" + regexp.QuoteMeta(search)
	}
	query, err := filter.Query(time.Now())
	if err != nil {
		return err
	}
	query.Last, query.Mask = auditPageSize+1, p.secrets.Hide
	query.CaughtUp = func(gaps audit.Gaps) {
		gaps.Lost += auditlog.Unsaved(ctx, p.Profile)
		p.Warnings = append(p.Warnings, auditlog.Missing(gaps)...)
	}
	if filter.Until != "" {
		p.Newest = p.linkUntil("")
	}
	current, err := settings.Load(p.Profile.Home)
	if err != nil {
		p.Warnings = append(p.Warnings, "No host can be allowed until the settings are mended: "+p.Text(err.Error()))
	}
	return audit.Read(ctx, dir, query, func(records []audit.Record) error {
		if len(records) > auditPageSize {
			p.Older = p.linkUntil(records[0].Time.Add(time.Microsecond).Format(time.RFC3339Nano))
			records = records[1:]
		}
		for _, record := range slices.Backward(records) {
			p.Rows = append(p.Rows, newAuditRow(record, current.Egress))
		}
		return nil
	})
}

func (p *auditPage) linkUntil(until string) string {
	query := url.Values{"until": {until}}
	for _, name := range []string{"service", "q", "kind", "task", "since", "denied"} {
		query[name] = p.Asked[name]
	}
	return "?" + query.Encode()
}

func newAuditRow(r audit.Record, egress settings.Egress) auditRow {
	row := auditRow{Record: r, Subject: auditlog.Subject(r), Outcome: auditlog.Outcome(r)}
	switch {
	case r.Denied() || r.Kind == audit.Lost:
		row.Tone = toneBad
	case r.Error != "" || r.ExitCode != nil && *r.ExitCode != 0:
		row.Tone = toneWarn
	}
	// The sandbox chose the host. NewTarget takes only one name or address, so the rule is never a wildcard.
	// A profile that has since lost its rules gets no button, because a first rule would refuse all other hosts.
	if target, err := rules.NewTarget(r.Host, uint16(r.Port)); err == nil && r.Denied() && egress.On() {
		row.Allow = target.Rule()
		if target.Port == 0 {
			target.Port = rules.HTTPS
		}
		decision := egress.Policy().Decide(target)
		// A wildcard may match a name that was refused for its address.
		row.AllowedNow = decision.Allowed() && !strings.HasPrefix(decision.Rule.String(), "*")
	}
	return row
}

func (s *server) allowHost(_ context.Context, form url.Values) (o outcome, err error) {
	p, err := s.profile(form)
	if err != nil {
		return o, err
	}
	target, err := rules.ParseTarget(form.Get("host"), 0)
	if err != nil {
		return o, fmt.Errorf("%.80q is not one host: %w", form.Get("host"), err)
	}
	edit, err := s.profileOps(&o).AllowEgress(p, target.Rule())
	o.Message, o.Log = fmt.Sprintf("%s is on the allow list of %s.", target.Rule(), p.Name), append(o.Log, edit.Notes...)
	return o, err
}
