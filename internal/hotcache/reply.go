package hotcache

import (
	"bytes"
	"time"
	"unique"

	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// Who is an identity, in a form that is quick to compare.
type Who = unique.Handle[upstream.Identity]

// Reply is Redis's reply to one command, for one identity.
type Reply struct {
	// Command and Frame are raw bytes.
	Command, Frame []byte
	// Keys are the command's.
	Keys []*Key

	who   Who
	until time.Duration
	// oneKey backs Keys in the usual case, which spares a lookup one trip to memory.
	oneKey [1]*Key
	// other is the reply to the same command for another identity.
	other *Reply
}

func (r *Reply) weight() uint32 {
	size := 0
	for ; r != nil; r = r.other {
		size += overhead*len(r.Keys) + 2*len(r.Command) + len(r.Frame)
	}
	return uint32(size)
}

// unlist takes a reply that has left the cache off its keys' lists.
func (r *Reply) unlist() {
	for ; r != nil; r = r.other {
		for _, key := range r.Keys {
			delete(key.commands, resp.View(r.Command))
		}
	}
}

// Find gives the reply kept for a raw command, if it seems current. It may be
// used once its keys are Fresh, or after Await if it is still Current.
func (c *Cache) Find(command []byte, who Who) *Reply {
	if len(c.keys) == 0 {
		return nil
	}
	reply, _ := c.replies.GetIfPresent(resp.View(command))
	for ; reply != nil; reply = reply.other {
		if reply.who == who && c.Current(reply) {
			reply.Keys[0].hits++
			return reply
		}
	}
	return nil
}

// Current reports whether no change to the reply's keys has been announced, and
// nothing has expired. Redis announces an expiry late.
func (c *Cache) Current(reply *Reply) bool {
	for _, key := range reply.Keys {
		if !key.armed {
			return false
		}
	}
	return c.loop.Now() < reply.until
}

// Ticket lets a reply about one key be kept. The zero Ticket does not.
type Ticket struct {
	key  *Key
	sent time.Duration
}

// Valid reports whether Keep could do anything with the ticket.
func (t Ticket) Valid() bool { return t.key != nil && t.key.armed }

// Admit is told of each key of a read that is about to go to Redis. It arms keys
// that are read often, and gives a valid ticket for those that are armed.
// fieldTTLs says that the key may be a hash whose fields expire.
func (c *Cache) Admit(name []byte, db int, fieldTTLs bool, rule any) Ticket {
	now := c.loop.Now()
	k := c.keys[string(name)]
	switch {
	case k == nil:
		if c.largest > 0 && c.admission.count(name, now) {
			c.arm(&Key{Name: bytes.Clone(name), Rule: rule, db: db}, fieldTTLs)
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

// Keep stores the reply to the read that got the tickets, one for each of its keys,
// unless a key has changed since.
func (c *Cache) Keep(tickets []Ticket, command, frame []byte, who Who) {
	if len(tickets) == 0 || len(command)+len(frame)+overhead*len(tickets) > c.largest {
		return
	}
	until := tickets[0].sent + maxAge
	for _, ticket := range tickets {
		if !ticket.Valid() {
			return
		}
		until = min(until, ticket.key.expires)
	}
	first, _ := c.replies.GetIfPresent(resp.View(command))
	for old := first; old != nil; old = old.other {
		// A reply with a key that has changed is no longer in the cache.
		if old.who == who && old.Keys[0] == tickets[0].key && bytes.Equal(old.Frame, frame) {
			old.until = max(old.until, until)
			return
		}
	}
	both := append(append(make([]byte, 0, len(command)+len(frame)), command...), frame...)
	reply := &Reply{Command: both[:len(command)], Frame: both[len(command):], who: who, until: until}
	reply.Keys = reply.oneKey[:0]
	for _, ticket := range tickets {
		reply.Keys = append(reply.Keys, ticket.key)
	}
	for last, old := reply, first; old != nil; old = old.other {
		if old.who != who && c.Current(old) {
			kept := *old
			last.other, last, kept.other = &kept, &kept, nil
		}
	}
	first.unlist()
	for listed := reply; listed != nil; listed = listed.other {
		for _, key := range listed.Keys {
			key.commands[resp.View(reply.Command)] = struct{}{}
		}
	}
	c.replies.Set(resp.View(reply.Command), reply)
}
