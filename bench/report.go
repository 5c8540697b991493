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
	Rows    []*row  `json:"rows"`
}

// row is one quantity, measured for each contender.
type row struct {
	workload string

	Name   string    `json:"name"`
	Title  string    `json:"title"`
	Unit   string    `json:"unit"`
	Series []*series `json:"series"`
	// Result is the median of the series Subject, divided by that of Against if there is one.
	Subject string  `json:"subject"`
	Against string  `json:"against,omitempty"`
	Result  float64 `json:"result"`
	Target  *target `json:"target,omitempty"`
	Verdict verdict `json:"verdict,omitempty"`
}

// target bounds a row's result.
type target struct {
	Limit   float64 `json:"limit"`
	AtLeast bool    `json:"at_least,omitempty"`
}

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
	subject, against := r.find(r.Subject), r.find(r.Against)
	if r.Against == "" {
		against = &series{Median: 1}
	}
	if subject == nil || against == nil || against.Median == 0 {
		r.Verdict = unmeasured
		return
	}
	r.Result = subject.Median / against.Median
	switch t := r.Target; {
	case t == nil:
	case t.AtLeast && r.Result >= t.Limit, !t.AtLeast && r.Result <= t.Limit:
		r.Verdict = met
	default:
		r.Verdict = missed
	}
}

// outcome is the result in words, such as "0.25 × s6".
func (r *row) outcome() string {
	switch {
	case r.Verdict == unmeasured:
		return ""
	case r.Against == "":
		return figure(r.Result) + " " + r.Unit
	}
	return figure(r.Result) + " × " + r.Against
}

func (t *target) String() string {
	switch {
	case t == nil:
		return ""
	case t.AtLeast:
		return fmt.Sprint("≥ ", t.Limit)
	}
	return fmt.Sprint("≤ ", t.Limit)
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
	problems := []error{r.print(out)}
	if jsonFile != "" {
		text, err := json.MarshalIndent(r, "", "  ")
		problems = append(problems, err, os.WriteFile(jsonFile, append(text, '\n'), 0o644))
	}
	if chartFile != "" {
		problems = append(problems, os.WriteFile(chartFile, r.chart(), 0o644))
	}
	return errors.Join(problems...)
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
		name, verdict := row.Name, string(row.Verdict)
		if row.Verdict != met {
			verdict = strings.ToUpper(verdict)
		}
		judged := fmt.Sprintf("%s\t%s\t%s", row.outcome(), row.Target, verdict)
		if len(row.Series) == 0 {
			fmt.Fprintf(table, "%s\t\t\t\t\t%s\n", name, judged)
		}
		for _, s := range row.Series {
			fmt.Fprintf(table, "%s\t%s\t%s %s\t%s–%s\t%d\t%s\n", name, s.Name, figure(s.Median), row.Unit, figure(s.Q1), figure(s.Q3), s.Count, judged)
			name, judged = "", "\t\t"
		}
	}
	err := table.Flush()
	fmt.Fprintf(out, "\nTargets: %d met, %d missed, %d not measured.\n", count[met], count[missed], count[unmeasured])
	return err
}
