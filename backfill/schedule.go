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
	// reads has the tick of each key's last read. A key that it forgets is only refreshed less surely.
	reads sketch

	mu    sync.Mutex
	tick  uint32
	due   map[uint32][]cohort
	bytes int
	// latest has half of the expiry that each key was last stored with.
	latest sketch
	// outdated counts the keys stored again in this tick.
	outdated int
}

// sketch maps keys' hashes to numbers in fixed memory. A key loses its slot to the next that needs it.
type sketch []struct{ tag, value uint32 }

func (s sketch) set(hash uint64, value uint32) {
	slot := &s[hash%slots]
	slot.tag, slot.value = uint32(hash>>32), value
}

func (s sketch) get(hash uint64) (value uint32, known bool) {
	slot := s[hash%slots]
	return slot.value, slot.tag == uint32(hash>>32)
}

func newRefresher() *refresher {
	return &refresher{
		seed: maphash.MakeSeed(), started: time.Now(), due: map[uint32][]cohort{},
		reads: make(sketch, slots), latest: make(sketch, slots),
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
	tick := r.tickAt(time.Now())
	r.readsMu.Lock()
	defer r.readsMu.Unlock()
	for _, hash := range l.hashes {
		r.reads.set(hash, tick)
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
		hash := r.hashOf(c, m)
		if r.storedOtherwise(hash, m) {
			r.outdated++
		}
		r.latest.set(hash, uint32(m.expiry))
		c.packed, life = m.appendTo(c.packed), min(life, fill.Life)
	}
	if c.packed != nil && r.bytes < maxScheduledBytes {
		lead := max(life/10, min(life/4, loader.plan.Timeout))
		at := max(r.tickAt(now.Add(life-lead)), r.tick+1)
		c.since = r.tickAt(now.Add(life/2 - lead))
		r.due[at] = append(r.due[at], c)
		r.bytes += c.weight()
	}
}

func (r *refresher) hashOf(c cohort, m member) uint64 {
	return maphash.Bytes(r.seed, m.key) + uint64(c.loader.plan.DB)
}

// storedOtherwise reports whether the member's key was last stored with another expiry.
func (r *refresher) storedOtherwise(hash uint64, m member) bool {
	expiry, known := r.latest.get(hash)
	return known && expiry != uint32(m.expiry)
}

// prune takes the keys that have been stored again out of a tick's cohorts, and says how many it looked at.
func (r *refresher) prune(tick uint32) (seen int) {
	var kept []cohort
	var packed []byte
	for _, c := range r.due[tick] {
		r.bytes, packed = r.bytes-c.weight(), packed[:0]
		for m := range c.members() {
			if !r.storedOtherwise(r.hashOf(c, m), m) {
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
		if read, known := r.reads.get(maphash.Bytes(r.seed, m.key)); known && read >= c.since {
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
