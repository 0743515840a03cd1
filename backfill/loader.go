package backfill

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/metrics"
)

const (
	// leaseBatch keeps a script to a millisecond or two, and leaves other batches for MySQL to run meanwhile.
	leaseBatch   = 250
	leasesAtOnce = 16
	// leaseSlack is how much longer than the rule's time-out a lease lasts.
	leaseSlack = time.Second
)

// Loader loads the entries of one rule.
type Loader struct {
	filler   *Filler
	plan     *source.Plan
	metrics  *metrics.Rule
	breaker  *gobreaker.CircuitBreaker[struct{}]
	absences *rate.Limiter
	// successor is the loader that took over at a reload.
	successor atomic.Pointer[Loader]
	retired   atomic.Bool

	leases  batcher[*Request]
	queries batcher[*flight]
	// refreshes are capped apart, so that they hold up no reader.
	refreshes *semaphore.Weighted
	waves     waves
}

// Loader makes the loader for a plan. It holds no goroutine while it is idle.
func (f *Filler) Loader(plan *source.Plan) *Loader {
	l := &Loader{
		filler: f, plan: plan, metrics: f.Metrics.Rule(plan.Name),
		absences:  rate.NewLimiter(rate.Every(plan.NotFoundTTL/absenceBurst), absenceBurst),
		refreshes: semaphore.NewWeighted(int64(max(f.QueriesPerRule/2, 1))),
		waves:     waves{byLease: map[store.Claim]*wave{}},
	}
	l.breaker = l.newBreaker()
	l.leases = batcher[*Request]{run: l.lease, size: func() int { return leaseBatch }, prompt: 1, limit: leasesAtOnce + f.QueriesPerRule}
	l.queries = batcher[*flight]{run: l.load, size: plan.MaxBatch, prompt: 1, limit: f.QueriesPerRule}
	return l
}

// Retire ends the loader's term. With a successor, whose values have the same
// shape, that one refreshes its keys; without, it stores nothing more.
func (l *Loader) Retire(successor *Loader) {
	l.successor.Store(successor)
	l.retired.Store(successor == nil)
}

// Submit starts the requests, which must be for this loader's plan. It keeps the slice.
func (l *Loader) Submit(requests []*Request, waiter Waiter) {
	group := &group{filler: l.filler, waiter: waiter, submitted: time.Now()}
	group.left.Store(int64(len(requests)))
	for _, request := range requests {
		request.group = group
	}
	waiting := l.filler.waiting.Add(int64(len(requests)))
	group.timer = time.AfterFunc(time.Hour, func() {
		failRequests(requests, fmt.Errorf("rule %s: no answer within %s", l.plan.Name, l.plan.Timeout))
	})
	group.timer.Reset(l.plan.Timeout) // only now, as the function reads group.timer

	admitted := len(requests) - int(min(max(waiting-MaxWaiting, 0), int64(len(requests))))
	l.filler.refused.Add(float64(len(requests) - admitted))
	failRequests(requests[admitted:], errTooManyWaiting)
	l.leases.add(requests[:admitted]...)
}

// lease asks Redis about each requested entry, and starts or joins its load.
func (l *Loader) lease(requests []*Request) {
	wave, entries := newWave(requests)
	ctx, cancel := context.WithTimeout(context.Background(), l.plan.Timeout)
	defer cancel()
	started := make([]*flight, 0, len(entries))
	var elsewhere []*Request
	var settled answers
	for i, found := range l.filler.Store.Lease(ctx, entries, wave.lease, l.plan.Timeout+leaseSlack) {
		f := &wave.flights[i]
		switch {
		case found.Err != nil:
			settled.add(f.waiters, Outcome{Err: found.Err})
		case found.State == store.Present || found.State == store.Absent:
			for n, request := range f.waiters {
				settled.add(f.waiters[n:n+1], Outcome{Cached: true, Absent: found.State == store.Absent, Waited: request.waited})
			}
		case found.State == store.Granted:
			wave.grant(f, found.Vacancy)
			started = append(started, f)
		case found.State == store.Held && l.waves.join(f, found.Holder):
		case found.State == store.Held && f.longestWait() < l.plan.Timeout/2:
			elsewhere = append(elsewhere, f.waiters...)
		default: // Redis takes no writes, or the lease's holder may have died
			started = append(started, f)
		}
	}
	l.waves.open(wave)
	settled.deliver()
	l.askAgain(elsewhere)
	// On this goroutine the query needs no wake-up, and the next lease gathers more meanwhile.
	l.queries.addAndHelp(started)
}

// askAgain polls for what another proxy is loading, less often as it takes longer.
func (l *Loader) askAgain(requests []*Request) {
	if len(requests) == 0 {
		return
	}
	for _, request := range requests {
		request.waited = true
	}
	waited := time.Since(requests[len(requests)-1].group.submitted)
	time.AfterFunc(time.Millisecond+waited/4, func() { l.leases.add(requests...) })
}
