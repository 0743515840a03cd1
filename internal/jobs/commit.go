package jobs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"
)

// fetch sends reads, those at home behind a WATCH of their keys.
func (t *transaction) fetch(reads map[string]*call) error {
	if err := t.loadWatched(slices.Collect(maps.Values(reads))); err != nil {
		return err
	}
	var keys []string
	var atHome []redis.Cmder
	var abroad outbox
	for name, c := range reads {
		cmd := c.cmd(t.ctx)
		t.replies[name] = &fetched{call: c, reply: cmd}
		if c.group == t.home && c.group != noGroup {
			keys, atHome = append(keys, c.keys...), append(atHome, cmd)
		} else {
			abroad.add(t.engine.Topology, c.route(), cmd)
		}
	}
	if len(keys) > 0 {
		if err := t.watch(keys, atHome...); err != nil {
			return err
		}
	}
	abroad.send(t.ctx, t.engine.Topology, t.job.DB)
	return nil
}

// glance sends one read without a WATCH, and reports whether it was answered.
func (t *transaction) glance(reads map[string]*call) bool {
	for name, c := range reads {
		t.replies[name] = &fetched{call: c, reply: c.cmd(t.ctx)}
		if failure(t.engine.Topology.Client(c.route(), t.job.DB).Process(t.ctx, t.replies[name].reply)) != nil {
			return false
		}
	}
	return true
}

// loadWatched watches mapped keys before it loads them, so that one which is dropped
// again is a conflict and does not read as missing. A fill is a conflict too, once.
func (t *transaction) loadWatched(calls []*call) error {
	var keys []string
	for _, c := range calls {
		if len(c.uses) > 0 && c.group == t.home {
			keys = append(keys, c.keys...)
		}
	}
	if len(keys) > 0 {
		if err := t.watch(keys); err != nil {
			return err
		}
	}
	if err := load(calls); err != nil {
		return refusedError{err}
	}
	return nil
}

// watch sends a WATCH and some reads in one pipeline. A read's own error is left in it.
func (t *transaction) watch(keys []string, reads ...redis.Cmder) error {
	if t.conn == nil {
		t.conn = t.engine.Topology.NodeFor(keys[0]).Client(t.job.DB).Conn()
	}
	args := []any{"WATCH"}
	for _, key := range keys {
		args = append(args, key)
	}
	t.watching = true
	cmds := append([]redis.Cmder{redis.NewCmd(t.ctx, args...)}, reads...)
	_ = exec(t.ctx, t.conn.Pipeline(), cmds)
	for i, cmd := range cmds {
		switch err := t.asConflict(failure(cmd.Err())); {
		case err != nil && !isReply(err):
			return err
		case err != nil && i == 0:
			return refusedError{err}
		}
	}
	return nil
}

// asConflict makes errConflict of the errors after which a new attempt is safe and may succeed.
func (t *transaction) asConflict(err error) error {
	switch {
	case errors.Is(err, redis.TxFailedErr):
	case redis.HasErrorPrefix(err, "MOVED "), redis.HasErrorPrefix(err, "ASK "), redis.HasErrorPrefix(err, "TRYAGAIN "):
		t.engine.Topology.Refresh()
	default:
		return err
	}
	return errConflict
}

// commit writes at home if nothing watched has changed, and after that everywhere else.
func (t *transaction) commit() error {
	if err := load(callsOf(t.writes)); err != nil {
		return refusedError{err}
	}
	var atHome, abroad []*write
	for _, w := range t.writes {
		if t.watching && w.group == t.home {
			atHome = append(atHome, w)
		} else {
			abroad = append(abroad, w)
		}
	}
	if t.watching {
		if err := t.commitAtHome(atHome); err != nil {
			return err
		}
	}
	t.engine.transact(t.ctx, t.job.DB, abroad)
	for _, w := range t.writes {
		if err := w.failure(); err != nil && w.run.err == nil {
			w.run.err = err
		}
	}
	return nil
}

func (t *transaction) commitAtHome(writes []*write) error {
	// The PING gives EXEC something to run even without writes, and fails only if EXEC ran nothing.
	ping := redis.NewCmd(t.ctx, "PING")
	cmds := append(t.engine.prepare(t.ctx, writes), ping)
	err := exec(t.ctx, t.conn.TxPipeline(), cmds)
	t.watching = ping.Err() != nil && !errors.Is(err, redis.TxFailedErr)
	if ping.Err() == nil {
		return nil
	}
	if !redis.IsExecAbortError(err) {
		return t.asConflict(ping.Err())
	}
	if err = t.asConflict(cmp.Or(refused(cmds), err)); isReply(err) {
		return refusedError{err}
	}
	return err
}

func (t *transaction) close() {
	if t.watching {
		t.conn.Do(context.WithoutCancel(t.ctx), "UNWATCH")
	}
	if t.conn != nil {
		_ = t.conn.Close()
	}
}
