package metrics

import (
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
)

// Snapshot is the figures that the status page and RT.STATS show. Counts are since the start.
type Snapshot struct {
	Version       string  `json:"version"`
	UptimeSeconds float64 `json:"uptime_seconds"`

	Commands       int64 `json:"commands"`
	Clients        int64 `json:"clients"`
	Lanes          int64 `json:"lanes"`
	OwnConnections int64 `json:"own_connections"`
	ClientMemory   int64 `json:"client_memory_bytes"`
	LoadsWaiting   int64 `json:"loads_waiting"`
	HotBytes       int64 `json:"hot_cache_bytes"`
	HotEntries     int64 `json:"hot_cache_entries"`
	Refused        int64 `json:"refused"`
	Panics         int64 `json:"panics"`
	Reloads        int64 `json:"reloads"`
	FailedReloads  int64 `json:"failed_reloads"`

	Redis       []NodeFigures `json:"redis"`
	MySQLUp     bool          `json:"mysql_up"`
	BreakerOpen bool          `json:"breaker_open"`
	Feed        FeedFigures   `json:"feed"`

	Total RuleFigures   `json:"total"` // over all rules
	Rules []RuleFigures `json:"rules"` // by name
}

// NodeFigures is the health of one Redis node.
type NodeFigures struct {
	Node string `json:"node"`
	Up   bool   `json:"up"`
}

// FeedFigures is the health of the binlog feed.
type FeedFigures struct {
	State      string  `json:"state"` // "off" when there is none
	LagSeconds float64 `json:"lag_seconds"`
}

// RuleFigures is the counts of one rule.
type RuleFigures struct {
	Name             string  `json:"name,omitempty"`
	HitRate          float64 `json:"hit_rate"` // from 0 to 1; 0 before the first lookup
	Hits             int64   `json:"hits"`
	Misses           int64   `json:"misses"`
	Errors           int64   `json:"errors"`
	Queries          int64   `json:"queries"`
	NotFound         int64   `json:"not_found"`
	NearMisses       int64   `json:"near_misses"`
	HotHits          int64   `json:"hot_hits"`
	Refreshes        int64   `json:"refreshes"`
	Unstored         int64   `json:"unstored"`
	ShadowMatches    int64   `json:"shadow_matches"`
	ShadowMismatches int64   `json:"shadow_mismatches"`
}

// Snapshot reads every instrument. It costs as much as a scrape.
func (m *Metrics) Snapshot() Snapshot {
	all := m.gather()
	s := Snapshot{
		Version:        m.version,
		UptimeSeconds:  time.Since(m.started).Seconds(),
		Commands:       all["commands_total"].count(),
		Clients:        all["clients"].count(),
		Lanes:          all["lanes"].count(),
		OwnConnections: all["own_connections"].count(),
		ClientMemory:   all["client_memory_bytes"].count(),
		LoadsWaiting:   all["loads_waiting"].count(),
		HotBytes:       all["hot_cache_bytes"].count(),
		HotEntries:     all["hot_cache_entries"].count(),
		Refused:        all["refused_total"].count(),
		Panics:         all["panics_total"].count(),
		Reloads:        all["reloads_total"].withResult(ReloadOK).count(),
		FailedReloads:  all["reloads_total"].withResult(ReloadFailed).count(),
		Redis:          []NodeFigures{},
		MySQLUp:        all["mysql_up"].count() > 0,
		BreakerOpen:    all["mysql_breaker_open"].count() > 0,
		Feed:           FeedFigures{State: "off", LagSeconds: all["binlog_lag_seconds"].sum()},
		Total:          all.ruleFigures(""),
		Rules:          []RuleFigures{},
	}
	for _, node := range all["redis_up"] {
		s.Redis = append(s.Redis, NodeFigures{Node: label(node, "node"), Up: value(node) > 0})
	}
	for _, state := range all["binlog_state"] {
		if value(state) > 0 {
			s.Feed.State = label(state, "state")
		}
	}
	byRule := all.split("rule")
	for _, rule := range all["mysql_queries_total"] {
		name := label(rule, "rule")
		s.Rules = append(s.Rules, byRule[name].ruleFigures(name))
	}
	return s
}

func (f families) ruleFigures(name string) RuleFigures {
	lookups, shadow := f["lookups_total"], f["shadow_comparisons_total"]
	r := RuleFigures{
		Name:             name,
		Hits:             lookups.withResult("hit").count(),
		Misses:           lookups.withResult("miss").count(),
		Errors:           lookups.withResult("error").count(),
		Queries:          f["mysql_queries_total"].count(),
		NotFound:         f["not_found_total"].count(),
		NearMisses:       f["near_misses_total"].count(),
		HotHits:          f["hot_cache_hits_total"].count(),
		Refreshes:        f["refreshes_total"].count(),
		Unstored:         f["unstored_total"].count(),
		ShadowMatches:    shadow.withResult("match").count(),
		ShadowMismatches: shadow.withResult("mismatch").count(),
	}
	if r.Hits > 0 {
		r.HitRate = float64(r.Hits) / lookups.sum()
	}
	return r
}

// families holds our own metrics by name, without the prefix.
type families map[string]series

// series is the members of one metric, ordered by their labels.
type series []*dto.Metric

func (m *Metrics) gather() families {
	// An error comes with everything that could be collected, and /metrics reports it.
	gathered, _ := m.Registry.Gather()
	all := families{}
	for _, family := range gathered {
		if name, ours := strings.CutPrefix(family.GetName(), namespace+"_"); ours {
			all[name] = family.GetMetric()
		}
	}
	return all
}

// split groups all series by their value of a label.
func (f families) split(by string) map[string]families {
	groups := map[string]families{}
	for name, members := range f {
		for _, member := range members {
			group := label(member, by)
			if groups[group] == nil {
				groups[group] = families{}
			}
			groups[group][name] = append(groups[group][name], member)
		}
	}
	return groups
}

func (s series) withResult(result string) series {
	return slices.DeleteFunc(slices.Clone(s), func(member *dto.Metric) bool { return label(member, "result") != result })
}

func (s series) sum() (total float64) {
	for _, member := range s {
		total += value(member)
	}
	return total
}

func (s series) count() int64 { return int64(s.sum()) }

// value reads a counter or a gauge; the one that the member is not reads as zero.
func value(member *dto.Metric) float64 {
	return member.GetCounter().GetValue() + member.GetGauge().GetValue()
}

func label(member *dto.Metric, name string) string {
	for _, pair := range member.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
