package invalidate

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"readthrough/internal/binlog"
	"readthrough/internal/sleep"
	"readthrough/internal/store"
)

const (
	// After a burst of sweepBurst, sweeps start a second apart.
	sweepBurst = 4
	// restFactor is how many times its own duration Redis rests after a sweep.
	restFactor = 4
)

// sweeper runs a term's sweeps, one at a time. Requests that arrive meanwhile become one.
type sweeper struct {
	term   *term
	wake   chan struct{}
	passes atomic.Int64

	mu               sync.Mutex
	waiting, running *sweep
	later            map[int]postponed
}

type sweep struct {
	debt  debt
	since binlog.Position // the boundary before the earliest change that it is for
}

// postponed stands for any number of requests, by the first and the last that fall due.
type postponed struct{ first, last time.Time }

func newSweeper(t *term) *sweeper {
	return &sweeper{term: t, wake: make(chan struct{}, 1), later: map[int]postponed{}}
}

// request asks for sweeps that begin after this call.
func (s *sweeper) request(owed debt, since binlog.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(owed, since)
}

func (s *sweeper) add(owed debt, since binlog.Position) {
	if len(owed) == 0 {
		return
	}
	if s.waiting == nil {
		s.waiting = &sweep{debt{}, since}
	}
	s.waiting.since = s.waiting.since.Earlier(since)
	for plan, types := range owed {
		s.waiting.debt.add(plan, types...)
	}
	signal(s.wake)
}

// requestLater asks for a sweep that begins after a delay. Readiness does not wait for it.
func (s *sweeper) requestLater(plan int, delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := time.Now().Add(delay)
	p, known := s.later[plan]
	if !known || due.Before(p.first) {
		p.first = due
	}
	if due.After(p.last) {
		p.last = due
	}
	s.later[plan] = p
}

func (s *sweeper) run(ctx context.Context) error {
	pace := rate.NewLimiter(rate.Every(time.Second), sweepBurst)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-s.wake:
		case now := <-ticker.C:
			s.admitDue(now)
			continue
		case <-ctx.Done():
			return nil
		}
		if !sleep.For(ctx, pace.Reserve().Delay()) {
			return nil
		}
		began := time.Now()
		s.pass(ctx)
		sleep.For(ctx, restFactor*time.Since(began))
	}
}

func (s *sweeper) admitDue(now time.Time) {
	since := s.term.backlog.fenced()
	s.mu.Lock()
	defer s.mu.Unlock()
	for plan, p := range s.later {
		if p.first.After(now) {
			continue
		}
		s.add(debt{plan: nil}, since)
		if s.later[plan] = (postponed{p.last, p.last}); !p.last.After(now) {
			delete(s.later, plan)
		}
	}
}

func (s *sweeper) pass(ctx context.Context) {
	s.mu.Lock()
	current := s.waiting
	s.waiting, s.running = nil, current
	s.mu.Unlock()
	if current == nil {
		return
	}
	t, rules := s.term, store.Sweeping{}
	catalog := t.catalog.Load()
	for plan, types := range current.debt {
		rules[catalog.Plans[plan]] = types
	}
	swept := t.Store.Sweep(ctx, t.reachable(), catalog, rules)
	t.countSweep(rules, swept)
	if ctx.Err() != nil {
		return // still owed in the last checkpoint
	}
	for node, err := range swept.Failed {
		t.lose(node, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if swept.Disturbed {
		s.add(current.debt, t.backlog.fenced())
	}
	s.running = nil
	s.passes.Add(1)
}

// settled moves a position back to before the changes that still wait for a sweep, and reports whether any does.
func (s *sweeper) settled(position binlog.Position) (_ binlog.Position, sweeping bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, unfinished := range []*sweep{s.waiting, s.running} {
		if unfinished != nil {
			position, sweeping = position.Earlier(unfinished.since), true
		}
	}
	return position, sweeping
}

// owed returns every sweep that is not finished.
func (s *sweeper) owed() debt {
	s.mu.Lock()
	defer s.mu.Unlock()
	owed := debt{}
	for plan := range s.later {
		owed.add(plan)
	}
	for _, unfinished := range []*sweep{s.waiting, s.running} {
		if unfinished != nil {
			for plan, types := range unfinished.debt {
				owed.add(plan, types...)
			}
		}
	}
	return owed
}
