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
	"time"

	"readthrough/internal/netloop"
	"readthrough/internal/resp"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
	"readthrough/metrics"
)

const (
	// maxAge bounds what Redis does not announce: SWAPDB and ACL changes.
	maxAge = time.Second
	// A key that has not been read for idleTime is let go.
	idleTime = time.Minute
	// The overheads are the memory for a reply and for a key, beside their bytes.
	replyOverhead, keyOverhead = 200, 350
	// largestPart is the share of the cache that one reply may take.
	largestPart = 16
	// largestReply bounds what a pipeline of hits copies in one turn of the loop, before any limit on its client is checked.
	largestReply = 1<<20 + 4<<10
)

// Cache is one loop's hot cache.
type Cache struct {
	loop     *netloop.Loop
	lanes    *upstream.Lanes
	topology *upstream.Topology
	metrics  *metrics.Metrics

	stillRead func(key []byte)

	replies        table
	renewals       []*Reply
	keys           map[string]*Key
	size, capacity int
	trackers       map[*upstream.Node]*tracker
	admission      admission
	ledger         ledger
	barrier

	// reviewed is the last bucket that review looked at.
	reviewed                       uint32
	reportedBytes, reportedEntries int
}

// New makes a cache that holds up to capacity bytes. About once a second,
// stillRead is told each key whose replies are being hit.
func New(loop *netloop.Loop, lanes *upstream.Lanes, topology *upstream.Topology, capacity int, m *metrics.Metrics, stillRead func(key []byte)) *Cache {
	c := &Cache{
		loop: loop, lanes: lanes, topology: topology, metrics: m, capacity: capacity, stillRead: stillRead,
		trackers: map[*upstream.Node]*tracker{}, admission: newAdmission(),
	}
	c.Clear()
	loop.OnTick(c.review)
	return c
}

// Forget drops a key that a client is about to write, ahead of Redis's announcement.
func (c *Cache) Forget(name []byte) {
	k := c.keys[string(name)]
	if k == nil {
		return
	}
	c.metrics.HotInvalidations.Inc()
	c.ledger.book(-announcementCost)
	if k.hits() < hitsToPayOff {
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
		for reply := range k.replies {
			reply.until = 0
		}
	}
	c.keys, c.replies, c.size = map[string]*Key{}, newTable(c.admission.seed), 0
}

func (c *Cache) changed(name []byte) {
	if noted, ok := store.Noted(resp.View(name)); ok {
		name = name[len(name)-len(noted):]
	}
	c.Forget(name)
}

func (c *Cache) drop(k *Key) {
	k.armed = false
	c.size -= k.weight()
	delete(c.keys, resp.View(k.Name))
	for reply := range k.replies {
		c.remove(reply)
	}
}

// makeRoom evicts, from a random few, keys that are read less often than the one that needs the room.
func (c *Cache) makeRoom(size int, needy *Key) bool {
	const sample = 8
	now, passed := c.loop.Now(), 0
	if c.size+size <= c.capacity {
		return true
	}
	rate := max(needy.hitRate(now), readsToAdmit)
	for _, k := range c.keys {
		if k != needy && now-k.since > maxAge && k.hitRate(now) < rate {
			c.drop(k)
		} else {
			passed++
		}
		if c.size+size <= c.capacity || passed == sample {
			break
		}
	}
	return c.size+size <= c.capacity
}

// review lets go of some of what is no longer read, and reports the cache's size.
func (c *Cache) review() {
	const sample = 200
	now, seen := c.loop.Now(), 0
	c.sendRenewals()
	c.ledger.review(now)
	for range sample {
		c.reviewed++
		for reply := *c.replies.bucket(c.reviewed); reply != nil; reply = reply.next {
			if now-reply.until > idleTime {
				c.remove(reply)
			}
		}
	}
	for _, k := range c.keys {
		if now-k.used > idleTime {
			c.drop(k)
		}
		if seen++; seen == sample {
			break
		}
	}
	c.reviewTrackers()
	c.metrics.HotBytes.Add(float64(c.size - c.reportedBytes))
	c.metrics.HotEntries.Add(float64(c.replies.count - c.reportedEntries))
	c.reportedBytes, c.reportedEntries = c.size, c.replies.count
}
