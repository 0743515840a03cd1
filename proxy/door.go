package proxy

import (
	"bytes"

	"readthrough/internal/netloop"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

const protectedModeDenial = "DENIED readthrough is running in protected mode: Redis asks for no password, " +
	"so only clients on the loopback interface are accepted. Set a password in Redis, " +
	"or start readthrough with --no-protected-mode if this network is trusted."

// askAtDoor holds the session until Redis has said whether a new connection
// needs a password. A lane can't tell: it stays let in after one is set.
func (s *session) askAtDoor() {
	w := s.w
	if len(w.atDoor) == 0 {
		w.loop.Defer(netloop.Func(w.knock))
	}
	w.atDoor = append(w.atDoor, s)
	s.holds++
}

// knock asks once for all who are waiting. RESET makes the lane as a new connection is.
func (w *worker) knock() {
	var refusal []byte
	sessions := w.atDoor
	w.atDoor = nil
	door := w.lanes.Route(upstream.Identity{Locked: true}, upstream.Commands)
	door.SendBeside(nil, resp.AppendCommand(nil, "RESET"), upstream.ReplyFunc(func(frame []byte) {
		if frame != nil && resp.IsError(frame) {
			refusal = bytes.Clone(frame)
		}
	}))
	door.SendBeside(nil, resp.AppendCommand(nil, "PING"), upstream.ReplyFunc(func(frame []byte) {
		for _, s := range sessions {
			if frame == nil {
				s.conn.Write(refusal) // Redis may have said why it hangs up
				s.hangUp()
			} else {
				s.enter(resp.HasCode(frame, "NOAUTH"), refusal == nil)
			}
		}
	}))
}

// enter acts on the door's answer. When it is not certain, the client gets a
// connection of its own, on which Redis decides.
func (s *session) enter(needsPassword, certain bool) {
	if s.stranger && !needsPassword {
		s.w.server.Metrics.Refused(refusedProtected).Inc()
		s.conn.Write(resp.Error(protectedModeDenial))
		s.hangUp()
	}
	s.become(upstream.Identity{Locked: needsPassword || !certain})
	s.known, s.stranger = true, false
	s.guard = resp.Guard{BeforeAuth: needsPassword}
	s.holds--
	s.retry()
}
