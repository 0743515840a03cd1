package jobs

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/command"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

// A transaction's writes reach Redis only when it commits, yet a run must see its
// own and those of the runs before it. This file gives it those replies.

func (t *transaction) remember(c *call) {
	w := &write{call: c, key: t.current.key, line: t.chain.line, run: t.current}
	t.writes = append(t.writes, w)
	for _, key := range c.keys {
		t.written[key] = append(t.written[key], w)
	}
}

// forget drops all writes but the first few.
func (t *transaction) forget(keep int) {
	for _, w := range t.writes[keep:] {
		for _, key := range w.keys {
			t.written[key] = t.written[key][:len(t.written[key])-1]
		}
	}
	t.writes = t.writes[:keep]
}

// foresee gives the reply that c would get after the writes so far.
func (t *transaction) foresee(c *call) (any, error) {
	touched := slices.ContainsFunc(c.keys, func(key string) bool { return len(t.written[key]) > 0 })
	if !touched && !c.hasEffect() && !c.Has(command.Random) {
		return t.stored(c)
	}
	switch c.Name {
	case "get":
		if writes := t.written[c.keys[0]]; isPlainSet(writes[len(writes)-1].call) {
			t.ask(c)
			return string(writes[len(writes)-1].Args[2]), nil
		}
	case "hget":
		if value, known := lastHSet(t.written[c.keys[0]], c.Args[2]); known {
			old, err := t.stored(c) // also shows whether the key is a hash
			if err == nil && value != nil {
				return value, nil
			}
			return old, err
		}
	}
	return t.rehearse(c)
}

func isPlainSet(c *call) bool {
	return c.Name == "set" && (len(c.Args) == 3 || len(c.Args) == 4 && c.Is(3, "keepttl"))
}

// lastHSet gives what HSETs made of a field: nil if nothing. It does not know after any other write.
func lastHSet(writes []*write, field []byte) (value any, known bool) {
	for _, w := range writes {
		if !w.Has(command.Pairs) || len(w.Args)%2 != 0 {
			return nil, false
		}
		for pair := range slices.Chunk(w.Args[2:], 2) {
			if bytes.Equal(pair[0], field) {
				value = string(pair[1])
			}
		}
	}
	return value, true
}

// rehearse has Redis work out the reply, on copies of the keys that last for one MULTI.
func (t *transaction) rehearse(c *call) (any, error) {
	calls, keys, err := t.leadingTo(c)
	if err != nil {
		return nil, err
	}
	t.noteRead(c)
	if t.scouting {
		t.stalled = true
		return nil, errUnfetched
	}
	if t.broken == nil && c.group == t.home {
		t.broken = t.watch(keys)
	}
	if t.broken == nil {
		t.broken = t.loadWatched(calls)
	}
	if t.broken != nil {
		return nil, t.broken
	}
	client := t.engine.Topology.Client(c.route(), t.job.DB)
	reply := c.cmd(t.ctx)
	if len(calls) == 1 && !c.hasEffect() { // a read that differs each time
		_ = client.Process(t.ctx, reply)
		return replyOf(reply)
	}
	scratch := store.Prefix + "j:" + upstream.SlotTag(c.route()) + rand.Text()
	var cmds []redis.Cmder
	unlink := []any{"UNLINK"}
	for _, key := range keys {
		cmds, unlink = append(cmds, redis.NewCmd(t.ctx, "COPY", key, scratch+key)), append(unlink, scratch+key)
	}
	for _, step := range calls {
		reply = step.cmd(t.ctx)
		for i, place := range step.places {
			reply.Args()[place.At] = scratch + step.keys[i]
		}
		cmds = append(cmds, reply)
	}
	cmds = append(cmds, redis.NewCmd(t.ctx, unlink...))
	if err := exec(t.ctx, client.TxPipeline(), cmds); redis.IsExecAbortError(err) {
		return nil, refused(cmds)
	}
	return replyOf(reply)
}

// leadingTo gives the unsent writes that c depends on, then c, and the keys of them all.
func (t *transaction) leadingTo(c *call) (calls []*call, keys []string, err error) {
	if c.hasEffect() && (len(c.keys) == 0 || c.Name == "xadd" || strings.HasSuffix(c.Name, "mpop") || c.Name == "spublish") {
		return nil, nil, unforeseeable(c)
	}
	involved := map[string]bool{}
	for at := len(t.writes); at >= 0; at-- {
		next := c
		if at < len(t.writes) {
			if next = t.writes[at].call; !slices.ContainsFunc(next.keys, func(key string) bool { return involved[key] }) {
				continue
			}
			if t.writes[at].run != t.current {
				t.needsCommit = true
				return nil, nil, errEarlier
			}
		}
		if next.Kind == command.Script && next.hasEffect() || next.Name == "spop" {
			return nil, nil, unforeseeable(next)
		}
		calls = append(calls, next)
		for _, key := range next.keys {
			involved[key] = true
		}
	}
	slices.Reverse(calls)
	return calls, slices.Collect(maps.Keys(involved)), nil
}

func unforeseeable(c *call) error {
	return fmt.Errorf("a trigger cannot use the outcome of %s, which is known only when the run commits", strings.ToUpper(c.Name))
}
