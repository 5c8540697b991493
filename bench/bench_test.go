package main

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// judged returns a row in which s6 and Pebble have the same samples.
func judged(subject, peer []float64, targets ...*target) *row {
	r := &row{Name: "boot", Title: "Boot <& more>", Unit: "ms", Subject: ours, Targets: targets}
	for _, value := range subject {
		r.add(ours, value)
	}
	for _, value := range peer {
		r.add(s6, value)
		r.add(pebble, value)
	}
	r.conclude()
	return r
}

func TestAVerdictFollowsTheMedians(t *testing.T) {
	either := func(r *row) *row {
		r.Either = true
		r.conclude()
		return r
	}
	four, eight := []float64{4}, []float64{8}
	for name, c := range map[string]struct {
		row     *row
		result  float64
		verdict verdict
	}{
		"an outlier changes nothing": {judged([]float64{900, 1, 2}, eight, atMost(0.25, s6)), 0.25, met},
		"too slow":                   {judged([]float64{2, 4}, eight, atMost(0.25, s6)), 0.375, missed},
		"a rate that is high enough": {judged([]float64{40}, eight, atLeast(4, s6)), 5, met},
		"a rate that is too low":     {judged([]float64{24}, eight, atLeast(4, s6)), 3, missed},
		"a limit with no peer":       {judged([]float64{9}, []float64{100}, atMost(8, "")), 9, missed},
		"the peer did not run":       {judged(four, nil, atMost(1, s6)), 0, unmeasured},
		"we did not run":             {judged(nil, nil, atMost(1, "")), 0, unmeasured},
		"level is not ahead":         {judged(eight, eight, aheadOf(pebble)), 1, missed},
		"both of two":                {judged(four, eight, atMost(0.5, s6), aheadOf(pebble)), 0.5, met},
		"one of two":                 {judged(four, eight, aheadOf(pebble), atMost(0.2, s6)), 0.5, missed},
		"one of two has no peer":     {judged(four, eight, atMost(0.5, s6), atMost(1, runit)), 0.5, unmeasured},
		"one is enough":              {either(judged(four, eight, atLeast(300, ""), atLeast(0.3, s6))), 4, met},
		"neither":                    {either(judged(four, eight, atLeast(300, ""), atLeast(0.6, s6))), 4, missed},
	} {
		if result := c.row.Targets[0].Result; result != c.result || c.row.Verdict != c.verdict {
			t.Errorf("%s: got %v, %q; want %v, %q", name, result, c.row.Verdict, c.result, c.verdict)
		}
	}
}

func TestAMissIsShownInEveryForm(t *testing.T) {
	jsonFile, chartFile := filepath.Join(t.TempDir(), "r.json"), filepath.Join(t.TempDir(), "r.svg")
	r := report{Rows: []*row{judged([]float64{1, 2, 3, 4, 5}, []float64{6}, aheadOf(pebble), atMost(0.35, s6))}}
	var table, again strings.Builder
	if err := r.publish(&table, jsonFile, chartFile); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"3.00 ms", "2.00–4.00", "0.500 × Pebble", "< 1", "0.500 × s6", "≤ 0.35", "MISSED", "0 met, 1 missed"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
	saved, err := readReport(jsonFile)
	if err != nil || saved.print(&again) != nil || again.String() != table.String() {
		t.Errorf("the JSON gives another table (%v):\n%s", err, &again)
	}
	svg, _ := os.ReadFile(chartFile)
	if err := xml.Unmarshal(svg, new(struct{})); err != nil || !bytes.Contains(svg, []byte(">missed<")) || !bytes.Contains(svg, []byte(">met<")) {
		t.Errorf("the chart is malformed (%v) or hides a verdict:\n%s", err, svg)
	}
}

// withFigures lists each series that has samples, as "row/who".
func withFigures(b *bench) (names []string) {
	for _, r := range b.rows {
		for _, s := range r.Series {
			names = append(names, r.Name+"/"+s.Name)
		}
	}
	return names
}

func TestAFailureCostsOnlyItsOwnRows(t *testing.T) {
	b := &bench{rows: allRows(false)}
	part := func(row string, err error) {
		b.attempt(func() error { b.record(row, ours, 1); return err }, row)
	}
	b.measure(t.Context(), workload{onSandbox, func(*bench, context.Context) error {
		part("exec-api", nil)
		part("exec-cli", errors.New("a wrong answer"))
		part("exec-cli", nil)
		part("stream", nil)
		b.record("first", ours, 1)
		return errors.New("the gateway has gone")
	}})
	if got, want := withFigures(b), []string{"exec-api/" + ours, "stream/" + ours}; !slices.Equal(got, want) || len(b.failures) != 2 {
		t.Errorf("got %q after %v, want %q", got, b.failures, want)
	}
}

func TestASupervisorThatFailsLeavesTheOthersInTheRow(t *testing.T) {
	b := &bench{rows: allRows(false)}
	fleets := []*fleet{{setUp: setUp{name: pebble}}, {setUp: setUp{name: ours}}}
	for round := range 3 {
		b.step(t.Context(), fleets, func(f *fleet) error {
			if b.record("restart", f.setUp.name, 1); round == 1 && f.setUp.name == pebble {
				return errors.New("it left a service down")
			}
			return nil
		}, "restart")
	}
	if got := withFigures(b); !slices.Equal(got, []string{"restart/" + ours}) || len(b.failures) != 1 {
		t.Errorf("got %q after %v", got, b.failures)
	}
}

func TestRowsAreChosenByName(t *testing.T) {
	if rows, err := chooseRows(" Drop, boot-100", false); err != nil || len(rows) != 2 {
		t.Errorf("got %d rows, %v", len(rows), err)
	}
	if _, err := chooseRows("shutdwn", false); err == nil || !strings.Contains(err.Error(), "shutdown") {
		t.Errorf("a misspelt row gave %v", err)
	}
	for _, r := range allRows(false) {
		if !slices.ContainsFunc(workloads(), func(w workload) bool { return w.name == r.workload }) {
			t.Errorf("nothing measures %s", r.Name)
		}
	}
}

func TestTheLogCheckFindsEveryKindOfLoss(t *testing.T) {
	lines := numberedLines(4)
	stamped := func(numbers ...int) (text string) {
		for _, n := range numbers {
			text += "2026-01-02T03:04:05.000000Z " + string(lines[n*lineSize:][:lineSize])
		}
		return text
	}
	for name, c := range map[string]struct {
		archive, current string
		sound            bool
	}{
		"whole":        {stamped(0, 1), stamped(2, 3), true},
		"first lost":   {stamped(1), stamped(2, 3), false},
		"middle lost":  {stamped(0, 1), stamped(3), false},
		"last lost":    {stamped(0, 1), stamped(2), false},
		"repeated":     {stamped(0, 1, 2), stamped(2, 3), false},
		"out of order": {stamped(1, 0), stamped(2, 3), false},
		"no timestamp": {"", string(lines), false},
	} {
		dir := t.TempDir()
		if err := (files{filepath.Join(dir, "@1.s"): c.archive, filepath.Join(dir, "current"): c.current}).write(); err != nil {
			t.Fatal(err)
		}
		if err := checkLogFiles(dir, lines, len(lines)); (err == nil) != c.sound {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
