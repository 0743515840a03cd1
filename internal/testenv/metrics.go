package testenv

import (
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

// ReadMetric sums the series of a metric that have the labels, given as name, value, name, value.
// A histogram counts its observations, and a metric with no such series is 0.
func (p *Proxy) ReadMetric(name string, labels ...string) (float64, error) {
	text, err := p.Get("/metrics")
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		return 0, err
	}
	var sum float64
	for _, series := range families[name].GetMetric() {
		if hasLabels(series, labels) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum, nil
}

// Metric is ReadMetric for a test: Metric(t, "readthrough_lookups_total", "rule", "member", "result", "hit").
func (p *Proxy) Metric(t testing.TB, name string, labels ...string) float64 {
	t.Helper()
	value, err := p.ReadMetric(name, labels...)
	require.NoError(t, err)
	return value
}

func hasLabels(series *dto.Metric, labels []string) bool {
	for want := range slices.Chunk(labels, 2) {
		if !slices.ContainsFunc(series.GetLabel(), func(label *dto.LabelPair) bool {
			return label.GetName() == want[0] && label.GetValue() == want[1]
		}) {
			return false
		}
	}
	return true
}
