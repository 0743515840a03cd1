package backfill

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"readthrough/internal/source"
	"readthrough/internal/store"
)

const (
	refreshInterval = 50 * time.Millisecond
	// maxScheduled bounds the keys that wait for their refresh; others just expire.
	maxScheduled = 250_000
	readSlots    = 1 << 18
	// keysWhenFull is the part of maxScheduled that only keys known to be read may use.
	keysWhenFull = maxScheduled / 2
)

// refresher reloads a key that this proxy stored, shortly before it expires, if
// it was read in the second half of its life.
type refresher struct {
	seed    maphash.Seed
	started time.Time
	tick    atomic.Uint32
	// reads holds, for each slot, part of a key's hash and the tick of its last
	// read. A key that loses its slot to another is only refreshed less surely.
	reads []atomic.Uint64

	mu        sync.Mutex
	due       map[uint32][]scheduled
	scheduled int
}

type scheduled struct {
	loader *Loader
	flight flight
	// since is the tick after which a read counts.
	since uint32
}

func newRefresher() *refresher {
	return &refresher{
		seed: maphash.MakeSeed(), started: time.Now(),
		reads: make([]atomic.Uint64, readSlots), due: map[uint32][]scheduled{},
	}
}

// NoteRead records that a mapped key was read. It is cheap enough for every hit.
func (f *Filler) NoteRead(key []byte) {
	slot, tag := f.refresher.slot(maphash.Bytes(f.refresher.seed, key))
	if read := tag | uint64(f.refresher.tick.Load()); slot.Load() != read {
		slot.Store(read)
	}
}

func (r *refresher) slot(hash uint64) (slot *atomic.Uint64, tag uint64) {
	return &r.reads[hash%readSlots], hash >> 32 << 32
}

func (r *refresher) readSince(key string, since uint32) bool {
	slot, tag := r.slot(maphash.String(r.seed, key))
	read := slot.Load()
	return read>>32<<32 == tag && read-tag >= uint64(since)
}

func (r *refresher) tickAt(t time.Time) uint32 {
	return uint32(t.Sub(r.started) / refreshInterval)
}

func (r *refresher) schedule(loader *Loader, now time.Time, fills []store.Fill, stored []store.Filled) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, fill := range fills {
		// A life that expires_at or a late feed has cut short gains nothing from a refresh.
		if stored[i].Refresh == "" || fill.Life < loader.plan.TTL*9/10 {
			continue
		}
		if r.scheduled >= maxScheduled || r.scheduled >= keysWhenFull && !r.readSince(fill.Key, 0) {
			continue
		}
		lead := max(fill.Life/10, min(fill.Life/4, loader.plan.Timeout))
		at := max(r.tickAt(now.Add(fill.Life-lead)), r.tick.Load()+1)
		r.due[at] = append(r.due[at], scheduled{
			loader: loader,
			flight: flight{target: fill.Target, claim: stored[i].Refresh},
			since:  r.tickAt(now.Add(fill.Life/2 - lead)),
		})
		r.scheduled++
	}
}

func (r *refresher) startDue(ctx context.Context, now time.Time) {
	wanted := map[*Loader][]*flight{}
	r.mu.Lock()
	for last := r.tickAt(now); r.tick.Load() != last; {
		tick := r.tick.Add(1)
		for _, entry := range r.due[tick] {
			if r.readSince(entry.flight.target.Key, entry.since) {
				wanted[entry.loader] = append(wanted[entry.loader], &entry.flight)
			}
		}
		r.scheduled -= len(r.due[tick])
		delete(r.due, tick)
	}
	r.mu.Unlock()
	for loader, flights := range wanted {
		go loader.current().refresh(ctx, flights)
	}
}

func (l *Loader) current() *Loader {
	for next := l.successor.Load(); next != nil; next = l.successor.Load() {
		l = next
	}
	return l
}

// refresh reloads keys that Redis still holds. A failure leaves the key to expire.
func (l *Loader) refresh(ctx context.Context, flights []*flight) {
	if l.retired.Load() {
		return
	}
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
	fields, err := l.filler.Store.CachedFields(ctx, store.Entry{Plan: l.plan, Target: source.Target{Key: key}})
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
