package main

import (
	"bytes"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func judged(t *target, against string, subject, peer []float64) *row {
	r := &row{Name: "boot", Title: "Boot <& more>", Unit: "ms", Subject: ours, Against: against, Target: t}
	for _, value := range subject {
		r.add(ours, value)
	}
	for _, value := range peer {
		r.add(s6, value)
	}
	r.conclude()
	return r
}

func TestAVerdictFollowsTheMedians(t *testing.T) {
	for name, c := range map[string]struct {
		row     *row
		result  float64
		verdict verdict
	}{
		"an outlier changes nothing": {judged(&target{Limit: 0.25}, s6, []float64{900, 1, 2}, []float64{8}), 0.25, met},
		"too slow":                   {judged(&target{Limit: 0.25}, s6, []float64{2, 4}, []float64{8}), 0.375, missed},
		"a rate that is high enough": {judged(&target{Limit: 4, AtLeast: true}, s6, []float64{40}, []float64{8}), 5, met},
		"a rate that is too low":     {judged(&target{Limit: 4, AtLeast: true}, s6, []float64{24}, []float64{8}), 3, missed},
		"a limit with no peer":       {judged(&target{Limit: 8}, "", []float64{9}, []float64{100}), 9, missed},
		"the peer did not run":       {judged(&target{Limit: 1}, s6, []float64{1}, nil), 0, unmeasured},
		"we did not run":             {judged(&target{Limit: 1}, "", nil, nil), 0, unmeasured},
		"no target":                  {judged(nil, s6, []float64{4}, []float64{8}), 0.5, ""},
	} {
		if c.row.Result != c.result || c.row.Verdict != c.verdict {
			t.Errorf("%s: got %v, %q; want %v, %q", name, c.row.Result, c.row.Verdict, c.result, c.verdict)
		}
	}
}

func TestAMissIsShownInEveryForm(t *testing.T) {
	jsonFile, chartFile := filepath.Join(t.TempDir(), "r.json"), filepath.Join(t.TempDir(), "r.svg")
	r := report{Rows: []*row{judged(&target{Limit: 0.35}, s6, []float64{1, 2, 3, 4, 5}, []float64{6})}}
	var table, again strings.Builder
	if err := r.publish(&table, jsonFile, chartFile); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"3.00 ms", "2.00–4.00", "0.500 × s6", "≤ 0.35", "MISSED", "0 met, 1 missed"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
	saved, err := readReport(jsonFile)
	if err != nil || saved.print(&again) != nil || again.String() != table.String() {
		t.Errorf("the JSON gives another table (%v):\n%s", err, &again)
	}
	svg, _ := os.ReadFile(chartFile)
	if err := xml.Unmarshal(svg, new(struct{})); err != nil || !bytes.Contains(svg, []byte(">missed<")) {
		t.Errorf("the chart is malformed (%v) or hides the miss:\n%s", err, svg)
	}
}

func TestRowsAreChosenByName(t *testing.T) {
	if rows, err := chooseRows(" Drop, boot-100"); err != nil || len(rows) != 2 {
		t.Errorf("got %d rows, %v", len(rows), err)
	}
	if _, err := chooseRows("shutdwn"); err == nil || !strings.Contains(err.Error(), "shutdown") {
		t.Errorf("a misspelt row gave %v", err)
	}
	for _, r := range allRows() {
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
