package proxy

import (
	"crypto/rand"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// While nearly every read of a rule has to be loaded, as after a flush, forwarding
// it first wastes a round trip: the lease shows as well whether Redis has the key.
// Such a read goes straight to its loader, and is forwarded only if that stores no value.
// As it may reach Redis late, nothing but other such reads may be in its pipeline.

// A read that was loaded adds 1 to its rule's coldness. Any other takes warmthStep away.
const coldRun, maxColdness, warmthStep = 32, 40, 16

func (r *rule) noteColdness(loaded bool) {
	if coldness := r.coldness.Load(); loaded && coldness < maxColdness {
		r.coldness.Store(coldness + 1)
	} else if !loaded && coldness > 0 {
		r.coldness.Store(max(coldness-warmthStep, 0))
	}
}

// skipsRedis reports whether a read should be loaded without being forwarded.
func (s *session) skipsRedis(call *command.Call, keys []command.Key, rule *rule) bool {
	return rule.coldness.Load() >= coldRun && s.queued == s.putAside && s.trusted && s.own == nil && s.fitsLane(call) &&
		len(keys) == 1 && keys[0].At == 1 && call.Name != "mget" && !call.Has(command.Varying) &&
		proofOf(call, rule) != provedByNothing && !splitsByField(call, rule) && s.mayReadAnyKey(call, rule)
}

// putReadAside keeps a read until the rest of the input has shown whether it may skip Redis.
func (s *session) putReadAside(call *command.Call, rule *rule) {
	r := s.enqueueRead(call)
	r.rule, r.raw = rule, append(r.raw, call.Raw...)
	s.putAside++
}

// forwardPutAside keeps those reads ahead of a command that is about to go to Redis.
func (s *session) forwardPutAside() {
	for r := s.head; s.putAside > 0; r = r.next {
		s.putAside--
		s.sendReadLate(r, r.raw, r.rule)
	}
}

func (s *session) loadPutAside() {
	if s.putAside == 0 {
		return
	}
	reads, r := &unaskedReads{lookups: make([]lookup, s.putAside)}, s.head
	for i := range reads.lookups {
		l := &reads.lookups[i]
		l.begin(s, r.raw, nil)
		l.request, l.unasked, r = r.hold(), reads, r.next
		s.w.reads.Note(l.call.Args[1])
		l.load()
	}
	s.putAside = 0
}

// unaskedReads are a pipeline of reads that Redis has not seen.
type unaskedReads struct {
	// lookups are those that have not had their turn, oldest first.
	lookups []lookup
	// route is set once one has gone to Redis. Those behind it must follow, or they could show an older state.
	route *upstream.Route
}

// advance goes on, in order, with the reads whose loads have ended.
func (u *unaskedReads) advance() {
	for len(u.lookups) > 0 && u.lookups[0].loading == 0 {
		l := &u.lookups[0]
		u.lookups, l.unasked = u.lookups[1:], nil
		l.s.heldBytes -= l.items[0].loadedBytes()
		if u.route == nil {
			if l.items[0].outcome.Cached && l.rendered() {
				continue
			}
			u.route = l.s.w.ownRoute(l.s.id)
		}
		l.ask(u.route)
	}
}

type blanketSubject struct {
	command *command.Info
	rule    *rule
	node    *upstream.Node
}

// blanket is what Redis said about the proxy's own user running a command on any key of a rule.
type blanket struct {
	asked, until time.Duration
}

// mayReadAnyKey stands in for the permission that Redis's reply would have shown.
// It asks about a key with a random end, and says no while it does not know.
func (s *session) mayReadAnyKey(call *command.Call, rule *rule) bool {
	const mostArgs = 8 // enough for the arity of any read
	w, now := s.w, s.w.loop.Now()
	subject := blanketSubject{call.Info, rule, w.server.Topology.NodeFor(resp.View(call.Args[1]))}
	b := w.blankets[subject]
	if b == nil {
		b = new(blanket)
		w.blankets[subject] = b
	}
	if now-b.asked > permitLife/2 {
		b.asked = now
		question := []string{"EVAL_RO", "return redis.acl_check_cmd(unpack(ARGV))", "0", call.Name, rule.Key.Prefix() + "\x00" + rand.Text() + "\x00"}
		for _, arg := range call.Args[2:min(len(call.Args), mostArgs)] {
			question = append(question, string(arg))
		}
		w.ownRoute(s.id).SendBeside(call.Args[1], resp.AppendCommand(nil, question...), upstream.ReplyFunc(func(frame []byte) {
			if b.until = 0; string(frame) == ":1\r\n" {
				b.until = now + permitLife
			}
		}))
	}
	return now < b.until
}
