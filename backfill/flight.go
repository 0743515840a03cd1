package backfill

import (
	"slices"
	"sync"
	"time"

	"readthrough/internal/source"
	"readthrough/internal/store"
)

// flight is one entry's load, and those who wait for it.
type flight struct {
	target source.Target
	// claim is empty for a load that may not be stored.
	claim   store.Claim
	vacancy store.Vacancy
	waiters []*Request
	// wave is set while others may join.
	wave *wave
}

func (f *flight) longestWait() time.Duration {
	first := slices.MinFunc(f.waiters, func(a, b *Request) int { return a.group.submitted.Compare(b.group.submitted) })
	return time.Since(first.group.submitted)
}

// wave is the flights that ask for one lease together.
type wave struct {
	lease    store.Claim
	flights  []flight
	byTarget map[source.Target]int
	joinable int
}

// newWave makes one flight for each distinct entry that is still wanted.
func newWave(requests []*Request) (*wave, []store.Entry) {
	w := &wave{lease: store.NewLease(), flights: make([]flight, 0, len(requests)), byTarget: make(map[source.Target]int, len(requests))}
	entries := make([]store.Entry, 0, len(requests))
	for i, request := range requests {
		if request.answered.Load() {
			continue
		}
		if at, seen := w.byTarget[request.Target]; seen {
			w.flights[at].waiters = append(w.flights[at].waiters, request)
			continue
		}
		w.byTarget[request.Target] = len(w.flights)
		w.flights, entries = append(w.flights, flight{target: request.Target, waiters: requests[i : i+1 : i+1]}), append(entries, request.Entry)
	}
	return w, entries
}

func (w *wave) grant(f *flight, vacancy store.Vacancy) {
	f.claim, f.vacancy, f.wave = w.lease, vacancy, w
	w.joinable++
}

// waves are a loader's loads that hold a lease. The mutex covers their waiters too.
type waves struct {
	mu      sync.Mutex
	byLease map[store.Claim]*wave
}

func (ws *waves) open(w *wave) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.joinable > 0 {
		ws.byLease[w.lease] = w
	}
}

// join hands f's waiters to this proxy's load under that lease, if it has one.
func (ws *waves) join(f *flight, holder store.Claim) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byLease[holder]
	if w == nil {
		return false
	}
	at, found := w.byTarget[f.target]
	if !found || w.flights[at].wave == nil {
		return false
	}
	w.flights[at].waiters = append(w.flights[at].waiters, f.waiters...)
	return true
}

// land closes flights to further waiters.
func (ws *waves) land(flights []*flight) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, f := range flights {
		ws.close(f)
	}
}

// stillAwaited drops the flights whose waiters have all timed out, or a MySQL that is
// slower than the misses would never reach those that are wanted. Their leases run out.
func (ws *waves) stillAwaited(flights []*flight) []*flight {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.DeleteFunc(flights, func(f *flight) bool {
		abandoned := !slices.ContainsFunc(f.waiters, func(r *Request) bool { return !r.answered.Load() })
		if abandoned {
			ws.close(f)
		}
		return abandoned
	})
}

func (ws *waves) close(f *flight) {
	if w := f.wave; w != nil {
		if f.wave, w.joinable = nil, w.joinable-1; w.joinable == 0 {
			delete(ws.byLease, w.lease)
		}
	}
}
