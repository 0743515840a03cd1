package audit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"readthrough/internal/sleep"
	"readthrough/internal/source"
	"readthrough/internal/upstream"
	"readthrough/metrics"
)

const (
	// Each round compares the first keys that were read of each rule, with one load for each rule.
	roundInterval   = time.Second
	samplesPerRound = 10
	// maxFindings bounds the distinct differences that are kept, and logged, for one rule.
	maxFindings = 64
)

// Shadow compares a sample of the values that an app caches itself with what
// its shadow rules would have loaded. It is safe for concurrent use.
type Shadow struct {
	topology *upstream.Topology
	metrics  *metrics.Metrics
	log      *slog.Logger

	samples sync.Map // of this round: *source.Plan -> *sample

	mu    sync.Mutex
	rules map[string]*findings
}

type sample struct {
	taken   atomic.Int32
	targets chan source.Target
}

// findings are about one version of one rule.
type findings struct {
	fingerprint string
	counts      map[string]int
}

// Finding is one way in which an app's values differ from a rule's.
type Finding struct {
	Difference string
	Count      int // of sampled values that showed it
}

// NewShadow returns a Shadow that compares nothing until Run is called.
func NewShadow(topology *upstream.Topology, m *metrics.Metrics, log *slog.Logger) *Shadow {
	return &Shadow{topology: topology, metrics: m, log: log, rules: map[string]*findings{}}
}

// Observe notes that a client has read a shadow rule's target. It never
// blocks, and copies the target if it keeps it.
func (s *Shadow) Observe(plan *source.Plan, target source.Target) {
	entry, exists := s.samples.Load(plan)
	if !exists {
		entry, _ = s.samples.LoadOrStore(plan, &sample{targets: make(chan source.Target, samplesPerRound)})
	}
	sample := entry.(*sample)
	if sample.taken.Load() < samplesPerRound && sample.taken.Add(1) <= samplesPerRound {
		sample.targets <- source.Target{Key: strings.Clone(target.Key), Field: strings.Clone(target.Field), HasField: target.HasField}
	}
}

// Run compares until ctx ends.
func (s *Shadow) Run(ctx context.Context) {
	for sleep.For(ctx, roundInterval-settleTime) {
		round := s.takeSamples()
		// An app that missed needs a moment to store its own value.
		sleep.For(ctx, settleTime)
		for plan, targets := range round {
			s.compare(ctx, plan, targets)
		}
	}
}

func (s *Shadow) takeSamples() map[*source.Plan][]source.Target {
	round := map[*source.Plan][]source.Target{}
	s.samples.Range(func(key, entry any) bool {
		s.samples.Delete(key)
		plan, targets := key.(*source.Plan), entry.(*sample).targets
		for range len(targets) {
			if target := <-targets; !slices.Contains(round[plan], target) {
				round[plan] = append(round[plan], target)
			}
		}
		return true
	})
	return round
}

func (s *Shadow) compare(ctx context.Context, plan *source.Plan, targets []source.Target) {
	counters := s.metrics.Rule(plan.Name)
	comparisons, queries := Compare(ctx, s.topology, plan, targets)
	counters.Queries.Add(float64(queries))
	for _, c := range comparisons {
		switch {
		case errors.Is(c.Err, ErrOpaque) || ctx.Err() != nil:
		case c.Err != nil:
			// MySQL's errors can quote a key, so the text stays out.
			s.record(plan, "could not be compared; RT.EXPLAIN on a key says why")
		case c.Differs():
			s.record(plan, c.Differences...)
			counters.ShadowMismatches.Inc()
		case c.Cached:
			s.record(plan)
			counters.ShadowMatches.Inc()
		}
	}
}

// record counts differences, and logs each the first time. A changed rule starts afresh.
func (s *Shadow) record(plan *source.Plan, differences ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rule, fingerprint := s.rules[plan.Name], plan.Fingerprint()
	if rule == nil || rule.fingerprint != fingerprint {
		rule = &findings{fingerprint: fingerprint, counts: map[string]int{}}
		s.rules[plan.Name] = rule
	}
	for _, difference := range differences {
		if rule.counts[difference] == 0 {
			if len(rule.counts) == maxFindings {
				continue
			}
			s.log.Warn("a shadow rule differs from the app", "rule", plan.Name, "difference", difference)
		}
		rule.counts[difference]++
	}
}

// Findings returns what has been found about the rule as it now stands, commonest first.
func (s *Shadow) Findings(plan *source.Plan) []Finding {
	s.mu.Lock()
	defer s.mu.Unlock()
	rule := s.rules[plan.Name]
	if rule == nil || rule.fingerprint != plan.Fingerprint() {
		return nil
	}
	var all []Finding
	for _, difference := range slices.Sorted(maps.Keys(rule.counts)) {
		all = append(all, Finding{difference, rule.counts[difference]})
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(b.Count, a.Count) })
	return all
}
