package hotcache

import (
	"bytes"
	"time"

	"readthrough/internal/netloop"
	"readthrough/internal/upstream"
)

const (
	// A reply that is hit this close to maxAge is read again, off its readers' path.
	renewalLead = 250 * time.Millisecond
	// Renewals go out this many at a time, or at the next tick.
	renewalBatch = 32
)

func (c *Cache) renewSoon(reply *Reply) {
	reply.renewing = true
	if c.renewals = append(c.renewals, reply); len(c.renewals) == renewalBatch {
		c.loop.Defer(netloop.Func(c.sendRenewals))
	}
}

// sendRenewals repeats each read under the identity that made it, so that Redis checks its permission again.
func (c *Cache) sendRenewals() {
	var who Who
	var route *upstream.Route
	for _, reply := range c.renewals {
		if reply.who != who {
			who, route = reply.who, c.lanes.Route(reply.who.Value(), upstream.Commands)
		}
		until := c.loop.Now() + maxAge
		for _, key := range reply.Keys {
			key.used, until = c.loop.Now(), min(until, key.expires)
			c.stillRead(key.Name)
		}
		route.SendBeside(reply.Keys[0].Name, reply.Command(), upstream.ReplyFunc(func(frame []byte) {
			if reply.until != 0 && until > reply.until && bytes.Equal(frame, reply.Frame()) {
				reply.until, reply.renewing = until, false
			}
		}))
	}
	clear(c.renewals)
	c.renewals = c.renewals[:0]
}
