package invalidate

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"readthrough/internal/binlog"
	"readthrough/internal/mapping"
	"readthrough/internal/sleep"
	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

const (
	// markLife is how long after a row change an app may repeat it on the key.
	markLife = 10 * time.Second
	// At most markBurst + marksPerSecond * markLife marks exist at once.
	marksPerSecond = 20_000
	markBurst      = 100_000

	// readAhead is how many keys may wait for their first drop before reading pauses.
	readAhead = 10_000
	// blindWait is given to a commit that has no witness. It takes microseconds unless a replica holds it up.
	blindWait = time.Second
	// lockedRounds is how many more seconds a locked witness gets, before the lock is taken for a later transaction's.
	lockedRounds = 5
)

// line carries changes from the translator through the drops and the fence.
// Each stage takes all that has gathered while it was busy, so batches grow with the load and a lone change never waits.
type line struct {
	*term
	toDrop, toFence, toOutwait *queue
	marks                      *rate.Limiter
}

func newLine(t *term) *line {
	return &line{t, newQueue(t.backlog), newQueue(t.backlog), newQueue(t.backlog), rate.NewLimiter(marksPerSecond, markBurst)}
}

// submit takes the changes of the transaction that ends at position.
func (l *line) submit(ctx context.Context, c *changes, position binlog.Position) error {
	l.backlog.advance(position, c)
	for waiting := l.toDrop.put(c); waiting > readAhead; waiting = l.toDrop.size() {
		select {
		case <-l.toDrop.taken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// dropAll drops keys as soon as their change is in the log, which is nearly always enough.
func (l *line) dropAll(ctx context.Context) error {
	for c := range l.toDrop.all(ctx) {
		catalog := l.catalog.Load()
		var marked, plain []store.Entry
		for plan, keys := range c.keys {
			switch entries := entriesOf(catalog.Plans[plan], keys); {
			case !takesRelativeWrites(catalog.Plans[plan]):
				plain = append(plain, entries...)
			case l.marks.AllowN(time.Now(), len(entries)):
				marked = append(marked, entries...)
			default:
				plain = append(plain, entries...)
				l.sweeper.requestLater(plan, markLife)
			}
		}
		for plan, rowsChanged := range c.swept {
			if rowsChanged && takesRelativeWrites(catalog.Plans[plan]) {
				l.sweeper.requestLater(plan, markLife) // in place of marks
			}
		}
		l.drop(ctx, marked, true)
		l.drop(ctx, plain, false)
		l.backlog.markDropped(c)
		l.toFence.put(c)
	}
	return nil
}

// takesRelativeWrites reports whether an app could repeat a change on a loaded value, with INCR, HINCRBY or LPUSH.
func takesRelativeWrites(plan *source.Plan) bool {
	return !plan.OwnedByRedis && plan.Type != mapping.JSON && plan.Type != mapping.JSONArray && plan.Type != mapping.Opaque
}

// fenceAll drops the keys again once their commits are visible.
func (l *line) fenceAll(ctx context.Context) error {
	for c := range l.toFence.all(ctx) {
		err := l.awaitWitnesses(ctx, c)
		l.dropAgain(ctx, c)
		if err != nil || c.blind {
			l.instruments.SlowFences.Inc()
			l.toOutwait.put(c)
		} else if ctx.Err() == nil {
			l.backlog.release(c)
		}
	}
	return nil
}

// outwaitAll is the fence for commits that a row lock could not vouch for in time, away from those that it can.
func (l *line) outwaitAll(ctx context.Context) error {
	for c := range l.toOutwait.all(ctx) {
		err := l.awaitWitnesses(ctx, c)
		for round := 1; round < lockedRounds && errors.Is(err, binlog.ErrLocked); round++ {
			err = l.awaitWitnesses(ctx, c)
		}
		if err != nil || c.blind {
			if !errors.Is(err, binlog.ErrLocked) {
				sleep.For(ctx, blindWait)
			}
			if err := l.client.AwaitReplicas(ctx); err != nil {
				return err
			}
		}
		if l.dropAgain(ctx, c); ctx.Err() == nil {
			l.backlog.release(c)
		}
	}
	return nil
}

// awaitWitnesses strikes each witness that has passed.
func (l *line) awaitWitnesses(ctx context.Context, c *changes) error {
	for ; len(c.witnesses) > 0; c.witnesses = c.witnesses[1:] {
		if err := l.await(ctx, c.witnesses[0]); err != nil {
			return err
		}
	}
	if c.latest != nil {
		if err := l.await(ctx, c.latest); err != nil {
			return err
		}
		c.latest = nil
	}
	return nil
}

func (l *line) await(ctx context.Context, witness *binlog.Witness) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return l.client.Await(ctx, witness)
}

func (l *line) dropAgain(ctx context.Context, c *changes) {
	owed := debt{}
	for plan := range c.swept {
		owed.add(plan)
	}
	l.sweeper.request(owed, l.backlog.since(c))
	catalog := l.catalog.Load()
	entries := make([]store.Entry, 0, c.size)
	for plan, keys := range c.keys {
		entries = append(entries, entriesOf(catalog.Plans[plan], keys)...)
	}
	l.drop(ctx, entries, false)
}

func entriesOf(plan *source.Plan, keys map[source.Target]struct{}) []store.Entry {
	entries := make([]store.Entry, 0, len(keys))
	for target := range keys {
		entries = append(entries, store.Entry{Plan: plan, Target: target})
	}
	return entries
}

// drop works on all nodes at once. One that fails is lost, and gets its drops from the replay after its return.
func (l *line) drop(ctx context.Context, entries []store.Entry, markChanged bool) {
	byNode := map[*upstream.Node][]store.Entry{}
	for _, entry := range entries {
		node := l.Store.NodeFor(entry.Key)
		byNode[node] = append(byNode[node], entry)
	}
	var drops sync.WaitGroup
	for node, entries := range byNode {
		if !l.isLost(node) {
			drops.Go(func() {
				removed, err := l.Store.Drop(ctx, entries, markChanged)
				l.countRemoved(removed)
				if err != nil && ctx.Err() == nil {
					l.lose(node, err)
				}
			})
		}
	}
	drops.Wait()
}
