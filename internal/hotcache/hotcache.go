// Package hotcache keeps often-read replies in the proxy, and is exactly as
// consistent as Redis.
//
// A key is first armed: its TTL is read on a tracking connection, after which
// Redis announces every change to it there. Only then are clients' replies about
// it kept, each for the identity that Redis gave it to, and for a second at most.
// Redis sends announcements and replies down that connection in order. So once a
// PING sent after a request arrived is answered, every write acknowledged before
// the request has been seen, and a reply that is still here is current.
//
// A Cache belongs to one event loop. It copies what it keeps, and the bytes that
// it hands out never change.
package hotcache

import (
	"bytes"
	"time"
	"unique"

	"github.com/maypok86/otter/v2"

	"readthrough/internal/netloop"
	"readthrough/internal/resp"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
	"readthrough/metrics"
)

const (
	// maxAge bounds what Redis does not announce: SWAPDB and ACL changes.
	maxAge = time.Second
	// overhead is the memory for one reply beside its bytes, its key's included.
	overhead = 450
	// largestPart is the share of the cache that one reply may take.
	largestPart = 16
)

// Cache is one loop's hot cache.
type Cache struct {
	loop     *netloop.Loop
	lanes    *upstream.Lanes
	topology *upstream.Topology
	metrics  *metrics.Metrics
	largest  int

	// replies are found by the raw command.
	replies   *otter.Cache[string, *Reply]
	keys      map[string]*key
	trackers  map[*upstream.Node]*tracker
	admission admission
	barrier

	reportedBytes, reportedEntries float64
}

// New makes a cache that holds up to size bytes.
func New(loop *netloop.Loop, lanes *upstream.Lanes, topology *upstream.Topology, size int, m *metrics.Metrics) *Cache {
	c := &Cache{
		loop: loop, lanes: lanes, topology: topology, metrics: m, largest: size / largestPart,
		keys: map[string]*key{}, trackers: map[*upstream.Node]*tracker{}, admission: newAdmission(),
	}
	c.replies = otter.Must(&otter.Options[string, *Reply]{
		MaximumWeight:    uint64(max(size, 1)), //nolint:gosec // positive
		Weigher:          func(_ string, reply *Reply) uint32 { return reply.weight() },
		OnAtomicDeletion: func(event otter.DeletionEvent[string, *Reply]) { event.Value.forget(event.WasEvicted()) },
		Executor:         func(task func()) { task() }, // stay on the loop
	})
	loop.OnTick(c.review)
	return c
}

// Who is an identity, in a form that is quick to compare.
type Who = unique.Handle[upstream.Identity]

// Reply is Redis's reply to one command, for one identity.
type Reply struct {
	// Command and Frame are raw bytes.
	Command, Frame []byte
	// Rule is whatever the caller passed to Keep.
	Rule any

	who   Who
	key   *key
	until time.Duration
	// other is the reply to the same command for another identity.
	other *Reply
}

// Key is the key that the reply is about.
func (r *Reply) Key() []byte { return r.key.name }

func (r *Reply) weight() uint32 {
	size := 0
	for ; r != nil; r = r.other {
		size += overhead + len(r.Command) + len(r.Frame) + len(r.key.name)
	}
	return uint32(size) //nolint:gosec // replies are far smaller
}

func (r *Reply) forget(evicted bool) {
	for ; r != nil && evicted; r = r.other {
		delete(r.key.commands, resp.View(r.Command))
	}
}

// Find gives the reply kept for a raw command, if it seems current. It may be
// used once it is Fresh, or after Await if it is still Current.
func (c *Cache) Find(command []byte, who Who) *Reply {
	if len(c.keys) == 0 {
		return nil
	}
	reply, _ := c.replies.GetIfPresent(resp.View(command))
	for ; reply != nil; reply = reply.other {
		if reply.who == who && c.Current(reply) {
			reply.key.hits++
			return reply
		}
	}
	return nil
}

// Current reports whether no change to the reply's key has been announced, and
// neither has expired. Redis announces an expiry late.
func (c *Cache) Current(reply *Reply) bool { return reply.key.armed && c.loop.Now() < reply.until }

// Ticket lets the reply to one read be kept. The zero Ticket does not.
type Ticket struct {
	key  *key
	sent time.Duration
}

// Valid reports whether Keep could do anything with the ticket.
func (t Ticket) Valid() bool { return t.key != nil && t.key.armed }

// Admit is told of a read that is about to go to Redis. It arms keys that are
// read often, and gives a valid ticket for those that are armed. fieldTTLs says
// that the key may be a hash whose fields expire.
func (c *Cache) Admit(name []byte, db int, fieldTTLs bool) Ticket {
	now := c.loop.Now()
	k := c.keys[string(name)]
	switch {
	case k == nil:
		if c.largest > 0 && c.admission.count(name, now) {
			c.arm(name, db, fieldTTLs)
		}
	case k.db == db && now < k.expires:
		k.used = now
		if k.armed {
			return Ticket{key: k, sent: now}
		}
	case now-k.used > maxAge || k.db == db:
		c.drop(k)
	}
	return Ticket{}
}

// Keep stores the reply to the read that got the ticket, unless its key has changed since.
func (c *Cache) Keep(ticket Ticket, command, frame []byte, who Who, rule any) {
	if !ticket.Valid() || len(command)+len(frame) > c.largest {
		return
	}
	until := min(ticket.sent+maxAge, ticket.key.expires)
	first, _ := c.replies.GetIfPresent(resp.View(command))
	for old := first; old != nil; old = old.other {
		if old.who == who && old.key == ticket.key && bytes.Equal(old.Frame, frame) {
			old.until = max(old.until, until)
			return
		}
	}
	reply := &Reply{Command: bytes.Clone(command), Frame: bytes.Clone(frame), Rule: rule, who: who, key: ticket.key, until: until}
	last := reply
	for old := first; old != nil; old = old.other {
		if old.who != who && c.Current(old) {
			kept := *old
			last.other, last, kept.other = &kept, &kept, nil
		}
	}
	ticket.key.commands[resp.View(reply.Command)] = struct{}{}
	c.replies.Set(resp.View(reply.Command), reply)
}

// Forget drops a key that a client is about to write, ahead of Redis's announcement.
func (c *Cache) Forget(name []byte) {
	k := c.keys[string(name)]
	if k == nil {
		return
	}
	c.metrics.HotInvalidations.Inc()
	if k.hits < hitsToPayOff {
		c.admission.penalize(name, c.loop.Now())
	}
	c.drop(k)
}

// Clear empties the cache.
func (c *Cache) Clear() {
	if len(c.keys) > 0 {
		c.metrics.HotResets.Inc()
	}
	for _, k := range c.keys {
		k.armed = false
	}
	c.keys = map[string]*key{}
	c.replies.InvalidateAll()
}

func (c *Cache) changed(name []byte) {
	if noted, ok := store.Noted(resp.View(name)); ok {
		name = name[len(name)-len(noted):]
	}
	c.Forget(name)
}

func (c *Cache) drop(k *key) {
	k.armed = false
	delete(c.keys, resp.View(k.name))
	for command := range k.commands {
		c.replies.Invalidate(command)
	}
}

// review retires some keys that are no longer read, and reports the cache's size.
func (c *Cache) review() {
	const sample, idle = 1000, 5 * maxAge
	seen := 0
	for _, k := range c.keys {
		if c.loop.Now()-k.used > idle {
			c.drop(k)
		}
		if seen++; seen == sample {
			break
		}
	}
	c.reviewTrackers()
	size, entries := float64(c.replies.WeightedSize()), float64(c.replies.EstimatedSize())
	c.metrics.HotBytes.Add(size - c.reportedBytes)
	c.metrics.HotEntries.Add(entries - c.reportedEntries)
	c.reportedBytes, c.reportedEntries = size, entries
}
