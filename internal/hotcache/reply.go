package hotcache

import (
	"bytes"
	"slices"
	"time"
	"unique"

	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// Who is an identity, in a form that is quick to compare.
type Who = unique.Handle[upstream.Identity]

// Reply is Redis's reply to one command, for one identity.
//
// Waiting for memory is most of what a hit costs. So all that a hit needs is
// here, and a small reply's bytes follow in the same allocation.
type Reply struct {
	next          *Reply
	hash, frameAt uint32
	who           Who
	// bytes are the command, and from frameAt on the frame.
	bytes []byte
	// Keys are the command's, and Rule is the first one's.
	Rule any
	Keys []*Key
	Info *command.Info
	// until is zero once the reply has left the cache.
	until   time.Duration
	tracker *tracker
	hits    uint32
	// renewing is also set for a reply that must not be renewed.
	renewing bool
}

// Command is the raw command.
func (r *Reply) Command() []byte { return r.bytes[:r.frameAt] }

// Frame is the raw reply.
func (r *Reply) Frame() []byte { return r.bytes[r.frameAt:] }

type replyWith[Space any] struct {
	Reply
	space Space
}

// newReply gives a Reply with room for size bytes. The sizes fill Go's size classes.
func newReply(size int) *Reply {
	switch {
	case size <= 136:
		r := new(replyWith[[136]byte])
		r.bytes = r.space[:0]
		return &r.Reply
	case size <= 264:
		r := new(replyWith[[264]byte])
		r.bytes = r.space[:0]
		return &r.Reply
	case size <= 392:
		r := new(replyWith[[392]byte])
		r.bytes = r.space[:0]
		return &r.Reply
	case size <= 896:
		r := new(replyWith[[896]byte])
		r.bytes = r.space[:0]
		return &r.Reply
	}
	return &Reply{bytes: make([]byte, 0, size)}
}

func (r *Reply) weight() int { return replyOverhead + cap(r.bytes) }

// Lookahead is the most commands that Find takes.
const Lookahead = 32

// Find appends the replies kept for raw commands, up to the first that has none which
// seems current. A reply may be used once it is Fresh, or after Await if it is still Current.
func (c *Cache) Find(found []*Reply, commands [][]byte, who Who) []*Reply {
	var hashes [Lookahead]uint32
	for i, raw := range commands {
		hashes[i] = c.replies.hash(raw)
	}
	if len(commands) > 1 {
		c.replies.prefetch(hashes[:len(commands)])
	}
	for i, raw := range commands {
		reply := c.replies.find(hashes[i], raw, who)
		if reply == nil || !c.Current(reply) {
			break
		}
		if reply.hits++; reply.until-c.loop.Now() < renewalLead && !reply.renewing {
			c.renewSoon(reply)
		}
		found = append(found, reply)
	}
	return found
}

// Empty reports whether Find could find nothing.
func (c *Cache) Empty() bool { return c.replies.count == 0 }

// Current reports whether no change to the reply's keys has been announced, and
// nothing has expired. Redis announces an expiry late.
func (c *Cache) Current(reply *Reply) bool { return c.loop.Now() < reply.until }

// Ticket lets a reply about one key be kept. The zero Ticket does not.
type Ticket struct {
	key  *Key
	sent time.Duration
	// once says that reading the same bytes again would not show that they are still the answer.
	once bool
}

// Once keeps the ticket's reply from being renewed.
func (t *Ticket) Once() { t.once = true }

// Valid reports whether Keep could do anything with the ticket.
func (t Ticket) Valid() bool { return t.key != nil && t.key.armed }

// Admit is told of each key of a read that is about to go to Redis. It arms keys
// that are read often, and gives a valid ticket for those that are armed.
// fieldTTLs says that the key may be a hash whose fields expire.
func (c *Cache) Admit(name []byte, db int, fieldTTLs bool, rule any) Ticket {
	c.ledger.noteMiss()
	now := c.loop.Now()
	k := c.keys[string(name)]
	switch {
	case k == nil:
		if c.capacity > 0 && c.admission.count(name, now) {
			c.arm(&Key{Name: bytes.Clone(name), Rule: rule, db: db}, fieldTTLs)
		}
	case k.db == db && now < k.expires && k.tracker.node == c.topology.NodeFor(resp.View(name)):
		k.used = now
		if k.armed {
			return Ticket{key: k, sent: now}
		}
	case now-k.used > maxAge || k.db == db:
		c.drop(k)
	}
	return Ticket{}
}

// Keep stores the reply to the read that got the tickets, one for each of its keys,
// unless a key has changed since.
func (c *Cache) Keep(tickets []Ticket, info *command.Info, raw, frame []byte, who Who) {
	if len(tickets) == 0 || len(raw)+len(frame) > min(c.capacity/largestPart, largestReply) {
		return
	}
	first, until, once := tickets[0].key, tickets[0].sent+maxAge, tickets[0].once
	for _, ticket := range tickets {
		// One PING must speak for the whole reply.
		if !ticket.Valid() || ticket.key.tracker != first.tracker {
			return
		}
		until = min(until, ticket.key.expires)
	}
	if old := c.replies.find(c.replies.hash(raw), raw, who); old != nil {
		if bytes.Equal(old.Frame(), frame) {
			old.until, old.renewing = max(old.until, until), once
			return
		}
		c.remove(old)
	}
	reply := newReply(len(raw) + len(frame))
	if !c.makeRoom(reply.weight(), first) || slices.ContainsFunc(tickets, func(t Ticket) bool { return !t.Valid() }) {
		return
	}
	reply.bytes, reply.frameAt = append(append(reply.bytes, raw...), frame...), uint32(len(raw))
	reply.Info, reply.renewing = info, once
	reply.Rule, reply.who, reply.until, reply.tracker = first.Rule, who, until, first.tracker
	for _, ticket := range tickets {
		reply.Keys, ticket.key.replies[reply] = append(reply.Keys, ticket.key), struct{}{}
	}
	c.replies.add(reply)
	c.size += reply.weight()
}

func (c *Cache) remove(reply *Reply) {
	reply.until = 0
	c.size -= reply.weight()
	for _, key := range reply.Keys {
		delete(key.replies, reply)
	}
	c.replies.remove(reply)
}
