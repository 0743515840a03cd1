package backfill

import (
	"context"
	"slices"

	"readthrough/internal/source"
	"readthrough/internal/store"
)

func (l *Loader) current() *Loader {
	for next := l.successor.Load(); next != nil; next = l.successor.Load() {
		l = next
	}
	return l
}

// refresh reloads keys that Redis still holds. A failure leaves the key to expire.
func (l *Loader) refresh(ctx context.Context, flights []*flight) {
	waiting, cancel := context.WithTimeout(ctx, l.plan.Timeout)
	defer cancel()
	if l.retired.Load() || l.refreshes.Acquire(waiting, 1) != nil {
		return
	}
	defer l.refreshes.Release(1)
	var keys []*flight
	for _, f := range flights {
		if f.target.HasField {
			l.replace(ctx, []*flight{f}, []source.Result{l.queryCachedFields(ctx, f.target.Key)})
		} else {
			keys = append(keys, f)
		}
	}
	for batch := range slices.Chunk(keys, l.plan.MaxBatch()) {
		l.replace(ctx, batch, l.query(ctx, targetsOf(batch)))
	}
}

func (l *Loader) replace(ctx context.Context, flights []*flight, results []source.Result) {
	for i, result := range results {
		if result.Err != nil || l.retired.Load() || flights[i].target.HasField && len(result.Items) == 0 {
			flights[i].claim = ""
		}
	}
	for _, filled := range l.fill(ctx, flights, results) {
		if filled.Accepted {
			l.metrics.Refreshes.Inc()
		}
	}
}

// queryCachedFields loads, as one value, the fields that Redis holds of a field rule's key.
func (l *Loader) queryCachedFields(ctx context.Context, key string) (whole source.Result) {
	fields, err := l.filler.Store.CachedFields(ctx, store.Entry{Plan: l.plan, Key: key})
	if err != nil {
		return source.Result{Err: err}
	}
	for batch := range slices.Chunk(fields, l.plan.MaxBatch()) {
		targets := make([]source.Target, len(batch))
		for i, field := range batch {
			targets[i] = source.Target{Key: key, Field: field, HasField: true}
		}
		for _, result := range l.query(ctx, targets) {
			if result.Err != nil {
				return result
			}
			whole.Items = append(whole.Items, result.Items...)
			if at := result.ExpiresAt; !at.IsZero() && (whole.ExpiresAt.IsZero() || at.Before(whole.ExpiresAt)) {
				whole.ExpiresAt = at
			}
		}
	}
	return whole
}
