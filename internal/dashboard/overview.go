package dashboard

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/dashboard/monitor"
	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/sys/paths"
)

// These keep the page the same size with any number of services.
const pageSize, maxProblems, maxSameCause = 50, 6, 12

// overview is the front page.
type overview struct {
	frame
	Verdict, Summary string
	Isolation        bool
	Tallies          []tally
	Problems         []problem
	// MoreProblems counts the services with a problem that Problems has no room for.
	MoreProblems       int
	Filter             filter
	Profiles, Services table
	Events             []event
}

type tally struct {
	Label, Show string
	Tone        tone
	Count       int
}

// row is one service, ready to show.
type row struct {
	monitor.Service
	condition
	Title, Why            string
	CPUSpark, MemorySpark spark
	Timeline              timeline
	// Self marks the service that serves this page.
	Self bool
}

// problem is a service that needs attention, with the other gateways that are degraded for the same reason.
type problem struct {
	row
	FinalOutput   []logLine
	SameCause     []string
	MoreSameCause int
}

type table struct {
	Kind           string
	Rows           []row
	Total          int
	First, Last    int
	Previous, Next string
}

type event struct {
	Time                 time.Time
	Service, Title, Text string
	Trouble              bool
}

// filter holds the query parameters that choose rows.
type filter struct{ Text, Show string }

// group returns the name of the tally in which a tone is counted.
func (t tone) group() string {
	switch {
	case t.unwell():
		return "unwell"
	case t == toneOff:
		return "stopped"
	}
	return "well"
}

func (f filter) keeps(s monitor.Service, now time.Time) bool {
	return strings.Contains(strings.ToLower(title(s)), strings.ToLower(f.Text)) && (f.Show == "" || f.Show == assess(s, now).Tone.group())
}

func newRow(service monitor.Service, secrets redact.Secrets, now time.Time) row {
	return row{
		Service: service, condition: assess(service, now), Title: title(service), Why: secrets.Text(reason(service)),
		CPUSpark: cpuSpark(service), MemorySpark: memorySpark(service), Timeline: newTimeline(service.Exits, now), Self: service.PID == os.Getpid(),
	}
}

func (s *server) overview(ctx context.Context, f frame, snapshot *monitor.Snapshot, query url.Values) overview {
	o := overview{frame: f, Isolation: snapshot.Status.Isolation, Filter: filter{Text: strings.TrimSpace(query.Get("q")), Show: query.Get("show")}}
	var gateways, others []monitor.Service
	counts, byTone := map[string]int{}, map[tone][]monitor.Service{}
	for _, service := range snapshot.Services {
		t := assess(service, snapshot.At).Tone
		counts[t.group()]++
		byTone[t] = append(byTone[t], service)
		switch {
		case !o.Filter.keeps(service, snapshot.At):
		case service.Profile != "":
			gateways = append(gateways, service)
		default:
			others = append(others, service)
		}
	}
	o.Tallies = []tally{
		{"All", "", "", len(snapshot.Services)}, {"Unwell", "unwell", toneBad, counts["unwell"]},
		{"Well", "well", toneGood, counts["well"]}, {"Stopped", "stopped", toneOff, counts["stopped"]},
	}
	unwell := slices.Concat(byTone[toneBad], byTone[toneWarn])
	o.setHeadline(snapshot, unwell)
	o.Problems, o.MoreProblems = s.problems(ctx, unwell, snapshot.At)
	o.Profiles, o.Services = s.table("profiles", gateways, query, snapshot.At), s.table("services", others, query, snapshot.At)
	o.Events = s.events(snapshot)
	return o
}

// setHeadline fills in the verdict and the summary. unwell is sorted with the worst first.
func (o *overview) setHeadline(snapshot *monitor.Snapshot, unwell []monitor.Service) {
	profiles, running := 0, 0
	for _, service := range snapshot.Services {
		if service.Profile != "" {
			profiles++
			if service.Up() {
				running++
			}
		}
	}
	o.Summary = fmt.Sprintf("%d of %s running", running, count(profiles, "profile", "profiles"))
	switch {
	case snapshot.Err != nil:
		o.Tone, o.Verdict = toneBad, "The supervisor does not answer"
	case len(unwell) > 0:
		worst := assess(unwell[0], snapshot.At)
		o.Tone, o.Verdict = worst.Tone, title(unwell[0])+" "+worst.Phrase
		if len(unwell) > 1 {
			o.Verdict += ", and " + count(len(unwell)-1, "other needs", "others need") + " attention"
		}
	case snapshot.Status.Standby != "":
		o.Tone, o.Verdict = toneWarn, "On standby"
	case snapshot.Status.ConfigError != "":
		o.Tone, o.Verdict = toneWarn, "The configuration has an error"
	case snapshot.Status.Restoring:
		o.Tone, o.Verdict = toneBusy, "The gateways are being restored"
	case running == 0:
		o.Tone, o.Verdict = toneOff, "No agent is running"
	default:
		o.Tone, o.Verdict = toneGood, "All is well"
	}
	o.Title = o.Verdict
}

// problems puts gateways that are degraded for one reason, such as a lost engine, on one card.
func (s *server) problems(ctx context.Context, unwell []monitor.Service, now time.Time) (problems []problem, more int) {
	for _, service := range unwell {
		same := slices.IndexFunc(problems, func(p problem) bool { return p.Label == "Degraded" && p.Degraded == reason(service) })
		switch {
		case same >= 0 && len(problems[same].SameCause) < maxSameCause:
			problems[same].SameCause = append(problems[same].SameCause, service.Profile)
		case same >= 0:
			problems[same].MoreSameCause++
		case len(problems) == maxProblems:
			more++
		default:
			secrets := s.vault.Secrets(service.Name)
			problems = append(problems, problem{row: newRow(service, secrets, now), FinalOutput: s.finalOutput(ctx, service, secrets)})
		}
	}
	return problems, more
}

// finalOutput returns the end of a service's log. It leaves out the repeats that a crash loop makes, and any
// line that only repeats the reason already on the card.
func (s *server) finalOutput(ctx context.Context, service monitor.Service, secrets redact.Secrets) []logLine {
	const wanted, searched, width = 3, 12, 240
	var output []logLine
	query := history.Query{Sources: []history.Source{history.Service(string(s.Volume), service.Name)}, Last: searched}
	// The service's own page says why a log cannot be read.
	_ = history.Read(ctx, query, func(lines []history.Line) error {
		for _, line := range lines {
			if strings.TrimSpace(line.Text) == "" || service.Degraded != "" && strings.Contains(line.Text, service.Degraded) {
				continue
			}
			next := logLine{Level: line.Level, Text: shorten(secrets.Text(line.Text), width)}
			output = append(slices.DeleteFunc(output, func(earlier logLine) bool { return earlier.Text == next.Text }), next)
		}
		return nil
	})
	return output[max(0, len(output)-wanted):]
}

// table returns one page of services. The query parameter named kind has the page's number.
func (s *server) table(kind string, services []monitor.Service, query url.Values, now time.Time) table {
	page, _ := strconv.Atoi(query.Get(kind)) // An invalid number means the first page.
	page = max(1, min(page, (len(services)+pageSize-1)/pageSize))
	t := table{Kind: kind, Total: len(services), First: (page-1)*pageSize + 1, Last: min(page*pageSize, len(services))}
	for _, service := range services[t.First-1 : t.Last] {
		t.Rows = append(t.Rows, newRow(service, s.vault.Secrets(service.Name), now))
	}
	link := func(page int) string {
		return "?" + url.Values{"q": query["q"], "show": query["show"], kind: {strconv.Itoa(page)}}.Encode() + "#" + kind
	}
	if page > 1 {
		t.Previous = link(page - 1)
	}
	if t.Last < t.Total {
		t.Next = link(page + 1)
	}
	return t
}

func (s *server) events(snapshot *monitor.Snapshot) []event {
	var events []event
	for _, e := range slices.Backward(snapshot.Events) {
		name, _ := paths.GatewayProfile(e.Service)
		events = append(events, event{
			Time: e.Time, Service: e.Service, Title: name, Text: s.vault.Secrets(e.Service).Text(e.Reason),
			Trouble: e.Kind == "failed" || e.Kind == "unhealthy" || e.Exit != nil && e.Exit.Code != 0 && e.Exit.Signal != "TERM",
		})
	}
	return events
}
