package hotcache

import (
	"time"

	"readthrough/internal/resp"
)

const ping = "*1\r\n$4\r\nPING\r\n"

// Waiter is told what became of a barrier.
type Waiter interface {
	BarrierPassed()
	// BarrierSkipped says that its reads are cheaper to send to Redis.
	BarrierSkipped()
}

// barrier sends one round of PINGs at a time, for everyone who waits.
type barrier struct {
	// next wait for a round that has not been sent; current for the one that has.
	next, current []Waiter
	wanted        []*tracker
	unanswered    int
	// saving is the cost of the reads that the next round would keep from Redis.
	saving            int
	starting, skipped bool
}

// Cover makes the next barrier speak for the reply.
func (c *Cache) Cover(reply *Reply) {
	c.saving += reply.saving()
	if t := reply.tracker; !t.wanted {
		t.wanted = true
		c.wanted = append(c.wanted, t)
		c.startSoon()
	}
}

// Await tells the waiter when a PING sent after now has been answered, or lost,
// for every reply just covered.
func (c *Cache) Await(waiter Waiter) {
	c.next = append(c.next, waiter)
	c.startSoon()
}

// Fresh reports whether the reply may be used at once, by a reader who accepts
// that it is up to staleness old. It sends the next PING before that runs out.
func (c *Cache) Fresh(reply *Reply, staleness time.Duration) bool {
	t := reply.tracker
	age := c.loop.Now() - t.confirmed
	if age > staleness/2 && !t.pinging {
		if c.saving += pingCost; age <= staleness { // the PING serves later reads too
			c.Cover(reply)
		}
	}
	if age > staleness {
		return false
	}
	c.ledger.book(reply.saving())
	return true
}

func (c *Cache) startSoon() {
	if !c.starting && c.unanswered == 0 {
		c.starting = true
		c.loop.Defer((*roundStarter)(c))
	}
}

type roundStarter Cache

func (s *roundStarter) Run() {
	c := (*Cache)(s)
	c.starting = false
	c.current, c.next = c.next, c.current
	if c.lanes.InUse() {
		c.saving -= pingCost
	}
	c.skipped = c.saving < 0
	c.ledger.book(max(c.saving, 0))
	c.unanswered, c.saving = 1, 0
	for _, t := range c.wanted {
		if t.wanted = false; t.conn != nil && !c.skipped {
			c.unanswered++
			t.pinging, t.asked = true, c.loop.Now()
			t.conn.Send([]byte(ping), t)
		}
	}
	c.wanted = c.wanted[:0]
	c.answered()
}

func (c *Cache) answered() {
	if c.unanswered > 1 {
		c.unanswered--
		return
	}
	for _, waiter := range c.current {
		if c.skipped {
			waiter.BarrierSkipped()
		} else {
			waiter.BarrierPassed()
		}
	}
	clear(c.current)
	c.current, c.unanswered = c.current[:0], 0
	if len(c.next) > 0 || len(c.wanted) > 0 {
		c.startSoon()
	}
}

// Reply takes the answer to a PING. An error, such as BUSY, confirms nothing.
func (t *tracker) Reply(frame []byte) {
	if resp.IsError(frame) {
		t.conn.Close()
	}
	t.pinging, t.confirmed = false, t.asked
	t.cache.answered()
}

// Lost empties the cache before the waiters look at it.
func (t *tracker) Lost() {
	t.pinging = false
	t.cache.Clear()
	t.cache.answered()
}
