package audit

import (
	"cmp"
	"context"

	"golang.org/x/time/rate"

	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

const (
	minBatch, maxBatch = 8, 500
	// giveUpAfter is the number of failed keys from which a batch that fails as a whole ends the pass.
	giveUpAfter = 1000
)

// Tool makes passes over all the keys of a rule, in memory that does not grow
// with their number. It needs no running proxy, and is safe beside any number of them.
type Tool struct {
	db       *source.DB
	catalog  *source.Catalog
	topology *upstream.Topology
	store    *store.Store
	pace     *rate.Limiter
}

// NewTool returns a Tool that handles at most keysPerSecond keys, or with 0 as many as the servers take.
func NewTool(db *source.DB, catalog *source.Catalog, topology *upstream.Topology, keysPerSecond int) *Tool {
	pace := rate.NewLimiter(rate.Inf, maxBatch)
	if keysPerSecond > 0 { // about ten batches a second, so that the load is even
		pace = rate.NewLimiter(rate.Limit(keysPerSecond), min(max(keysPerSecond/10, 1), maxBatch))
	}
	return &Tool{db: db, catalog: catalog, topology: topology, store: store.New(topology), pace: pace}
}

// paced hands the targets to visit in batches that suit the size of the rule's values, no faster than the rate.
func (t *Tool) paced(ctx context.Context, plan *source.Plan, targets []source.Target, visit func([]source.Target) error) error {
	for len(targets) > 0 {
		size := min(len(targets), t.pace.Burst(), max(plan.MaxBatch(), minBatch))
		if err := t.pace.WaitN(ctx, size); err != nil {
			return err
		}
		if err := visit(targets[:size]); err != nil {
			return err
		}
		targets = targets[size:]
	}
	return nil
}

// Failures counts the keys that a pass could not handle.
type Failures struct {
	Failed int `json:"failed"`
	first  error
}

// Err is the first failure, or nil.
func (f *Failures) Err() error { return f.first }

// add counts the errors of one batch. A bad row fails alone, but an outage
// fails every key, and then add returns the error so that the pass ends.
func (f *Failures) add(errs []error, batch int) error {
	if len(errs) == 0 {
		return nil
	}
	f.Failed, f.first = f.Failed+len(errs), cmp.Or(f.first, errs[0])
	if len(errs) == batch && f.Failed >= giveUpAfter {
		return errs[0]
	}
	return nil
}
