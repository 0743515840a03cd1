package invalidate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"readthrough/internal/binlog"
	"readthrough/internal/sleep"
	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

// term is one unbroken spell of leading a group, over one binlog connection and one set of Redis nodes.
type term struct {
	*Feed
	group   *group
	catalog atomic.Pointer[source.Catalog]
	ledgers []store.Ledger
	backlog *backlog
	sweeper *sweeper

	cancel context.CancelFunc
	ended  chan struct{}
	err    error // why it ended

	mu      sync.Mutex
	lost    map[*upstream.Node]loss
	pending []sample // ends of the log that the feed has not reached, oldest first
	started bool
}

type sample struct {
	at   time.Time
	head binlog.Position
}

// startTerm reads the ledgers, puts the group on record, and starts the work.
func (f *Feed) startTerm(ctx context.Context, g *group, catalog *source.Catalog) (*term, error) {
	t := &term{Feed: f, group: g, ledgers: f.Store.Ledgers(g.dbs), lost: map[*upstream.Node]loss{}, ended: make(chan struct{})}
	t.catalog.Store(catalog)
	t.sweeper = newSweeper(t)
	keepers := make([]*keeper, len(t.ledgers))
	for i, ledger := range t.ledgers {
		keepers[i] = t.newKeeper(ledger)
	}
	from, err := t.resume(ctx, keepers)
	if err != nil {
		for _, k := range keepers {
			k.conn.Close()
		}
		return nil, err
	}

	ctx, t.cancel = context.WithCancel(ctx)
	work, ctx := errgroup.WithContext(ctx)
	start := func(job func(context.Context) error) { work.Go(func() error { return job(ctx) }) }
	for _, k := range keepers {
		start(k.run)
	}
	start(t.sweeper.run)
	start(t.watchNodes)
	if g.follows() {
		f.Log.Info("following the binlog", "position", from.String())
		line := newLine(t)
		start(func(ctx context.Context) error { return t.follow(ctx, from, line) })
		start(line.dropAll)
		start(line.fenceAll)
		start(line.outwaitAll)
		start(t.measureLag)
	}
	go func() {
		t.err = work.Wait()
		close(t.ended)
	}()
	return t, nil
}

// resume returns the earliest position that any reachable ledger needs, and requests the sweeps that they need.
func (t *term) resume(ctx context.Context, keepers []*keeper) (from binlog.Position, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	fallback := t.group.head
	if t.group.follows() && t.known.server == t.group.serverID {
		fallback = t.known.position
	} else if anchor := t.anchor.Load(); t.group.follows() && anchor != nil && anchor.server == t.group.serverID {
		fallback = anchor.position
	}
	records := make([][]record, len(keepers))
	t.eachKeeper(ctx, keepers, func(ctx context.Context, i int) (err error) {
		records[i], err = keepers[i].records(ctx)
		return err
	})
	owed := debt{}
	for i, k := range keepers {
		if !t.isLost(k.ledger.Node) {
			if needs := resume(k.ours, records[i], fallback, owed); from.IsZero() || needs.Before(from) {
				from = needs
			}
		}
	}
	if !t.group.follows() {
		from = binlog.Position{}
	}
	t.backlog = newBacklog(from)
	t.pending = []sample{{time.Now().Add(-t.lag()), t.group.head}}
	t.sweeper.request(owed, from)
	t.eachKeeper(ctx, keepers, func(ctx context.Context, i int) error { return keepers[i].update(ctx) })
	if len(t.reachable()) == 0 {
		return from, t.anyLoss()
	}
	return from, nil
}

// eachKeeper runs a step for all reachable ledgers at once, and loses the nodes on which it fails.
func (t *term) eachKeeper(ctx context.Context, keepers []*keeper, step func(context.Context, int) error) {
	ctx, cancel := context.WithTimeout(ctx, 2*tick)
	defer cancel()
	var steps sync.WaitGroup
	for i, k := range keepers {
		if !t.isLost(k.ledger.Node) {
			steps.Go(func() {
				if err := step(ctx, i); err != nil {
					t.lose(k.ledger.Node, err)
				}
			})
		}
	}
	steps.Wait()
}

func (t *term) stop() {
	t.cancel()
	<-t.ended
}

// follow reads the log. After a gap it goes on from the end, and everything is in doubt.
func (t *term) follow(ctx context.Context, from binlog.Position, line *line) error {
	for {
		translator, err := newTranslator(ctx, t, line)
		if err != nil {
			return err
		}
		gap := t.client.Follow(ctx, t.group.server, from, translator)
		if !errors.Is(gap, binlog.ErrGap) {
			return gap
		}
		t.instruments.Gaps.Inc()
		t.Log.Warn("sweeping every rule, because changes were missed", "error", gap)
		if from, err = t.head(ctx); err != nil {
			return err
		}
		if !t.skipped(ctx, from, line) {
			return ctx.Err()
		}
	}
}

// skipped makes up for the part of the log before head.
func (t *term) skipped(ctx context.Context, head binlog.Position, line *line) bool {
	all := newChanges()
	all.sweepAll(t.group)
	t.backlog.restart() // after a reset of the log, old positions look like the future
	t.mu.Lock()
	t.pending = []sample{{time.Now(), head}}
	t.mu.Unlock()
	return line.submit(ctx, all, head) == nil && sleep.For(ctx, startingPoll)
}

func (t *term) head(ctx context.Context) (binlog.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*askTimeout) // a huge commit holds the log meanwhile
	defer cancel()
	return t.client.Head(ctx, t.group.server)
}

// measureLag notes where the log ends at each tick, so that lag needs no agreement between clocks.
func (t *term) measureLag(ctx context.Context) error {
	for sleep.For(ctx, tick) {
		head, err := t.head(ctx)
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.pending = append(t.pending, sample{time.Now(), head})
		t.mu.Unlock()
	}
	return nil
}

func (t *term) status() status {
	// In the order in which work is handed on, so that none is missed in between.
	dropped, fenced := t.backlog.dropped(), t.backlog.fenced()
	settled, sweeping := t.sweeper.settled(fenced)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.started = t.started || !sweeping || t.sweeper.passes.Load() > 0
	s := status{Started: t.started, Partial: len(t.lost) > 0}
	if t.backlog.confirmed.Load() {
		s.Settled = settled
		t.pending = slices.DeleteFunc(t.pending, func(p sample) bool { return !dropped.Before(p.head) })
	}
	if t.group.follows() && len(t.pending) > 0 {
		s.Lag = time.Since(t.pending[0].at)
	}
	for _, loss := range t.lost {
		s.Lag = max(s.Lag, time.Since(loss.at))
	}
	return s
}

// checkpoint returns what can be vouched for, or false while that is nothing.
func (t *term) checkpoint(rules ruleSet) (checkpoint, bool) {
	c := checkpoint{Position: t.backlog.fenced(), Owed: map[string][]string{}}
	owed := t.sweeper.owed() // after the position: a sweep is requested before its position passes
	for _, claim := range rules.Claims {
		if types, ok := owed[claim.plan]; ok {
			c.Owed[claim.ID] = types
		}
	}
	return c, !t.group.follows() || !c.Position.IsZero()
}
