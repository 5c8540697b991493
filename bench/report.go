package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

type report struct {
	Machine machine `json:"machine"`
	// Seconds is how long the run took.
	Seconds float64 `json:"seconds"`
	Rows    []*row  `json:"rows"`
}

// row is one quantity, measured for each contender.
type row struct {
	workload string
	// complete is set once its part of the workload has ended, and failed if that was with an error.
	complete, failed bool

	Name   string    `json:"name"`
	Title  string    `json:"title"`
	Unit   string    `json:"unit"`
	Series []*series `json:"series"`
	// Subject is the series that the targets are about.
	Subject string    `json:"subject"`
	Targets []*target `json:"targets"`
	// Either is set if one target is enough.
	Either  bool    `json:"either,omitempty"`
	Verdict verdict `json:"verdict"`
}

// target bounds the median of a row's subject, divided by that of the series Against if there is one.
type target struct {
	Against string  `json:"against,omitempty"`
	Bound   bound   `json:"bound"`
	Limit   float64 `json:"limit"`
	Result  float64 `json:"result"`
	Verdict verdict `json:"verdict"`
}

type bound string

const (
	upTo  bound = "≤"
	below bound = "<"
	from  bound = "≥"
)

type verdict string

const (
	met        verdict = "met"
	missed     verdict = "missed"
	unmeasured verdict = "not measured"
)

type series struct {
	samples []float64

	Name   string  `json:"name"`
	Count  int     `json:"samples"`
	Median float64 `json:"median"`
	Q1     float64 `json:"q1"`
	Q3     float64 `json:"q3"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func (r *row) find(who string) *series {
	if i := slices.IndexFunc(r.Series, func(s *series) bool { return s.Name == who }); i >= 0 {
		return r.Series[i]
	}
	return nil
}

func (r *row) add(who string, value float64) {
	s := r.find(who)
	if s == nil {
		s = &series{Name: who}
		r.Series = append(r.Series, s)
	}
	s.samples = append(s.samples, value)
}

func (s *series) summarize() {
	sorted := slices.Sorted(slices.Values(s.samples))
	quantile := func(q float64) float64 {
		whole, part := math.Modf(q * float64(len(sorted)-1))
		low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
		return low + part*(high-low)
	}
	s.Count, s.Min, s.Q1, s.Median, s.Q3, s.Max = len(sorted), quantile(0), quantile(0.25), quantile(0.5), quantile(0.75), quantile(1)
}

func (r *report) conclude() {
	for _, row := range r.Rows {
		row.conclude()
	}
}

func (r *row) conclude() {
	for _, s := range r.Series {
		s.summarize()
	}
	for _, t := range r.Targets {
		t.judge(r)
	}
	some := func(v verdict) bool {
		return slices.ContainsFunc(r.Targets, func(t *target) bool { return t.Verdict == v })
	}
	switch {
	case r.Either && some(met):
		r.Verdict = met
	case some(missed):
		r.Verdict = missed
	case some(unmeasured):
		r.Verdict = unmeasured
	default:
		r.Verdict = met
	}
}

func (t *target) judge(r *row) {
	subject, against := r.find(r.Subject), r.find(t.Against)
	if t.Against == "" {
		against = &series{Median: 1}
	}
	if subject == nil || against == nil || against.Median == 0 {
		t.Result, t.Verdict = 0, unmeasured
		return
	}
	t.Result, t.Verdict = subject.Median/against.Median, missed
	if t.Bound == upTo && t.Result <= t.Limit || t.Bound == below && t.Result < t.Limit || t.Bound == from && t.Result >= t.Limit {
		t.Verdict = met
	}
}

// outcome is a target's result in words, such as "0.25 × s6".
func (r *row) outcome(t *target) string {
	result := "?"
	if t.Verdict != unmeasured {
		result = figure(t.Result)
	}
	if t.Against == "" {
		return result + " " + r.Unit
	}
	return result + " × " + t.Against
}

// demand is a target's limit in words, such as "≤ 0.2".
func (r *row) demand(t *target) string {
	if r.Either {
		return fmt.Sprint(t.Bound, " ", t.Limit, " (either)")
	}
	return fmt.Sprint(t.Bound, " ", t.Limit)
}

// figure formats a value with three significant digits, or more if it has more before the decimal point.
func figure(value float64) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', min(max(2-int(math.Floor(math.Log10(value))), 0), 4), 64)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func megabytesPerSecond(bytes int64, d time.Duration) float64 {
	return float64(bytes) / 1e6 / d.Seconds()
}

func (r *report) publish(out io.Writer, jsonFile, chartFile string) error {
	problems := []error{r.print(out), r.save(jsonFile)}
	if chartFile != "" {
		problems = append(problems, os.WriteFile(chartFile, r.chart(), 0o644))
	}
	return errors.Join(problems...)
}

func (r *report) save(jsonFile string) error {
	if jsonFile == "" {
		return nil
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(jsonFile, append(text, '\n'), 0o644)
}

func readReport(path string) (r report, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s is not a file that -json wrote: %w", path, err)
	}
	return r, nil
}

func (r *report) print(out io.Writer) error {
	fmt.Fprintf(out, "\n%s\n\n", r.Machine)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ROW\tOF\tMEDIAN\tQUARTILES\tSAMPLES\tRESULT\tTARGET\tVERDICT")
	count := make(map[verdict]int)
	for _, row := range r.Rows {
		count[row.Verdict]++
		// The series and the targets are two lists, side by side.
		for i, name := 0, row.Name; i < max(len(row.Series), len(row.Targets)); i, name = i+1, "" {
			measured, judged := "\t\t\t", "\t\t"
			if i < len(row.Series) {
				s := row.Series[i]
				measured = fmt.Sprintf("%s\t%s %s\t%s–%s\t%d", s.Name, figure(s.Median), row.Unit, figure(s.Q1), figure(s.Q3), s.Count)
			}
			if i < len(row.Targets) {
				t := row.Targets[i]
				judged = fmt.Sprintf("%s\t%s\t%s", row.outcome(t), row.demand(t), t.Verdict.loudly())
			}
			fmt.Fprintf(table, "%s\t%s\t%s\n", name, measured, judged)
		}
	}
	err := table.Flush()
	fmt.Fprintf(out, "\nRows: %d met, %d missed, %d not measured. The run took %s.\n",
		count[met], count[missed], count[unmeasured], time.Duration(r.Seconds)*time.Second)
	return err
}

// loudly puts all but good news in capitals.
func (v verdict) loudly() string {
	if v == met {
		return string(v)
	}
	return strings.ToUpper(string(v))
}
