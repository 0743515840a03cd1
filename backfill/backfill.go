// Package backfill turns many misses into few loads.
//
// A miss goes through two queues of its rule. The first takes leases in Redis,
// which also tells who is loading the key already; the second runs one SELECT
// for a batch and stores the rows. Whatever waits at the same moment goes
// together, and a lone miss waits for nothing.
//
// A request joins a load only if Redis showed it that load's lease, so one that
// arrives after a revocation never gets the revoked value. Every request is
// answered exactly once, within its rule's time-out. Outcomes are shared: read only.
package backfill

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"readthrough/internal/store"
	"readthrough/metrics"
)

// MaxWaiting is the most requests that may wait for loads at once.
const MaxWaiting = 100_000

var errTooManyWaiting = errors.New("too many keys are waiting to be loaded")

// Options configure a Filler.
type Options struct {
	Store   *store.Store
	Metrics *metrics.Metrics
	// QueriesPerRule caps one rule's SELECTs in flight, so that a slow rule leaves connections for the others.
	QueriesPerRule int
	// RefreshAhead remembers stored keys for Run to refresh.
	RefreshAhead bool
	// TTLCap gives the longest TTL to store with at present, or 0 for no cap. It may be nil.
	TTLCap func() time.Duration
}

// Filler holds what the Loaders of all rules share.
type Filler struct {
	Options
	refresher *refresher
	refused   prometheus.Counter

	waiting atomic.Int64
	// outages holds the loaders whose breaker has opened.
	outages sync.Map
}

// New makes a Filler.
func New(options Options) *Filler {
	if options.TTLCap == nil {
		options.TTLCap = func() time.Duration { return 0 }
	}
	return &Filler{Options: options, refresher: newRefresher(), refused: options.Metrics.Refused("loads_waiting")}
}

// Run refreshes keys ahead of their expiry, and keeps the gauges current, until ctx ends.
func (f *Filler) Run(ctx context.Context) {
	ticker := time.NewTicker(refreshInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			f.refresher.startDue(ctx, now)
			f.Metrics.LoadsWaiting.Set(float64(f.waiting.Load()))
			f.Metrics.BreakerOpen.Set(f.anyBreakerOpen())
		}
	}
}
