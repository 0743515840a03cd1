package proxy

import (
	"slices"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// replay is a copy of a transaction's commands. Nothing can be put ahead of what Redis has
// queued, so to run them under a store.Guard, the proxy discards the queue and sends the copy.
type replay struct {
	raw     []byte
	count   int
	purpose upstream.Purpose
	// group is that of the keys, once there has been one.
	group  int
	keyed  bool
	opened time.Duration
	// ruledOut says that the transaction must run on its client's connection.
	ruledOut bool
}

// record copies a command that is being queued. It reports false if there will be no replay.
func (p *replay) record(s *session, call *command.Call) bool {
	if p.ruledOut = p.ruledOut || s.watching || len(s.w.rules.rules) == 0 || !call.WellFormed() ||
		!s.mayGuard(call) || !s.w.lanes.Together(call) || len(p.raw) > backlog || !s.trusted && !s.allKeysMapped(call); p.ruledOut {
		p.raw = nil
		return false
	}
	if key, ok := call.FirstKey(); ok {
		group := s.w.server.Topology.Group(resp.View(key))
		p.ruledOut = p.keyed && group != p.group
		p.group, p.keyed = group, true
	}
	if p.count == 0 {
		p.opened = s.w.loop.Now()
	}
	if call.Kind == command.Script {
		p.purpose = upstream.Scripts
	}
	p.raw, p.count = append(p.raw, call.Raw...), p.count+1
	return true
}

// allKeysMapped reports whether the call has keys, and only such as the proxy's user must have access to.
func (s *session) allKeysMapped(call *command.Call) bool {
	keys := s.w.keysOf(call)
	return len(keys) > 0 && !slices.ContainsFunc(keys, func(key command.Key) bool {
		return s.w.rules.match(s.id.DB, call.Args[key.At]) == nil
	})
}

// mayReplay is asked at EXEC. Each QUEUED is Redis's permission, for as long as any permit lasts.
func (s *session) mayReplay(tx *transaction) bool {
	return !tx.replay.ruledOut && tx.trigger == nil && len(tx.noted) == 0 && !s.w.paused() &&
		(s.trusted || s.w.loop.Now()-tx.replay.opened < permitLife)
}

// sendReplay answers r, an EXEC.
func (s *session) sendReplay(r *request, tx *transaction) {
	s.abandon(func(refusal []byte) {
		if refusal != nil {
			r.finish(refusal)
			return
		}
		b := &writeBatch{s: s, guarded: true, writes: []*batchedWrite{{tx: &tx.replay, request: r, touch: tx.touch}}}
		b.sendGuarded()
	})
}

// abandon discards the transaction whose EXEC will not be forwarded.
func (s *session) abandon(then func(refusal []byte)) {
	s.tx, s.watching = nil, false
	s.own.Send(s.w.parseAgain(resp.AppendCommand(nil, "DISCARD")), upstream.ReplyFunc(func(frame []byte) {
		defer s.contain()
		switch {
		case frame == nil:
			s.hangUp()
		case resp.IsError(frame):
			then(frame)
			s.hangUp() // its connection is still queueing
		default:
			then(nil)
		}
	}))
}
