package proxy

import (
	"context"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// blockedAfter is how long a command must go unanswered to count as blocked.
const blockedAfter = 200 * time.Millisecond

// fitsLane reports whether the command could neither change, stall nor break a shared connection.
func (s *session) fitsLane(call *command.Call) bool {
	return (call.Kind == command.Shared || call.Kind == command.Script) &&
		len(call.Raw) < largeCommand && !s.id.Locked && !s.w.paused() && !call.Blocks()
}

// connectFor makes ready the connection that send will use. A client changes
// connections only when it has no reply outstanding, which keeps its commands in order.
func (s *session) connectFor(call *command.Call) bool {
	if s.putAside > 0 {
		s.forwardPutAside()
	}
	if s.hotWaiting > 0 && call.Access == command.Read {
		s.forwardHotReads()
	}
	if s.own != nil || !s.fitsLane(call) || s.backlogged() {
		return s.connectOwn()
	}
	purpose := upstream.Commands
	if call.Kind == command.Script {
		purpose = upstream.Scripts
	}
	s.leaveUnfitRoute(purpose)
	if s.windowFull() || purpose == upstream.Scripts && s.purpose != purpose {
		return false
	}
	s.needRoute()
	return true
}

// leaveUnfitRoute forgets a route that is retired or of another purpose, unless replies are outstanding.
func (s *session) leaveUnfitRoute(purpose upstream.Purpose) {
	if s.queued == 0 && (purpose != s.purpose || s.route != nil && s.route.Retired()) {
		s.route, s.purpose = nil, purpose
	}
}

func (s *session) needRoute() {
	if s.route == nil {
		s.route = s.w.lanes.Route(s.id, s.purpose)
	}
}

func (s *session) connectOwn() bool {
	if s.own == nil && s.queued == 0 {
		s.own = s.w.lanes.Borrow(s.id, s.labels, s)
		s.own.Announce(s.reachedAt)
		s.dropIdleName()
	}
	return s.own != nil && s.own.Unsent() < backlog
}

// send sends a request's command over the connection that connectFor made ready.
func (s *session) send(call *command.Call, r *request) {
	if r.trigger != nil && s.sendProbed(call, r) {
		return
	}
	if s.own == nil {
		s.route.Send(call, r)
		return
	}
	if s.tx == nil && call.Blocks() || s.w.paused() {
		r.block()
	}
	s.own.Send(call, r)
}

// releaseOwn goes back to the lanes when nothing ties the client to its connection.
func (s *session) releaseOwn() {
	if s.own == nil || s.queued > 0 || s.tx != nil || s.watching || s.pinned || s.tunnelled ||
		s.inheritsDB || s.halfClosed || s.id.Locked || s.own.Listening() {
		return
	}
	if s.known {
		s.own.Release(s.id)
		s.named = s.own
	} else { // after RESET, it may or may not be let in
		s.own.Close()
	}
	s.own = nil
}

// dropIdleName takes the client's labels off the connection that it last gave back.
// They are left there at first, as the client is likely to borrow it again.
func (s *session) dropIdleName() {
	if s.named != nil {
		s.named.Unlabel(s.labels)
		s.named = nil
	}
}

// leave shows Redis that a blocked client has gone, or a BLPOP would take an item for nobody.
// Where that would cut off other commands, it first gives the blocked one time to answer.
func (s *session) leave() {
	direct := s.own != nil && s.detour == nil
	switch young := s.blockedAt + blockedAfter - s.w.loop.Now(); {
	case s.halfClosed || s.leaving:
	case young > 0 && (s.stalled || !direct):
		s.leaving = true
		s.background(func(context.Context) func() {
			time.Sleep(young)
			return func() { s.leaving = false; s.wake() }
		})
	case direct:
		s.halfClosed = true
		s.own.CloseWrite()
	default:
		s.hangUp()
	}
}

// tunnel passes input to Redis unseen, from now on. It is for what is not one
// reply to each command, and for input that only Redis can judge.
func (s *session) tunnel(input []byte) (consumed int) {
	if !s.known {
		s.askAtDoor()
	}
	if !s.known || s.queued > 0 || s.remote && !s.localOnlyKnown() || !s.connectOwn() {
		s.stall()
		return 0
	}
	if len(s.localOnly) > 0 {
		s.conn.Write(resp.Error(noRemoteTunnel))
		s.hangUp()
		return len(input)
	}
	s.tunnelled = true
	s.handOverReplyMode()
	s.own.Tunnel(input)
	return len(input)
}

// takeDetour runs one command on a connection of another identity. prelude, if
// given, sends what must precede it there.
func (s *session) takeDetour(id upstream.Identity, call *command.Call, r *request, prelude func(*upstream.Own)) {
	s.detour = s.w.lanes.Borrow(id, upstream.Labels{}, s)
	if prelude != nil {
		prelude(s.detour)
	}
	answer := r.then
	r.hold().then = func(frame []byte) {
		if s.detour != nil {
			s.detour.Release(id)
			s.detour = nil
		}
		if answer != nil {
			answer(frame)
		} else {
			r.finish(frame)
		}
	}
	s.detour.Send(call, r)
}

// forwardWhileBusy avoids the SELECT that a new connection would need, and that a busy Redis refuses.
func (s *session) forwardWhileBusy(call *command.Call) bool {
	if s.own != nil || s.id.Locked {
		return s.forward(call, nil)
	}
	if s.queued > 0 {
		return false
	}
	id := s.id
	id.DB = 0
	s.takeDetour(id, call, s.enqueue(call), nil)
	return true
}

// Push implements upstream.Holder.
func (s *session) Push(data []byte) {
	if s.conn.Write(data); s.backlogged() {
		s.wake()
	}
}

// OwnDrained implements upstream.Holder.
func (s *session) OwnDrained() { s.retry() }

// OwnLost implements upstream.Holder.
func (s *session) OwnLost(refused bool) {
	if !refused || s.tunnelled || s.watching {
		s.hangUp()
	}
	s.own, s.pinned = nil, false
}
