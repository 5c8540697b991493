package auditlog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox/audit"
)

// Subject says what a record is about. Like Outcome, it returns untrusted text.
func Subject(r audit.Record) string {
	switch {
	case r.Kind == audit.Lost:
		return fmt.Sprintf("%d of the record's lines could not be written", r.Count)
	case r.Truncated:
		return fmt.Sprintf("%s [cut at %d KB]", r.Command, audit.MaxCommand>>10)
	case r.Command != "":
		return r.Command
	}
	words := []string{r.Action, r.Address(), r.Checkpoint, r.Job, r.Path}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

// Outcome says how it went.
func Outcome(r audit.Record) string {
	var parts []string
	add := func(format, value string) {
		if value != "" {
			parts = append(parts, fmt.Sprintf(format, value))
		}
	}
	if r.Denied() {
		parts = append(parts, "refused")
	}
	if r.Pending {
		parts = append(parts, "no end recorded")
	}
	add("%s", r.Detail)
	if r.Command != "" {
		add("job %s", r.Job)
		add("%s", r.Action)
	}
	if r.ExitCode != nil {
		add("exit %s", fmt.Sprint(*r.ExitCode))
	}
	if r.DurationMS != nil && r.Kind != audit.JobStarted {
		add("%s", duration(*r.DurationMS))
	}
	add("in %s", r.Cwd)
	add("%s of input", size(r.StdinBytes))
	add("%s sent", size(r.BytesSent))
	add("%s received", size(r.BytesReceived))
	add("rule %s", r.Rule)
	if r.Count > 1 && r.Kind != audit.Lost {
		add("%s times", fmt.Sprint(r.Count))
	}
	add("%s", r.Error)
	return strings.Join(parts, ", ")
}

// Missing words what the record lacks, a sentence each.
func Missing(gaps audit.Gaps) (sentences []string) {
	if gaps.Lost > 0 {
		sentences = append(sentences, fmt.Sprintf("%d of the audit record's lines were lost, because the disk was full, slow or not writable", gaps.Lost))
	}
	if gaps.Damaged > 0 {
		sentences = append(sentences, fmt.Sprintf("%d of the audit record's lines are damaged, and were skipped", gaps.Damaged))
	}
	return sentences
}

func duration(ms int64) string {
	if d := time.Duration(ms) * time.Millisecond; d >= 10*time.Second {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%dms", ms)
}

func size(bytes *int64) string {
	if bytes == nil || *bytes == 0 {
		return ""
	}
	return units.HumanSizeWithPrecision(float64(*bytes), 3)
}
