package proxy

import (
	"context"

	"readthrough/backfill"
	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

const maxBatchWrites = 256

// writeBatch is consecutive writes to mapped keys that share their round trips.
// The client's later commands wait for it.
type writeBatch struct {
	s *session
	// guarded writes are partial. The others replace their keys.
	guarded bool
	// sealed batches take no further command.
	sealed   bool
	writes   []batchedWrite
	attempts int
}

type batchedWrite struct {
	call     *command.Call
	request  *request
	touch    touch
	outcomes []backfill.Outcome
}

// write starts a command that may change mapped keys, or that needs them loaded and can't be sent twice.
func (s *session) write(call *command.Call) bool {
	touched := s.w.touchOf(call, s.id.DB)
	switch {
	case len(touched.uses) == 0, !touched.onlyReplaces() && !s.w.lanes.Together(call): // the latter gets CROSSSLOT
		return s.forward(call, nil)
	case !touched.onlyReplaces() && !s.mayGuard(call):
		return s.loadFirst(call, touched)
	case !s.connectFor(call):
		return false
	case touched.onlyReplaces() && s.trusted && s.own == nil:
		s.revoke(s.route, call, touched, upstream.Ignore{})
		s.send(call, s.enqueue(call))
		return true
	case s.queued > 0:
		return false
	}
	s.batch = &writeBatch{s: s, guarded: !touched.onlyReplaces(), sealed: len(s.w.keysOf(call)) > 1}
	s.batch.add(call, touched)
	return true
}

// mayGuard reports whether a partial write can run under the proxy's identity, between store.Guarded's commands.
func (s *session) mayGuard(call *command.Call) bool {
	return s.own == nil && call.Kind == command.Shared && s.fitsLane(call) && !s.backlogged() && !call.Has(command.Unguardable)
}

// revoke ends any load of the keys that the call replaces. It must reach Redis first.
func (s *session) revoke(route *upstream.Route, call *command.Call, touched touch, to upstream.Receiver) {
	keepsTTL := call.Name == "set" && call.Mentions(3, "keepttl")
	for _, use := range touched.uses {
		s.w.scratch = store.AppendRevoke(s.w.scratch[:0], use.Plan, use.Key, keepsTTL)
		route.SendBeside([]byte(use.Key), s.w.scratch, to)
	}
}

func (b *writeBatch) add(call *command.Call, touched touch) {
	b.writes = append(b.writes, batchedWrite{
		call: call.Clone(), request: b.s.enqueue(call), touch: touched, outcomes: make([]backfill.Outcome, len(touched.uses)),
	})
}

// extendBatch adds the call to the open batch, if it is of the same sort.
func (s *session) extendBatch(call *command.Call) bool {
	b, topology := s.batch, s.w.server.Topology
	if b.sealed || len(b.writes) == maxBatchWrites || !call.Writes() || call.Kind != command.Shared ||
		!s.fitsLane(call) || !call.WellFormed() {
		return false
	}
	touched := s.w.touchOf(call, s.id.DB)
	if len(touched.uses) == 0 || touched.onlyReplaces() == b.guarded {
		return false
	}
	if b.guarded {
		// One MULTI loads and settles once, so it can't hold what drops or replaces a key midway.
		dropsKey := func(role store.Role) bool { return role != store.Modify && role != store.Relative }
		first := &b.writes[0].touch
		if !s.mayGuard(call) || len(s.w.keysOf(call)) > 1 || touched.has(dropsKey) || first.has(dropsKey) ||
			topology.Group(touched.uses[0].Key) != topology.Group(first.uses[0].Key) {
			return false
		}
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
	switch {
	case !b.guarded:
		b.revokeThenSend()
	case s.trusted:
		b.sendGuarded()
	default:
		b.permitThenSend()
	}
}

// revokeThenSend is for a client whose connection can't carry the proxy's commands.
func (b *writeBatch) revokeThenSend() {
	s, left := b.s, 0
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
		s.revoke(s.w.ownRoute(s.id), write.call, write.touch, revoked)
	}
}

func (b *writeBatch) permitThenSend() {
	s, id := b.s, b.s.id
	s.background(func(ctx context.Context) func() {
		refusals := make([][]byte, len(b.writes))
		for i, write := range b.writes {
			refusals[i] = s.w.server.permits.refusal(ctx, id, write.call)
		}
		return func() {
			b.answer(refusals)
			b.sendGuarded()
		}
	})
}

// answer finishes the writes whose reply is not nil, and keeps the others.
func (b *writeBatch) answer(replies [][]byte) {
	kept := b.writes[:0]
	for i, write := range b.writes {
		if i >= len(replies) || replies[i] == nil {
			kept = append(kept, write)
			continue
		}
		write.touch.count(write.outcomes)
		write.request.Reply(replies[i])
	}
	b.writes = kept
}

func (b *writeBatch) sendGuarded() { b.sendFirst(len(b.writes)) }

func (b *writeBatch) sendFirst(count int) {
	if len(b.writes) == 0 || b.s.closed {
		return
	}
	var uses []store.Use
	for _, write := range b.writes[:count] {
		uses = append(uses, write.touch.uses...)
	}
	raw, after := b.s.w.server.Store.Guarded(uses)
	for _, write := range b.writes[:count] {
		raw = append(raw, write.call.Raw...)
	}
	probed, probes := b.writes[count-1].request.probes()
	raw = append(append(raw, probes...), after...)
	b.s.w.ownRoute(b.s.id).SendAtomic([]byte(uses[0].Key), raw, count+len(probed)+2, upstream.ReplyFunc(func(frame []byte) {
		defer b.s.contain()
		if len(probed) > 0 && frame != nil && !resp.IsError(frame) {
			takeProbes(probed, resp.Split(frame)[count+1:])
		}
		b.guardedAnswered(frame, count)
	}))
}

func (b *writeBatch) guardedAnswered(frame []byte, count int) {
	switch {
	case frame == nil:
		b.s.hangUp()
		return
	case resp.IsError(frame) && count > 1: // nothing ran; find out whose error it is
		b.sendFirst(1)
		return
	case resp.IsError(frame):
		b.answer([][]byte{frame})
		b.sendFirst(1)
		return
	}
	elements := resp.Split(frame)
	cold, replies := store.Cold(elements[0]), elements[1:count+1]
	if len(cold) == 0 {
		b.answer(replies)
		b.sendGuarded()
		return
	}
	coldOf := b.byWrite(cold)
	// A command of several keys may have been served by one that is not mapped.
	if b.sealed && !resp.HasCode(replies[0], "WRONGTYPE") {
		b.answer(replies)
		return
	}
	if b.attempts++; b.attempts > maxAttempts {
		b.answer([][]byte{errorReply(errWontStay)})
		b.attempts = 0
		b.sendGuarded()
		return
	}
	b.loadThenSend(coldOf)
}

// byWrite turns positions among all the uses into positions among each write's.
func (b *writeBatch) byWrite(positions []int) [][]int {
	each, write, first := make([][]int, len(b.writes)), 0, 0
	for _, at := range positions {
		for at >= first+len(b.writes[write].touch.uses) {
			first += len(b.writes[write].touch.uses)
			write++
		}
		each[write] = append(each[write], at-first)
	}
	return each
}

func (b *writeBatch) loadThenSend(cold [][]int) {
	b.s.background(func(context.Context) func() {
		var all touch
		var positions []int
		var outcomes []backfill.Outcome
		for i, write := range b.writes {
			for _, at := range cold[i] {
				positions = append(positions, len(all.uses)+at)
			}
			all.add(write.touch)
			outcomes = append(outcomes, write.outcomes...)
		}
		_ = all.load(positions, outcomes) // each write fails by its own outcomes
		failures := make([][]byte, len(b.writes))
		for i, write := range b.writes {
			all.uses, outcomes = all.uses[copy(write.touch.uses, all.uses):], outcomes[copy(write.outcomes, outcomes):]
			for n, outcome := range write.outcomes {
				if outcome.Err != nil && !write.touch.uses[n].KnownAbsent {
					failures[i] = errorReply(outcome.Err)
				}
			}
		}
		return func() {
			b.answer(failures)
			b.sendGuarded()
		}
	})
}
