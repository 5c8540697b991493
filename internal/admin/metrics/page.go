package metrics

import (
	"io"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
)

// page is the metrics of one scrape, in the order of their first mention.
type page struct{ families []*dto.MetricFamily }

func (p *page) supervisor(status control.Status) {
	p.gauge("build_info", "Always 1; the label is the supervisor's version.", 1, label("version", status.Version))
	p.gauge("supervisor_start_time_seconds", "When the supervisor started, in seconds since 1970.", float64(status.Since.Unix()))
	p.gauge("supervisor_config_applied", "0 while an invalid edit of the configuration is being ignored.", truth(status.ConfigError == ""))
	p.gauge("supervisor_standby", "1 while another container holds the data volume.", truth(status.Standby != ""))
}

func (p *page) service(s measured) {
	of := []*dto.LabelPair{label("service", s.Name)}
	if s.Profile != "" {
		of = append(of, label("profile", s.Profile))
	}
	p.gauge("service_up", "1 when the service is running, or is a oneshot that is done or waits for its schedule.", truth(s.Up()), of...)
	p.gauge("service_wanted_up", "1 when the service is meant to be up.", truth(s.Wanted == "up"), of...)
	p.gauge("service_healthy", "1 when the service is up and passed its last health check.", truth(s.Up() && s.Healthy), of...)
	p.gauge("service_crash_loop", "1 while the service keeps exiting soon after each start.", truth(s.CrashLoop), of...)
	p.counter("service_restarts_total", "Restarts that nobody asked for.", float64(s.Restarts), of...)
	p.counter("service_cpu_seconds_total", "CPU time of the service's processes.", s.CPU.Seconds(), of...)
	p.gauge("service_memory_bytes", "Resident memory of the service's processes.", float64(s.Memory), of...)
	p.gauge("service_processes", "Processes that the service has now.", float64(s.Processes), of...)
	p.counter("service_log_bytes_total", "Bytes that the service has printed.", float64(s.LogBytes), of...)
	p.counter("service_log_dropped_lines_total", "Lines lost to a full disk or a stuck reader.", float64(s.DroppedLines), of...)
	if s.Profile != "" {
		p.gauge("profile_paused", "1 while the profile is paused.", truth(s.ProfilePaused), label("profile", s.Profile))
	}
	if s.Schedule != "" {
		p.gauge("schedule_failed", "1 when the last run of a schedule that is on failed.", truth(s.RunFailed()), of...)
	}
	if !s.NextRun.IsZero() {
		p.gauge("schedule_next_run_time_seconds", "When the next run starts, in seconds since 1970.", float64(s.NextRun.Unix()), of...)
	}
	if s.LastRun != nil {
		p.gauge("schedule_last_run_time_seconds", "When the last run started, in seconds since 1970.", float64(s.LastRun.Started.Unix()), of...)
	}
}

func (p *page) gateway(g *gateway) {
	of := label("profile", g.profile)
	p.gauge("gateway_answering", "1 when the running gateway answered this scrape in time.", truth(g.stats != nil), of)
	if g.stats == nil {
		return
	}
	commands, sandboxes := g.stats.Commands, g.stats.Sandboxes
	p.gauge("gateway_degraded", "1 while the gateway cannot do all of its work.", truth(g.stats.Status == httpapi.StatusDegraded), of)
	p.gauge("commands_running", "Sandbox commands that are running now.", float64(g.stats.Running), of)
	for _, c := range []struct {
		result string
		count  uint64
	}{
		{"ok", commands.OK}, {"nonzero", commands.NonZero}, {"timed_out", commands.TimedOut},
		{"interrupted", commands.Interrupted}, {"failed", commands.Failed}, {"refused", commands.Refused},
	} {
		p.counter("commands_total", "Sandbox commands, by how they ended.", float64(c.count), of, label("result", c.result))
	}
	p.histogram("command_duration_seconds", "How long sandbox commands took.", g.stats.Latency, of)
	p.counter("sandboxes_created_total", "Sandboxes made for a task that had none.", float64(sandboxes.Created), of)
	p.counter("sandboxes_recovered_total", "Sandboxes brought back after they were stopped, paused or removed.", float64(sandboxes.Recovered), of)
	p.counter("sandboxes_replaced_total", "Sandboxes replaced because their settings changed.", float64(sandboxes.Replaced), of)
	p.counter("sandboxes_reaped_total", "Abandoned sandboxes that were removed.", float64(sandboxes.Reaped), of)
	p.counter("audit_lost_lines_total", "Lines of the audit record lost to a full, slow or unwritable disk.", float64(g.stats.Audit.Lost), of)
}

func (p *page) gauge(name, help string, value float64, labels ...*dto.LabelPair) {
	p.add(name, help, dto.MetricType_GAUGE, &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: &value}})
}

func (p *page) counter(name, help string, value float64, labels ...*dto.LabelPair) {
	p.add(name, help, dto.MetricType_COUNTER, &dto.Metric{Label: labels, Counter: &dto.Counter{Value: &value}})
}

func (p *page) histogram(name, help string, h httpapi.Histogram, labels ...*dto.LabelPair) {
	histogram := &dto.Histogram{SampleCount: &h.Count, SampleSum: &h.Sum}
	for _, bucket := range h.Buckets {
		histogram.Bucket = append(histogram.Bucket, &dto.Bucket{UpperBound: &bucket.UpTo, CumulativeCount: &bucket.Count})
	}
	p.add(name, help, dto.MetricType_HISTOGRAM, &dto.Metric{Label: labels, Histogram: histogram})
}

func (p *page) add(name, help string, kind dto.MetricType, metric *dto.Metric) {
	name = "hermes_" + name
	at := slices.IndexFunc(p.families, func(f *dto.MetricFamily) bool { return f.GetName() == name })
	if at < 0 {
		at = len(p.families)
		p.families = append(p.families, &dto.MetricFamily{Name: &name, Help: &help, Type: &kind})
	}
	p.families[at].Metric = append(p.families[at].Metric, metric)
}

func (p *page) write(w io.Writer) error {
	for _, family := range p.families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func truth(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
