package metrics

import "github.com/prometheus/client_golang/prometheus"

// Job is the instruments of one job, with their labels bound.
type Job struct {
	Runs, Failures prometheus.Counter
	Seconds        prometheus.Observer
	LastFailure    prometheus.Gauge // Unix time
	Conflicts      prometheus.Counter
	Queued         prometheus.Gauge
}

// The label is "name" because Prometheus keeps "job" for the scrape target.
type jobFamilies struct {
	runs, failures, conflicts *prometheus.CounterVec
	seconds                   *prometheus.HistogramVec
	lastFailure, queued       *prometheus.GaugeVec
}

func newJobFamilies(m *Metrics) jobFamilies {
	return jobFamilies{
		runs:      m.counters("job_runs_total", "Finished runs of a job: batches, and one for each key that a write triggered it on.", "name"),
		failures:  m.counters("job_failures_total", "Runs of a job that had an error.", "name"),
		conflicts: m.counters("job_conflicts_total", "Transactions of a trigger that began again because a key it had read changed.", "name"),
		seconds: m.histograms("job_duration_seconds", "Time that a run took; for a trigger, from the write.",
			append(latencyBuckets(), 15, 60, 300), "name"),
		lastFailure: m.gauges("job_last_failure_timestamp_seconds", "When a job last failed; 0 if it has not.", "name"),
		queued:      m.gauges("job_queued_runs", "Runs of a trigger that have not finished.", "name"),
	}
}

// Job returns the instruments of the named job. Their series exist, at zero, from the first call.
func (m *Metrics) Job(name string) *Job {
	f := m.byJob
	return &Job{
		Runs:        f.runs.WithLabelValues(name),
		Failures:    f.failures.WithLabelValues(name),
		Seconds:     f.seconds.WithLabelValues(name),
		LastFailure: f.lastFailure.WithLabelValues(name),
		Conflicts:   f.conflicts.WithLabelValues(name),
		Queued:      f.queued.WithLabelValues(name),
	}
}
