package backfill

import (
	"context"
	"fmt"
	"time"

	"github.com/sony/gobreaker/v2"

	"readthrough/internal/source"
)

const (
	failuresToOpen = 5
	openTime       = time.Second
	// trialQueries may run while the breaker finds out whether MySQL is back.
	trialQueries = 3
)

// newBreaker makes the rule's breaker. Each rule has its own, so that one locked
// table does not fail the others.
func (l *Loader) newBreaker() *gobreaker.CircuitBreaker[struct{}] {
	return gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: trialQueries,
		Timeout:     openTime,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= failuresToOpen },
		OnStateChange: func(_ string, _, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				l.filler.outages.Store(l, nil)
			}
		},
	})
}

// query runs the SELECT, unless the breaker is open. Only outages and time-outs count against it.
func (l *Loader) query(ctx context.Context, targets []source.Target) (results []source.Result) {
	_, err := l.breaker.Execute(func() (struct{}, error) {
		var queries int
		results, queries = l.plan.Load(ctx, targets)
		l.metrics.Queries.Add(float64(queries))
		for _, result := range results {
			if result.Err != nil && source.Unreachable(result.Err) {
				return struct{}{}, result.Err
			}
		}
		return struct{}{}, nil
	})
	if results == nil {
		return failAll(len(targets), fmt.Errorf("rule %s: MySQL is not answering: %w", l.plan.Name, err))
	}
	return results
}

func (f *Filler) anyBreakerOpen() (open float64) {
	for key := range f.outages.Range {
		if loader, _ := key.(*Loader); loader.breaker.State() == gobreaker.StateOpen {
			open = 1
		} else {
			f.outages.Delete(key)
		}
	}
	return open
}
