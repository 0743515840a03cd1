package proxy

import (
	"context"
	"time"

	"readthrough/internal/netloop"
)

// Drain closes each client once its commands are answered and its transaction is
// over, and returns when none is left and their jobs have run, or ctx ends. The listener must be closed first.
func (s *Server) Drain(ctx context.Context) {
	s.onWorkers(func(w *worker) { w.draining = true })
	for s.clients.Load() > 0 && ctx.Err() == nil {
		time.Sleep(netloop.TickInterval)
	}
	for s.jobs.Queued() > 0 && ctx.Err() == nil {
		time.Sleep(netloop.TickInterval)
	}
}

func (s *session) drain() {
	if s.tx == nil && !s.watching && (s.conn.Unconsumed() == 0 || s.blocked > 0) {
		s.deaf = true
		s.Ended()
	}
}
