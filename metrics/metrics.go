// Package metrics holds the proxy's Prometheus instruments and shows them over HTTP.
//
// Nothing here is global: each Metrics has a registry of its own. Every
// instrument is safe for concurrent use. Methods that take a label look it up
// under a lock, so hot paths call them once and keep the result. Labels must
// come from bounded sets, never from a key or an error's text.
package metrics

import (
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const namespace = "readthrough"

// Metrics is the set of instruments of one proxy.
type Metrics struct {
	Registry *prometheus.Registry

	CommandSeconds prometheus.Observer // fed with a sample of the commands

	Clients        prometheus.Gauge
	Lanes          prometheus.Gauge
	OwnConnections prometheus.Gauge
	ClientMemory   prometheus.Gauge // bytes
	LoadsWaiting   prometheus.Gauge
	BreakerOpen    prometheus.Gauge
	MySQLUp        prometheus.Gauge
	HotBytes       prometheus.Gauge
	HotEntries     prometheus.Gauge

	HotInvalidations prometheus.Counter
	HotResets        prometheus.Counter
	Panics           prometheus.Counter

	version  string
	started  time.Time
	commands *prometheus.CounterVec
	refused  *prometheus.CounterVec
	reloads  *prometheus.CounterVec
	redisUp  *prometheus.GaugeVec
	byRule   ruleFamilies
	byJob    jobFamilies

	mu    sync.Mutex
	rules map[string]*Rule
}

// The results of a reload.
const (
	ReloadOK     = "ok"
	ReloadFailed = "error"
)

// New returns instruments at zero, registered beside the Go and process collectors.
func New(version string) *Metrics {
	m := &Metrics{
		Registry: prometheus.NewRegistry(),
		version:  version,
		started:  time.Now(),
		rules:    map[string]*Rule{},
	}
	m.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.gauges("build_info", "Always 1; the labels name the build.", "version", "goversion").
		WithLabelValues(version, runtime.Version()).Set(1)

	m.commands = m.counters("commands_total", "Commands received from clients.", "command")
	m.CommandSeconds = m.histograms("command_duration_seconds",
		"Time from reading a command to having its reply, for a sample of the commands.", latencyBuckets()).WithLabelValues()

	m.Clients = m.gauge("clients", "Connected clients.")
	m.Lanes = m.gauge("lanes", "Connections to Redis that clients share.")
	m.OwnConnections = m.gauge("own_connections", "Connections to Redis that serve one client each.")
	m.ClientMemory = m.gauge("client_memory_bytes", "Bytes buffered for all clients.")
	m.LoadsWaiting = m.gauge("loads_waiting", "Keys waiting to be loaded from MySQL.")
	m.BreakerOpen = m.gauge("mysql_breaker_open", "1 while loads fail at once because MySQL is not answering.")
	m.MySQLUp = m.gauge("mysql_up", "1 while MySQL answers.")
	m.redisUp = m.gauges("redis_up", "1 while the Redis node answers.", "node")

	m.HotBytes = m.gauge("hot_cache_bytes", "Bytes held by the hot cache.")
	m.HotEntries = m.gauge("hot_cache_entries", "Entries held by the hot cache.")
	m.HotInvalidations = m.counter("hot_cache_invalidations_total", "Keys dropped from the hot cache because they changed.")
	m.HotResets = m.counter("hot_cache_resets_total", "Times that the hot cache was emptied.")

	m.Panics = m.counter("panics_total", "Panics that were recovered from.")
	m.refused = m.counters("refused_total", "Clients, commands and loads refused at a limit.", "reason")
	m.reloads = m.counters("reloads_total", "Reloads of the mapping file.", "result")
	// A series that appears at 1 is invisible to increase(), and so to alerts.
	m.Reloads(ReloadOK)
	m.Reloads(ReloadFailed)

	m.byRule = newRuleFamilies(m)
	m.byJob = newJobFamilies(m)
	return m
}

// Command counts one command. The name comes from Redis's own table, or is "unknown".
func (m *Metrics) Command(name string) prometheus.Counter { return m.commands.WithLabelValues(name) }

// Refused counts refusals at the limit that reason names.
func (m *Metrics) Refused(reason string) prometheus.Counter { return m.refused.WithLabelValues(reason) }

// Reloads counts reloads that ended as ReloadOK or ReloadFailed.
func (m *Metrics) Reloads(result string) prometheus.Counter { return m.reloads.WithLabelValues(result) }

// RedisUp is the health of the Redis node at an address.
func (m *Metrics) RedisUp(node string) prometheus.Gauge { return m.redisUp.WithLabelValues(node) }

// ForgetRedis removes a node that has left the topology, so that it does not read as down for good.
func (m *Metrics) ForgetRedis(node string) { m.redisUp.DeleteLabelValues(node) }

// latencyBuckets span a reply from the hot cache to a load that times out.
func latencyBuckets() []float64 {
	return []float64{.000025, .00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5}
}

func (m *Metrics) counter(name, help string) prometheus.Counter {
	return m.counters(name, help).WithLabelValues()
}

func (m *Metrics) gauge(name, help string) prometheus.Gauge {
	return m.gauges(name, help).WithLabelValues()
}

func (m *Metrics) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(m.Registry).NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

func (m *Metrics) gauges(name, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.With(m.Registry).NewGaugeVec(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

func (m *Metrics) histograms(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	opts := prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets}
	return promauto.With(m.Registry).NewHistogramVec(opts, labels)
}
