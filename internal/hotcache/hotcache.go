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
	// overhead is the memory for one reply and key beside their bytes.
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
	keys      map[string]*Key
	trackers  map[*upstream.Node]*tracker
	admission admission
	barrier

	reportedBytes, reportedEntries float64
}

// New makes a cache that holds up to size bytes.
func New(loop *netloop.Loop, lanes *upstream.Lanes, topology *upstream.Topology, size int, m *metrics.Metrics) *Cache {
	c := &Cache{
		loop: loop, lanes: lanes, topology: topology, metrics: m, largest: size / largestPart,
		keys: map[string]*Key{}, trackers: map[*upstream.Node]*tracker{}, admission: newAdmission(),
	}
	c.replies = otter.Must(&otter.Options[string, *Reply]{
		MaximumWeight: uint64(max(size, 1)),
		Weigher:       func(_ string, reply *Reply) uint32 { return reply.weight() },
		OnAtomicDeletion: func(event otter.DeletionEvent[string, *Reply]) {
			if event.Cause != otter.CauseReplacement {
				event.Value.unlist()
			}
		},
		Executor: func(task func()) { task() }, // stay on the loop
	})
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
	c.keys = map[string]*Key{}
	c.replies.InvalidateAll()
}

func (c *Cache) changed(name []byte) {
	if noted, ok := store.Noted(resp.View(name)); ok {
		name = name[len(name)-len(noted):]
	}
	c.Forget(name)
}

func (c *Cache) drop(k *Key) {
	k.armed = false
	delete(c.keys, resp.View(k.Name))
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
