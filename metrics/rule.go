package metrics

import "github.com/prometheus/client_golang/prometheus"

// Rule is the instruments of one rule, with their labels bound.
type Rule struct {
	// Each read of a mapped key counts as exactly one of these three.
	Hits, Misses, Errors prometheus.Counter

	Queries    prometheus.Counter
	NotFound   prometheus.Counter
	NearMisses prometheus.Counter
	HotHits    prometheus.Counter // also counted in Hits
	Refreshes  prometheus.Counter
	Unstored   prometheus.Counter

	ShadowMatches, ShadowMismatches prometheus.Counter

	LoadSeconds prometheus.Observer
	BatchSize   prometheus.Observer
}

type ruleFamilies struct {
	lookups, queries, notFound, nearMisses, hotHits, refreshes, unstored, shadow *prometheus.CounterVec
	loadSeconds, batchSize                                                       *prometheus.HistogramVec
}

func newRuleFamilies(m *Metrics) ruleFamilies {
	return ruleFamilies{
		lookups:     m.counters("lookups_total", "Reads of mapped keys. A hit is answered without waiting for MySQL.", "rule", "result"),
		queries:     m.counters("mysql_queries_total", "SELECTs sent to MySQL.", "rule"),
		notFound:    m.counters("not_found_total", "Loads that found no row.", "rule"),
		nearMisses:  m.counters("near_misses_total", "Keys that look like the rule's, but are not spelled as any row's key is.", "rule"),
		hotHits:     m.counters("hot_cache_hits_total", "Hits answered from the proxy's own memory.", "rule"),
		refreshes:   m.counters("refreshes_total", "Keys reloaded shortly before they would expire.", "rule"),
		unstored:    m.counters("unstored_total", "Loaded values that were answered but not stored in Redis.", "rule"),
		shadow:      m.counters("shadow_comparisons_total", "Values of a shadow rule compared with what it would have loaded.", "rule", "result"),
		loadSeconds: m.histograms("load_duration_seconds", "Time to load one batch of keys.", latencyBuckets(), "rule"),
		batchSize:   m.histograms("load_batch_size", "Keys in one load.", prometheus.ExponentialBuckets(1, 2, 11), "rule"),
	}
}

// Rule returns the instruments of the named rule: the same ones for the same
// name, so counts survive a reload. Their series exist, at zero, from the first call.
func (m *Metrics) Rule(name string) *Rule {
	m.mu.Lock()
	defer m.mu.Unlock()
	if rule, ok := m.rules[name]; ok {
		return rule
	}
	f := m.byRule
	rule := &Rule{
		Hits:             f.lookups.WithLabelValues(name, "hit"),
		Misses:           f.lookups.WithLabelValues(name, "miss"),
		Errors:           f.lookups.WithLabelValues(name, "error"),
		Queries:          f.queries.WithLabelValues(name),
		NotFound:         f.notFound.WithLabelValues(name),
		NearMisses:       f.nearMisses.WithLabelValues(name),
		HotHits:          f.hotHits.WithLabelValues(name),
		Refreshes:        f.refreshes.WithLabelValues(name),
		Unstored:         f.unstored.WithLabelValues(name),
		ShadowMatches:    f.shadow.WithLabelValues(name, "match"),
		ShadowMismatches: f.shadow.WithLabelValues(name, "mismatch"),
		LoadSeconds:      f.loadSeconds.WithLabelValues(name),
		BatchSize:        f.batchSize.WithLabelValues(name),
	}
	m.rules[name] = rule
	return rule
}
