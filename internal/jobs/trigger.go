package jobs

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// An async job's queue is full at either of these. Further writes then wait, as under a sync job.
	maxQueued      = 10_000
	maxQueuedBytes = 64 << 20

	// maxTogether is the most runs in one transaction.
	maxTogether = 500
	// settleTimeout is how long runs that were taken together may take.
	settleTimeout = 10 * time.Second
	// After patientConflicts in a row, fewer runs go together, to find the one that watches a busy key.
	patientConflicts = 8
)

// run is a triggered job on its way through the queue.
type run struct {
	*Event
	started time.Time
	waiter  *waiter // nil if nobody waits
	err     error
}

func (r *run) size() int { return len(r.key) + len(r.snapshot) }

// waiter calls done when the last of one write's runs has ended.
type waiter struct {
	left atomic.Int32
	done func()
}

// Trigger starts the runs for the events of one write. If it reports true, the
// write's reply must wait until done is called, which happens on another goroutine.
func (e *Engine) Trigger(events []*Event, done func()) (wait bool) {
	w, now := &waiter{done: done}, time.Now()
	w.left.Store(1)
	for _, event := range events {
		s, r := e.state(event.Job), &run{Event: event, started: now}
		s.instruments.Queued.Inc()
		s.mu.Lock()
		if event.Job.Sync() || s.status.Queued >= maxQueued || s.bytes >= maxQueuedBytes {
			r.waiter = w
			w.left.Add(1)
		}
		s.queue = append(s.queue, r)
		s.status.Queued++
		s.bytes += r.size()
		if !s.working {
			s.working = true
			go e.work(s)
		}
		s.mu.Unlock()
	}
	return w.left.Add(-1) > 0
}

// work takes together whatever has gathered while the last transaction was under
// way. So runs in one proxy never conflict with each other, and a lone one never waits.
func (e *Engine) work(s *state) {
	for runs := s.take(); len(runs) > 0; runs = s.take() {
		ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
		e.readValues(ctx, runs)
		e.settle(ctx, s, slices.DeleteFunc(runs, func(r *run) bool {
			if r.err != nil {
				s.finish(r)
			}
			return r.err != nil
		}), noGroup)
		cancel()
	}
}

// take gives the next runs, all of one version of the job. With none, the worker must end.
func (s *state) take() []*run {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for count < min(len(s.queue), maxTogether) && s.queue[count].Job == s.queue[0].Job {
		count++
	}
	runs := slices.Clone(s.queue[:count])
	clear(s.queue[:count])
	s.queue, s.working = s.queue[count:], count > 0
	return runs
}

func (s *state) finish(r *run) {
	s.count(r.Job, r.started, r.err)
	s.instruments.Queued.Dec()
	s.mu.Lock()
	s.status.Queued--
	s.bytes -= r.size()
	s.mu.Unlock()
	if r.waiter != nil && r.waiter.left.Add(-1) == 0 {
		r.waiter.done()
	}
}

func (r *run) fail(err error) {
	if r.err == nil {
		r.err = &StepError{Key: r.key, Line: r.Job.Line, Err: err}
	}
}

// readValues reads the keys of the runs that have no snapshot.
func (e *Engine) readValues(ctx context.Context, runs []*run) {
	var records []*record
	owners := map[*record]*run{}
	for _, r := range runs {
		if !r.useSnapshot() {
			records, owners[&r.record] = append(records, &r.record), r
		}
	}
	if err := e.read(ctx, runs[0].Job, records, func(r *record, err error) { owners[r].fail(err) }); err != nil {
		for _, r := range owners {
			r.fail(err)
		}
	}
}

// settle finishes runs in order, in as few transactions as it can. Only the
// worker's own call, which has no home yet, uses and renews s.habit.
func (e *Engine) settle(ctx context.Context, s *state, runs []*run, home int) {
	elsewhere := map[int][]*run{}
	for size, conflicts := len(runs), 0; len(runs) > 0; {
		tx := &transaction{engine: e, ctx: ctx, job: runs[0].Job, home: home}
		var usual habit
		if home == noGroup && s.habit.job == tx.job {
			usual = s.habit
		}
		taken, err := tx.execute(runs[:min(size, len(runs))], usual)
		if home == noGroup {
			s.habit = tx.habit(taken, usual)
		}
		_, wasRefused := errors.AsType[refusedError](err)
		switch {
		case errors.Is(err, errConflict) && ctx.Err() == nil:
			s.instruments.Conflicts.Inc()
			if conflicts++; conflicts > patientConflicts {
				size = max(1, taken/2)
			}
		case wasRefused && taken > 1: // only the run with that command is to fail
			size = taken / 2
		default:
			if err != nil && conflicts > 0 && ctx.Err() != nil {
				err = errConflict
			}
			s.conclude(runs[:taken], tx, err, elsewhere)
			runs, size, conflicts = runs[taken:], 2*taken, 0
		}
		tx.close()
		backOff(conflicts)
	}
	inParallel(elsewhere, func(group int, runs []*run) { e.settle(ctx, s, runs, group) })
}

// conclude finishes a transaction's runs, except for those that belong in another group.
func (s *state) conclude(runs []*run, tx *transaction, err error, elsewhere map[int][]*run) {
	for _, r := range runs {
		if group, moved := tx.moved[r]; moved && err == nil {
			elsewhere[group] = append(elsewhere[group], r)
			continue
		}
		if err != nil {
			r.fail(err)
		}
		s.finish(r)
	}
}

// backOff keeps proxies that go on defeating each other out of step.
func backOff(conflicts int) {
	const immediate, unit, longest = 3, 50 * time.Microsecond, 7
	if conflicts > immediate {
		time.Sleep(rand.N(unit << min(conflicts-immediate, longest)))
	}
}
