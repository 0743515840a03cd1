package proxy

import (
	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// replyMode is the state of CLIENT REPLY. Redis is never told: it goes on
// replying, so that replies stay matched to commands, and the proxy drops them.
type replyMode uint8

const (
	replyOn replyMode = iota
	replyOff
	replySkip
)

// next reports whether the next command's reply is dropped.
func (m *replyMode) next() (muted bool) {
	muted = *m != replyOn
	if *m == replySkip {
		*m = replyOn
	}
	return muted
}

func (s *session) setReplyMode(call *command.Call) bool {
	mode := replyOn
	switch {
	case call.Is(2, "off") || call.Is(2, "skip") && s.replyMode == replyOff:
		mode = replyOff
	case call.Is(2, "skip"):
		mode = replySkip
	case !call.Is(2, "on"):
		return s.forward(call, nil)
	}
	// ON changes nothing there, and is refused whenever the real command would be.
	trial := s.w.parseAgain(resp.AppendCommand(nil, "CLIENT", "REPLY", "ON"))
	trial.Info = s.w.commands.Ping()
	return s.forward(trial, func(r *request) {
		r.hold().then = func(frame []byte) {
			if !resp.IsError(frame) {
				s.replyMode, r.muted = mode, mode != replyOn
			}
			r.finish(frame)
		}
	})
}

// handOverReplyMode tells Redis after all, as a tunnel can't drop replies.
func (s *session) handOverReplyMode() {
	if s.replyMode != replyOn && s.tx == nil && (s.id.RESP3 || !s.own.Listening()) {
		s.own.Tunnel(resp.AppendCommand(nil, "CLIENT", "REPLY", map[replyMode]string{replyOff: "OFF", replySkip: "SKIP"}[s.replyMode]))
	}
	s.replyMode = replyOn
}

// subscribe forwards a command whose confirmations are pushes, which CLIENT REPLY does not silence.
func (s *session) subscribe(call *command.Call) bool {
	return s.forward(call, func(r *request) {
		muted := r.muted
		r.then = func(frame []byte) {
			r.muted = muted && resp.IsError(frame)
			r.finish(frame)
		}
	})
}

// monitor forwards MONITOR, or opens a tunnel for what may have no reply, as a second MONITOR has none.
func (s *session) monitor(call *command.Call) bool {
	if s.queued > 0 {
		return false
	}
	if call.Kind == command.Monitor && (s.own == nil || !s.own.Listening()) {
		return s.forward(call, nil)
	}
	s.tunnelled = true
	return false
}
