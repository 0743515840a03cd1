package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Feed is the instruments of the binlog feed.
type Feed struct {
	Rows       prometheus.Counter
	SlowFences prometheus.Counter
	Gaps       prometheus.Counter

	invalidated, sweeps *prometheus.CounterVec
}

// NewFeed registers the feed's instruments, once for each Metrics. Each scrape asks status
// which of the states the feed is in, and how far it is behind.
func (m *Metrics) NewFeed(states []string, status func() (state string, lag time.Duration)) *Feed {
	for _, state := range states {
		m.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Namespace: namespace, Name: "binlog_state", Help: "1 for the state that the binlog feed is in.",
			ConstLabels: prometheus.Labels{"state": state},
		}, func() float64 {
			if current, _ := status(); current == state {
				return 1
			}
			return 0
		}))
	}
	m.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Namespace: namespace, Name: "binlog_lag_seconds", Help: "Age of the oldest commit whose keys may not be dropped yet, to about a second.",
	}, func() float64 {
		_, lag := status()
		return lag.Seconds()
	}))
	return &Feed{
		Rows:        m.counter("binlog_rows_total", "Changed rows of mapped tables whose keys were looked for."),
		SlowFences:  m.counter("binlog_slow_fences_total", "Batches of commits whose visibility no row lock proved at once."),
		Gaps:        m.counter("binlog_gaps_total", "Times that the binlog could not be read from the checkpoint."),
		invalidated: m.counters("invalidated_keys_total", "Keys and fields deleted from Redis by row changes and sweeps.", "rule"),
		sweeps:      m.counters("sweeps_total", "Times that all keys of a rule were dropped.", "rule"),
	}
}

// Invalidated counts a rule's deleted keys and fields.
func (f *Feed) Invalidated(rule string) prometheus.Counter {
	return f.invalidated.WithLabelValues(rule)
}

// Sweeps counts a rule's sweeps.
func (f *Feed) Sweeps(rule string) prometheus.Counter { return f.sweeps.WithLabelValues(rule) }
