package backfill

import (
	"context"
	"slices"
	"time"

	"readthrough/internal/source"
	"readthrough/internal/store"
)

// absenceBurst bounds a rule's remembered absences: this many at once, and as
// many again over each not_found_ttl.
const absenceBurst = 100_000

// load runs one SELECT for the flights, stores the rows and answers the waiters.
func (l *Loader) load(flights []*flight) {
	if flights = l.waves.stillAwaited(flights); len(flights) == 0 {
		return
	}
	started := time.Now()
	results := l.query(context.Background(), targetsOf(flights))
	filled := l.fill(context.Background(), flights, results)
	l.waves.land(flights)
	l.metrics.LoadSeconds.Observe(time.Since(started).Seconds())
	l.metrics.BatchSize.Observe(float64(len(flights)))
	loaded := make(answers, 0, len(flights))
	for i, f := range flights {
		outcome := l.outcome(results[i], filled[i])
		if len(f.waiters) == 1 {
			outcome.Buffers = results[i].Buffers
		}
		loaded.add(f.waiters, outcome)
	}
	loaded.deliver()
}

func (l *Loader) outcome(result source.Result, filled store.Filled) Outcome {
	outcome := Outcome{Waited: true, Err: result.Err}
	if result.Err != nil {
		return outcome
	}
	outcome.Absent = len(result.Items) == 0
	outcome.Cached = filled.Accepted && !outcome.Absent
	if filled.Exact || !filled.Accepted {
		outcome.Items = result.Items
	}
	if outcome.Absent {
		l.metrics.NotFound.Inc()
	} else if !filled.Accepted {
		l.metrics.Unstored.Inc()
	}
	if result.NearMiss {
		l.metrics.NearMisses.Inc()
	}
	return outcome
}

// fill stores the results of the flights that have a claim. A failure only gives its claim up.
func (l *Loader) fill(ctx context.Context, flights []*flight, results []source.Result) []store.Filled {
	filled := make([]store.Filled, len(flights))
	fills, positions := make([]store.Fill, 0, len(flights)), make([]int, 0, len(flights))
	now, retired, ttlCap := time.Now(), l.retired.Load(), l.filler.TTLCap()
	for i, f := range flights {
		if f.claim == "" {
			continue
		}
		fill := store.Fill{Target: f.target, Claim: f.claim, Vacancy: f.vacancy}
		if results[i].Err == nil && !retired {
			fill.Items, fill.Life = results[i].Items, l.life(results[i].Value, now, ttlCap)
		}
		fills, positions = append(fills, fill), append(positions, i)
	}
	ctx, cancel := context.WithTimeout(ctx, l.plan.Timeout)
	defer cancel()
	stored := l.filler.Store.Fill(ctx, l.plan, fills)
	if retired {
		return filled
	}
	if l.filler.RefreshAhead {
		l.filler.refresher.schedule(l, now, fills, stored)
	}
	for n, i := range positions {
		filled[i] = stored[n]
	}
	return filled
}

// life is how long a value, or its absence, stays in Redis.
func (l *Loader) life(value source.Value, now time.Time, ttlCap time.Duration) time.Duration {
	if len(value.Items) == 0 {
		if !l.absences.AllowN(now, 1) {
			return 0
		}
		return min(l.plan.NotFoundTTL, shortest(l.plan.NotFoundTTL, ttlCap))
	}
	life := l.plan.JitteredTTL()
	if !l.plan.OwnedByRedis {
		life = shortest(life, ttlCap)
	}
	if !value.ExpiresAt.IsZero() {
		life = shortest(life, max(value.ExpiresAt.Sub(now), time.Millisecond))
	}
	return life
}

// shortest gives the shorter of two lives, where 0 is for ever.
func shortest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func failAll(count int, err error) []source.Result {
	return slices.Repeat([]source.Result{{Err: err}}, count)
}

func targetsOf(flights []*flight) []source.Target {
	targets := make([]source.Target, len(flights))
	for i, f := range flights {
		targets[i] = f.target
	}
	return targets
}
