// Package metricstest reads a scrape back as Prometheus does, for tests.
package metricstest

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"hermes-supervisor/internal/testutil/check"
)

// Values maps a metric's name and label values, joined by spaces, to its value. A histogram's value is its
// count.
type Values map[string]float64

// Parse requires text to pass Prometheus's own parser and linter, with no series twice.
func Parse(t testing.TB, text string) Values {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	check.Must(t, err)
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Fatalf("the linter says %v, %v", problems, err)
	}
	values := Values{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			key := name
			for _, label := range metric.GetLabel() {
				key += " " + label.GetValue()
			}
			if _, twice := values[key]; twice {
				t.Fatalf("%s is there twice", key)
			}
			values[key] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
		}
	}
	return values
}

// Has reports whether each of these is there, with that value.
func (v Values) Has(want Values) bool {
	for key, value := range want {
		if got, there := v[key]; !there || got != value {
			return false
		}
	}
	return true
}
