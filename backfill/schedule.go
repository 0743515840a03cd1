package backfill

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/maphash"
	"sync"
	"time"

	"readthrough/internal/source"
	"readthrough/internal/store"
)

const (
	refreshInterval = 50 * time.Millisecond
	// maxScheduledBytes bounds the keys that wait for their refresh; others just expire.
	maxScheduledBytes = 64 << 20
	slots             = 1 << 19
	// Looking at prunedForEach members for each that is outdated keeps those to about a quarter.
	prunedForEach = 4
)

// refresher reloads a key that this proxy stored, shortly before it expires, if
// it was read in about the second half of its life.
type refresher struct {
	seed    maphash.Seed
	started time.Time

	readsMu sync.Mutex
	// reads holds, for each slot, half of a key's hash and the tick of its last
	// read. A key that loses its slot to another is only refreshed less surely.
	reads []uint64

	mu    sync.Mutex
	tick  uint32
	due   map[uint32][]cohort
	bytes int
	// latest holds, for each slot, half of a key's hash and half of the expiry that it was last stored with.
	latest []uint64
	// outdated counts the keys stored again in this tick.
	outdated int
}

func newRefresher() *refresher {
	return &refresher{
		seed: maphash.MakeSeed(), started: time.Now(), due: map[uint32][]cohort{},
		reads: make([]uint64, slots), latest: make([]uint64, slots),
	}
}

// ReadLog collects the mapped keys that one goroutine sees read.
type ReadLog struct {
	refresher *refresher
	hashes    []uint64
}

// ReadLog makes a log, whose owner must Flush it several times a second.
func (f *Filler) ReadLog() *ReadLog { return &ReadLog{refresher: f.refresher} }

// Note records a read. It is cheap enough for every hit.
func (l *ReadLog) Note(key []byte) {
	const flushAt = 512
	if l.hashes = append(l.hashes, maphash.Bytes(l.refresher.seed, key)); len(l.hashes) == flushAt {
		l.Flush()
	}
}

// Flush passes the reads on. In one loop, their trips to memory overlap.
func (l *ReadLog) Flush() {
	r := l.refresher
	tick := uint64(r.tickAt(time.Now()))
	r.readsMu.Lock()
	defer r.readsMu.Unlock()
	for _, hash := range l.hashes {
		r.reads[hash%slots] = hash>>32<<32 | tick
	}
	l.hashes = l.hashes[:0]
}

func (r *refresher) tickAt(t time.Time) uint32 { return uint32(t.Sub(r.started) / refreshInterval) }

func (r *refresher) schedule(loader *Loader, now time.Time, fills []store.Fill, stored []store.Filled) {
	c, life := cohort{loader: loader}, loader.plan.TTL
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, fill := range fills {
		// A life that expires_at or a late feed has cut short gains nothing from a refresh.
		if stored[i].Expiry == 0 || fill.Life < loader.plan.TTL*9/10 {
			continue
		}
		if c.packed == nil {
			c.packed = make([]byte, 0, (len(fills)-i)*(len(fill.Key)+binary.MaxVarintLen64))
		}
		m := member{key: []byte(fill.Key), byField: fill.HasField, expiry: stored[i].Expiry}
		slot, stamp := r.stamp(c, m)
		if outdates(stamp, *slot) {
			r.outdated++
		}
		*slot, c.packed, life = stamp, m.appendTo(c.packed), min(life, fill.Life)
	}
	if c.packed != nil && r.bytes < maxScheduledBytes {
		lead := max(life/10, min(life/4, loader.plan.Timeout))
		at := max(r.tickAt(now.Add(life-lead)), r.tick+1)
		c.since = r.tickAt(now.Add(life/2 - lead))
		r.due[at] = append(r.due[at], c)
		r.bytes += c.weight()
	}
}

// stamp gives the member's slot in latest, and what that holds until the key is stored again.
func (r *refresher) stamp(c cohort, m member) (slot *uint64, stamp uint64) {
	hash := maphash.Bytes(r.seed, m.key) + uint64(c.loader.plan.DB)
	return &r.latest[hash%slots], hash>>32<<32 | uint64(uint32(m.expiry))
}

func outdates(later, earlier uint64) bool { return later != earlier && later>>32 == earlier>>32 }

// prune takes the keys that have been stored again out of a tick's cohorts, and says how many it looked at.
func (r *refresher) prune(tick uint32) (seen int) {
	var kept []cohort
	var packed []byte
	for _, c := range r.due[tick] {
		r.bytes, packed = r.bytes-c.weight(), packed[:0]
		for m := range c.members() {
			if slot, stamp := r.stamp(c, m); !outdates(*slot, stamp) {
				packed = m.appendTo(packed)
			}
			seen++
		}
		if len(packed) < len(c.packed) {
			c.packed = bytes.Clone(packed)
		}
		if len(packed) > 0 {
			kept, r.bytes = append(kept, c), r.bytes+c.weight()
		}
	}
	if r.due[tick] = kept; kept == nil {
		delete(r.due, tick)
	}
	return seen
}

// pruneSome keeps a key that changes often from filling the schedule.
func (r *refresher) pruneSome() {
	r.mu.Lock()
	defer r.mu.Unlock()
	left := r.outdated * prunedForEach
	r.outdated = 0
	for tick := range r.due { // from a random place
		if left <= 0 {
			break
		}
		left -= r.prune(tick)
	}
}

func (r *refresher) takeDue(now time.Time) (due []cohort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for last := r.tickAt(now); r.tick != last; {
		r.tick++
		r.prune(r.tick)
		due = append(due, r.due[r.tick]...)
		delete(r.due, r.tick)
	}
	for _, c := range due {
		r.bytes -= c.weight()
	}
	return due
}

// appendRead appends the cohort's keys that are being read.
func (r *refresher) appendRead(flights []*flight, c cohort) []*flight {
	r.readsMu.Lock()
	defer r.readsMu.Unlock()
	for m := range c.members() {
		hash := maphash.Bytes(r.seed, m.key)
		if read := r.reads[hash%slots]; read>>32 == hash>>32 && uint32(read) >= c.since {
			flights = append(flights, &flight{target: source.Target{Key: string(m.key), HasField: m.byField}, claim: store.RefreshClaim(m.expiry)})
		}
	}
	return flights
}

func (r *refresher) startDue(ctx context.Context, now time.Time) {
	r.pruneSome()
	wanted := map[*Loader][]*flight{}
	for _, c := range r.takeDue(now) {
		if flights := r.appendRead(wanted[c.loader], c); len(flights) > 0 {
			wanted[c.loader] = flights
		}
	}
	for loader, flights := range wanted {
		go loader.current().refresh(ctx, flights)
	}
}
