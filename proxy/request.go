package proxy

import (
	"time"

	"readthrough/internal/command"
	"readthrough/internal/upstream"
)

const (
	// One command in timingSample is timed.
	timingSample     = 127 // a prime, so that no place in a repeated pipeline is favoured
	maxFollowers     = 31
	maxSpareRequests = 1 << 14
	maxSpareBytes    = 4 << 10
)

// replyQueue holds a session's unanswered commands, oldest first.
type replyQueue struct {
	head, tail *request
	queued     int
	// Of those queued and not done:
	holds, mappedReads, writes, blocked, hotWaiting int
	// putAside are reads of a cold run in the input at hand. Nothing else is queued with them.
	putAside int
	// heldBytes are replies that wait for an earlier one.
	heldBytes int
	// sinceWrite counts the mapped reads since the last write.
	sinceWrite int
	// replySize follows the larger of the recent replies.
	replySize             int
	progressed, inBarrier bool
}

// request is one command that awaits its reply.
type request struct {
	s    *session
	next *request
	// then, if set, is given Redis's reply, and must see to finish.
	then    func(frame []byte)
	trigger *trigger
	reply   []byte
	started time.Duration

	// followers are the further commands that a plain or hot request stands for.
	followers, followersLeft uint8

	plain, done, muted                bool
	holds, mappedRead, writes, blocks bool

	read
}

func (s *session) newRequest() *request {
	w := s.w
	r := w.spareRequests
	if r == nil {
		return &request{s: s}
	}
	w.spareRequests, r.s, r.next = r.next, s, nil
	w.spareCount--
	return r
}

// enqueue gives the next command its place among the replies.
func (s *session) enqueue(call *command.Call) *request {
	w, r := s.w, s.newRequest()
	r.muted = s.replyMode.next()
	if w.requests++; w.requests%timingSample == 0 {
		r.started = w.loop.Now()
	}
	r.noteWrite(call)
	if s.nextTrigger != nil {
		s.nextTrigger.attach(r)
	}
	if s.tail == nil {
		s.head = r
	} else {
		s.tail.next = r
	}
	s.tail = r
	s.queued++
	return r
}

func (r *request) noteWrite(call *command.Call) {
	if call.Access == command.Read || call.Access < command.Fetch && call.Kind == command.Shared {
		return
	}
	s := r.s
	if !r.writes {
		r.writes = true
		s.writes++
	}
	if call.Writes() {
		s.sinceWrite = 0
	}
	s.wrote = s.wrote || call.Access >= command.Fetch || call.Kind == command.Alone
}

// addFollower lets the last request stand for one more command of its kind, if it can. So a
// pipeline shares a few requests, which keeps it in the processor's cache.
func (s *session) addFollower() bool {
	r := s.tail
	if r.done || r.muted || r.followers == maxFollowers || s.replyMode != replyOn || (s.w.requests+1)%timingSample == 0 {
		return false
	}
	s.w.requests++
	s.queued++
	r.followers++
	return true
}

// enqueuePlain is enqueue for a command whose reply is only passed on.
// Sharing a request needs replies in order, and so one node for good.
func (s *session) enqueuePlain(call *command.Call) *request {
	plain := s.own == nil && s.nextTrigger == nil && s.w.server.Topology.Kind() == upstream.Single
	r := s.tail
	if !plain || r == nil || !r.plain || !s.addFollower() {
		r = s.enqueue(call)
		r.plain = plain
		return r
	}
	r.noteWrite(call)
	r.followersLeft++
	return r
}

// hold keeps the client's later commands waiting until this one is finished.
func (r *request) hold() *request {
	if !r.holds {
		r.holds = true
		r.s.holds++
	}
	return r
}

// block marks a command that must end when its client leaves.
func (r *request) block() {
	r.blocks, r.started = true, 0
	r.s.blocked++
	r.s.blockedAt = r.s.w.loop.Now()
	r.s.wake()
}

// Reply implements upstream.Receiver.
func (r *request) Reply(frame []byte) {
	defer r.s.contain()
	switch {
	case r.followersLeft > 0:
		r.followersLeft--
		r.deliver(frame)
	case r.then != nil:
		r.then(frame)
	case r.rule != nil:
		r.readAnswered(frame)
	default:
		r.finish(frame)
	}
}

// Lost implements upstream.Receiver. The command may have run, so it is not sent
// again: the client sees what it would have seen of Redis.
func (r *request) Lost() { r.s.hangUp() }

func (r *request) fail(err error) { r.finish(errorReply(err)) }

// finish answers the command. The request must not be used afterwards.
func (r *request) finish(frame []byte) {
	if r.trigger != nil {
		r.trigger.answered(frame)
		return
	}
	s := r.s
	if s.closed {
		return
	}
	r.uncount()
	r.deliver(frame)
	for r.done = true; s.head != nil && s.head.done; {
		s.dequeue()
	}
	if s.progressed = true; s.stalled || s.corked || s.ended || s.own != nil || s.hotWaiting > 0 {
		s.wake()
	}
}

// deliver writes a reply, or holds it until the earlier ones have been written.
func (r *request) deliver(frame []byte) {
	s := r.s
	s.replySize = max(len(frame), s.replySize-s.replySize/8)
	switch {
	case r.muted:
	case r == s.head:
		s.conn.Write(frame)
	default:
		r.reply = append(r.reply, frame...)
		s.heldBytes += len(frame)
	}
}

func (r *request) uncount() {
	s := r.s
	if r.holds {
		s.holds--
	}
	if r.mappedRead {
		s.mappedReads--
	}
	if r.writes {
		s.writes--
	}
	if r.blocks {
		s.blocked--
	}
}

func (s *session) dequeue() {
	w, r := s.w, s.head
	if s.head = r.next; s.head == nil {
		s.tail = nil
	} else if held := s.head.reply; len(held) > 0 {
		s.heldBytes -= len(held)
		s.conn.Write(held)
	}
	s.queued -= 1 + int(r.followers)
	if r.started != 0 {
		w.server.Metrics.CommandSeconds.Observe((w.loop.Clock() - r.started).Seconds())
	}
	if w.spareCount < maxSpareRequests && cap(r.reply)+cap(r.raw) <= maxSpareBytes {
		clear(r.hot)
		clear(r.tickets)
		reply, raw, hot, tickets := r.reply[:0], r.raw[:0], r.hot[:0], r.tickets[:0]
		*r = request{} // in place, which a literal with fields is not
		r.reply, r.raw, r.hot, r.tickets = reply, raw, hot, tickets
		r.next, w.spareRequests = w.spareRequests, r
		w.spareCount++
	}
}
