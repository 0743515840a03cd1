package jobs

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"readthrough/internal/upstream"
)

// maxParallel is the most connections that one job uses for one piece of work.
const maxParallel = 8

// outbox collects commands into one pipeline for each node.
type outbox map[*upstream.Node]*parcel

type parcel struct {
	route string
	cmds  []redis.Cmder
}

func (o *outbox) add(topology *upstream.Topology, route string, cmds ...redis.Cmder) {
	if *o == nil {
		*o = outbox{}
	}
	node := topology.NodeFor(route)
	if (*o)[node] == nil {
		(*o)[node] = &parcel{route: route}
	}
	(*o)[node].cmds = append((*o)[node].cmds, cmds...)
}

// send leaves each command's reply or error in the command.
func (o outbox) send(ctx context.Context, topology *upstream.Topology, db int) {
	inParallel(o, func(_ *upstream.Node, p *parcel) {
		_ = exec(ctx, topology.Client(p.route, db).Pipeline(), p.cmds)
	})
}

func exec(ctx context.Context, pipeline redis.Pipeliner, cmds []redis.Cmder) error {
	_, err := pipeline.Pipelined(ctx, func(p redis.Pipeliner) error { return p.BatchProcess(ctx, cmds...) })
	return failure(err)
}

func inParallel[K comparable, V any](items map[K]V, do func(K, V)) {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	left := len(items)
	for key, item := range items {
		if left--; left == 0 {
			do(key, item) // usually the only one
			break
		}
		group.Go(func() error { do(key, item); return nil })
	}
	_ = group.Wait()
}

// write is a command with an effect, which waits to be sent with others.
type write struct {
	*call
	// key and line name the record and the step that asked for it; run is nil in a batch.
	key  string
	line int
	run  *run

	// readiness is the reply of the script before it, on a mapped key.
	reply, readiness *redis.Cmd
}

func (w *write) outcome() (any, error) {
	switch {
	case w.loadErr != nil:
		return nil, w.loadErr
	case w.blocked():
		return nil, errNotCached
	}
	return replyOf(w.reply)
}

func (w *write) failure() *StepError {
	if _, err := w.outcome(); err != nil {
		return &StepError{Key: w.key, Line: w.line, Err: err}
	}
	return nil
}

func callsOf(writes []*write) []*call {
	calls := make([]*call, len(writes))
	for i, w := range writes {
		calls[i] = w.call
	}
	return calls
}

// prepare gives the writes fresh commands, and returns them all in order.
func (e *Engine) prepare(ctx context.Context, writes []*write) (cmds []redis.Cmder) {
	for _, w := range writes {
		cmds = append(cmds, e.guard(ctx, w)...)
	}
	return cmds
}

// pipeline sends writes that need not be atomic with each other.
func (e *Engine) pipeline(ctx context.Context, db int, writes []*write) {
	if slices.ContainsFunc(writes, func(w *write) bool { return len(w.uses) > 0 }) {
		e.transact(ctx, db, writes)
		return
	}
	var out outbox
	for _, w := range writes {
		out.add(e.Topology, w.route(), e.guard(ctx, w)...)
	}
	out.send(ctx, e.Topology, db)
}

// transact sends the writes of each slot or shard as one MULTI, and then those without keys.
func (e *Engine) transact(ctx context.Context, db int, writes []*write) {
	groups := map[int][]*write{}
	for _, w := range writes {
		groups[w.group] = append(groups[w.group], w)
	}
	keyless := groups[noGroup]
	delete(groups, noGroup)
	inParallel(groups, func(_ int, writes []*write) { e.transactGroup(ctx, db, writes) })
	if len(keyless) > 0 {
		e.transactGroup(ctx, db, keyless)
	}
}

func (e *Engine) transactGroup(ctx context.Context, db int, writes []*write) {
	cmds := e.prepare(ctx, writes)
	err := exec(ctx, e.Topology.Client(writes[0].route(), db).TxPipeline(), cmds)
	if !redis.IsExecAbortError(err) {
		return
	}
	// Redis refused one command and ran none. Only the record that asked for it is to fail.
	first := writes[0]
	others := slices.IndexFunc(writes, func(w *write) bool { return w.run != first.run || w.key != first.key })
	if others < 0 {
		first.reply.SetErr(cmp.Or(refused(cmds), err))
		return
	}
	for start, end := 0, 1; start < len(writes); end++ {
		if end == len(writes) || writes[end].run != writes[start].run || writes[end].key != writes[start].key {
			e.transactGroup(ctx, db, writes[start:end])
			start = end
		}
	}
}

// refused finds the reason for an EXECABORT.
func refused(cmds []redis.Cmder) error {
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !redis.IsExecAbortError(err) {
			return err
		}
	}
	return nil
}
