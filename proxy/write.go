package proxy

import (
	"slices"

	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

// A command on mapped keys that is not a plain read goes one of three ways:
//
//	it only replaces them       their leases are revoked, and it is forwarded (here)
//	it could run on any lane    in one MULTI with the check that they are cached (guard.go)
//	it needs its connection     they are loaded, then it is forwarded (prepare.go)

const maxBatchWrites = 128

// writeBatch is consecutive commands that share their round trips. The client's later commands wait for it.
type writeBatch struct {
	s      *session
	writes []*batchedWrite
	// guarded batches run under a store.Guard. The others only replace their keys.
	guarded bool
	guarding
}

// batchedWrite is one command, or a whole transaction.
type batchedWrite struct {
	call    *command.Call
	tx      *replay
	request *request
	touch   touch
}

// write starts a command that may change mapped keys, or that needs them loaded and can't be sent twice.
func (s *session) write(call *command.Call) bool {
	touched := s.w.touchOf(call, s.id.DB)
	guarded := !touched.onlyReplaces()
	switch {
	case len(touched.uses) == 0, guarded && !s.w.lanes.Together(call): // the latter gets CROSSSLOT
		return s.forward(call, nil)
	case guarded && !s.mayGuard(call):
		return s.loadFirst(call, touched.clone())
	case !s.connectFor(call):
		return false
	case !guarded && s.trusted && s.own == nil:
		s.revoke(s.route, touched, upstream.Ignore{})
		s.send(call, s.enqueuePlain(call))
		return true
	case s.queued > 0:
		return false
	}
	s.batch = &writeBatch{s: s, guarded: guarded}
	s.batch.add(call, touched)
	return true
}

// revoke ends any load of the keys that a call replaces. It must reach Redis first.
func (s *session) revoke(route *upstream.Route, touched touch, to upstream.Receiver) {
	for _, use := range touched.uses {
		s.w.scratch = store.AppendRevoke(s.w.scratch[:0], use)
		route.SendBeside([]byte(use.Key), s.w.scratch, to)
	}
}

func (b *writeBatch) add(call *command.Call, touched touch) {
	b.writes = append(b.writes, &batchedWrite{call: call.Clone(), request: b.s.enqueue(call), touch: touched.clone()})
}

// extendBatch adds the call to the open batch, if it may go along.
func (s *session) extendBatch(call *command.Call) bool {
	b := s.batch
	if len(b.writes) == maxBatchWrites || call.Kind != command.Shared || !s.fitsLane(call) || !call.WellFormed() {
		return false
	}
	touched := s.w.touchOf(call, s.id.DB)
	if b.guarded && !b.admit(call, touched) || !b.guarded && (!call.Writes() || !touched.onlyReplaces()) {
		return false
	}
	b.add(call, touched)
	return true
}

// sendBatch sends the open batch, if there is one.
func (s *session) sendBatch() {
	b := s.batch
	if b == nil {
		return
	}
	s.batch = nil
	for _, write := range b.writes {
		write.request.hold()
	}
	if s.trusted || !b.guarded && !slices.ContainsFunc(b.writes, (*batchedWrite).forgetsRemovals) {
		b.send()
	} else {
		b.permitThenSend()
	}
}

// forgetsRemovals reports whether revoking its keys may bring back what a client removed, which a refused write must not.
func (w *batchedWrite) forgetsRemovals() bool {
	return slices.ContainsFunc(w.touch.uses, func(use store.Use) bool { return use.Plan.RedisType() != "string" })
}

func (b *writeBatch) send() {
	if b.guarded {
		b.sendGuarded()
	} else {
		b.revokeThenSend()
	}
}

// revokeThenSend is for a client whose connection can't carry the proxy's commands.
func (b *writeBatch) revokeThenSend() {
	s, left := b.s, 1
	revoked := upstream.ReplyFunc(func(frame []byte) {
		if frame == nil {
			s.hangUp()
		}
		if left--; left == 0 && !s.closed {
			for _, write := range b.writes {
				s.send(write.call, write.request)
			}
		}
	})
	for _, write := range b.writes {
		left += len(write.touch.uses)
		s.revoke(s.w.ownRoute(s.id), write.touch, revoked)
	}
	revoked([]byte(resp.OK)) // there may be nothing to wait for
}
