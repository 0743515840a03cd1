package hotcache

import (
	"math"
	"slices"
	"time"

	"readthrough/internal/resp"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

const (
	// maxSilence is how long reads wait for a PING before the connection is given up.
	maxSilence = 250 * time.Millisecond
	// retryTime is the pause before tracking is tried again.
	retryTime = time.Second
	// noSuchKey is a reply to PTTL.
	noSuchKey = -2

	// hasFieldTTLs gives 1 for a hash that has field TTLs, or is too large to ask.
	hasFieldTTLs = `local size = redis.pcall('HLEN', KEYS[1])
if type(size) ~= 'number' or size == 0 then return 0 end
if size > 1000 then return 1 end
local fields = redis.call('HKEYS', KEYS[1])
for _, left in ipairs(redis.call('HPTTL', KEYS[1], 'FIELDS', #fields, unpack(fields))) do
  if left ~= -1 then return 1 end
end
return 0`
)

// Key is a key that Redis tracks for us, or is about to.
type Key struct {
	Name []byte
	// Rule is whatever the caller passed to Admit.
	Rule any

	db      int
	tracker *tracker
	armed   bool
	// expires is when the key or its note does, at the earliest.
	expires time.Duration
	// since is when it was armed, and used when a read of it last went to Redis.
	since, used time.Duration
	replies     map[*Reply]struct{}
}

func (k *Key) weight() int { return keyOverhead + len(k.Name) }

// hits counts those of a few of the key's replies, which is enough to judge it by.
func (k *Key) hits() (hits int) {
	const sample = 16
	seen := 0
	for reply := range k.replies {
		hits += int(reply.hits)
		if seen++; seen == sample {
			return hits * len(k.replies) / sample
		}
	}
	return hits
}

// hitRate is in hits a second.
func (k *Key) hitRate(now time.Duration) float64 {
	return float64(k.hits()) / max(now-k.since, maxAge).Seconds()
}

// tracker is the tracking connection to one node.
type tracker struct {
	cache *Cache
	node  *upstream.Node
	// conn is nil from a loss until retryAt.
	conn    *upstream.Tracking
	retryAt time.Duration

	wanted, pinging bool
	// asked is when the last PING was sent, and confirmed when the last answered one was.
	asked, confirmed time.Duration
}

func (c *Cache) trackerFor(name []byte) *tracker {
	node := c.topology.NodeFor(resp.View(name))
	t := c.trackers[node]
	if t == nil || t.conn == nil && c.loop.Now() >= t.retryAt {
		t = &tracker{cache: c, node: node}
		t.conn = c.lanes.Track(node, t)
		c.trackers[node] = t
	}
	return t
}

// arm makes Redis track the key and its note, on which a blank reply depends.
func (c *Cache) arm(k *Key, fieldTTLs bool) {
	t, now, name := c.trackerFor(k.Name), c.loop.Now(), resp.View(k.Name)
	if t.conn == nil || !c.makeRoom(k.weight(), k) {
		return
	}
	k.tracker, k.expires, k.since, k.used, k.replies = t, math.MaxInt64, now, now, map[*Reply]struct{}{}
	c.size += k.weight()
	c.keys[name] = k

	left, missing, usable := 2, 0, true
	expect := func(accept func(answer int64) bool) upstream.Receiver {
		return upstream.ReplyFunc(func(frame []byte) {
			if frame == nil {
				return
			}
			answer, ok := resp.Int(frame)
			usable = usable && ok && accept(answer)
			if left--; left == 0 && !usable {
				k.expires = now + penaltyTime
			}
			k.armed = left == 0 && usable && c.keys[name] == k
		})
	}
	limitLife := expect(func(pttl int64) bool {
		if pttl >= 0 {
			k.expires = min(k.expires, now+time.Duration(min(pttl-1, math.MaxInt32))*time.Millisecond)
		} else if pttl == noSuchKey {
			missing++
		}
		// With neither here, their slot could leave this node unannounced.
		return missing < 2
	})
	t.conn.Select(k.db)
	t.conn.SendSoon(resp.AppendCommand(nil, "PTTL", name), limitLife)
	t.conn.SendSoon(resp.AppendCommand(nil, "PTTL", store.NoteKey(name)), limitLife)
	if fieldTTLs {
		left++
		t.conn.SendSoon(resp.AppendCommand(nil, "EVAL_RO", hasFieldTTLs, "1", name), expect(func(has int64) bool { return has == 0 }))
	}
}

// Changed implements upstream.Watcher.
func (t *tracker) Changed(name []byte) { t.cache.changed(name) }

// Flushed implements upstream.Watcher.
func (t *tracker) Flushed() { t.cache.Clear() }

// TrackingLost implements upstream.Watcher.
func (t *tracker) TrackingLost() {
	t.conn, t.retryAt = nil, t.cache.loop.Now()+retryTime
	t.cache.Clear()
}

func (c *Cache) reviewTrackers() {
	for node, t := range c.trackers {
		deposed := !slices.Contains(c.topology.Nodes(), node)
		if t.conn != nil && (deposed || t.pinging && c.loop.Now()-t.asked > maxSilence) {
			t.conn.Close()
		}
		if deposed {
			delete(c.trackers, node)
		}
	}
}
