package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"readthrough/backfill"
	"readthrough/internal/source"
	"readthrough/internal/store"
)

// A job's command on a mapped key takes the way of a client's: the key is loaded
// if it is cold, and the command runs between the store's two scripts.

const loadAttempts = 5

var errNotCached = errors.New("a mapped key did not stay in Redis, so the command ran without it, and what it wrote there was dropped")

// mappedKeys is what a call does to mapped keys.
type mappedKeys struct {
	uses    []store.Use
	loaders map[*source.Plan]*backfill.Loader
	// loadErr is why the last load of them failed.
	loadErr error
}

func (e *Engine) findMapped(db int, c *call) {
	if !store.Concerns(&c.Call) {
		return
	}
	for _, place := range c.places {
		key := c.Args[place.At]
		if plan, loader := e.Mapped(db, key); plan != nil {
			if c.loaders == nil {
				c.loaders = map[*source.Plan]*backfill.Loader{}
			}
			c.loaders[plan] = loader
			for _, target := range store.AppendTargets(nil, &c.Call, key, plan) {
				entry := store.Entry{Plan: plan, Target: target}
				c.uses = append(c.uses, store.Use{Entry: entry, Role: store.RoleOf(&c.Call, place.Use, plan)})
			}
		}
	}
}

// load loads the cold keys of all the calls together, and gives one of their loadErrs.
func load(calls []*call) (err error) {
	type need struct {
		*call
		use *store.Use
	}
	var needs []need
	loaders := map[*source.Plan]*backfill.Loader{}
	for _, c := range calls {
		c.loadErr = nil
		for i := range c.uses {
			if use := &c.uses[i]; use.Role.Loads() {
				needs, loaders[use.Plan] = append(needs, need{c, use}), c.loaders[use.Plan]
			}
		}
	}
	for attempt := 1; len(needs) > 0; attempt++ {
		entries := make([]store.Entry, len(needs))
		for i, n := range needs {
			entries[i] = n.use.Entry
		}
		var again []need
		for i, outcome := range backfill.Ensure(entries, func(plan *source.Plan) *backfill.Loader { return loaders[plan] }) {
			switch needs[i].use.KnownAbsent = outcome.Absent; {
			case outcome.Err == nil && (outcome.Cached || outcome.Absent):
			case outcome.Err == nil && attempt < loadAttempts:
				again = append(again, needs[i])
			default:
				err = cmp.Or(outcome.Err, errNotCached)
				needs[i].loadErr = err
			}
		}
		needs = again
	}
	return err
}

// guard gives the commands that send w, in one MULTI if they are several.
func (e *Engine) guard(ctx context.Context, w *write) []redis.Cmder {
	w.reply, w.readiness = w.cmd(ctx), nil
	parse := func(raw []byte) *redis.Cmd { return newCmd(ctx, e.Commands().Parse(raw).Args) }
	if !slices.ContainsFunc(w.uses, func(use store.Use) bool { return !use.Role.WholeValue() }) {
		var cmds []redis.Cmder
		for _, use := range w.uses {
			cmds = append(cmds, parse(store.AppendRevoke(nil, use)))
		}
		return append(cmds, w.reply)
	}
	before, after := e.Store.Bracket(w.uses)
	if w.readiness = parse(before); after == nil {
		return []redis.Cmder{w.readiness, w.reply}
	}
	return []redis.Cmder{w.readiness, w.reply, parse(after)}
}

// blocked reports whether a key was dropped between its load and the command.
func (w *write) blocked() bool {
	if w.readiness == nil {
		return false
	}
	answers, _ := w.readiness.Int64Slice()
	return slices.Contains(answers, 0)
}
