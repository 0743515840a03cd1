package proxy

import (
	"bytes"
	"slices"

	"readthrough/internal/resp"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

// ask sends the read of one key with no check, as its reply is likely to settle it.
func (l *lookup) ask(route *upstream.Route) {
	l.asked = true
	route.Send(l.call, l.receiver(func(frame []byte) {
		if !l.settledBy(frame) {
			l.asIs = bytes.Clone(frame)
			l.loaded()
			return
		}
		l.items[0].outcome.Err = nil // it did not need the load
		l.items[0].rule.learn(false)
		l.deliver(frame)
	}))
}

func (l *lookup) settledBy(reply []byte) bool {
	rule := l.items[0].rule
	return resp.IsError(reply) || len(l.items) == 1 && proofOf(l.call, rule).holds(reply, rule)
}

// check runs the read in one MULTI with the question whether Redis had its keys.
// A value that was loaded and not stored stands in under a scratch name.
func (l *lookup) check(route *upstream.Route) {
	if len(l.items) == 0 {
		route.Send(l.call, l.receiver(l.finish))
		return
	}
	var raw []byte
	var asked []*item
	var entries []store.Entry
	var made map[string]bool
	args, scratch, count := l.call.Args, []string{"UNLINK"}, 0
	for i := range l.items {
		switch it := &l.items[i]; {
		case it.outcome.Absent || it.outcome.Err != nil:
		case it.outcome.Items == nil || it.outcome.Cached:
			asked, entries = append(asked, it), append(entries, it.entry)
		default:
			name := store.ScratchKey(it.entry.Key)
			if made == nil {
				made, args = map[string]bool{}, slices.Clone(args)
			}
			if !made[name] {
				made[name] = true
				raw, scratch, count = store.AppendScratch(raw, it.entry, it.outcome.Items), append(scratch, name), count+1
			}
			args[it.at] = []byte(name)
		}
	}
	readinessAt := count
	raw = resp.AppendCommand(l.s.w.server.Store.AppendReadiness(raw, entries, l.scriptInFull), args...)
	if count += 2; len(scratch) > 1 {
		raw, count = resp.AppendCommand(raw, scratch...), count+1
	}
	route.SendAtomic([]byte(l.items[0].entry.Key), raw, count, l.receiver(func(frame []byte) {
		if resp.IsError(frame) {
			l.refused(frame, len(scratch) > 1)
			return
		}
		elements := resp.Split(frame)
		l.checked(asked, elements[readinessAt], elements[readinessAt+1])
	}))
}

func (l *lookup) receiver(take func(frame []byte)) upstream.Receiver {
	return upstream.ReplyFunc(func(frame []byte) {
		defer l.s.contain()
		if frame == nil {
			l.s.hangUp()
		} else {
			take(frame)
		}
	})
}

// refused goes on without MULTI, in which a full Redis 7.0 takes not even reads. Later ones refuse only a scratch value.
func (l *lookup) refused(frame []byte, needsScratch bool) {
	switch {
	case !resp.HasCode(frame, "OOM") || needsScratch:
		l.finish(frame)
	case l.attempts == 0:
		l.load()
	default:
		l.s.w.ownRoute(l.s.id).Send(l.call, l.receiver(l.finish))
	}
}

func (l *lookup) checked(asked []*item, readiness, reply []byte) {
	switch {
	case resp.HasCode(readiness, "NOSCRIPT") && !l.scriptInFull:
		l.scriptInFull = true
		l.check(l.s.w.ownRoute(l.s.id))
		return
	case l.settledBy(reply):
		l.items[0].rule.learn(false)
		l.deliver(reply)
		return
	case resp.IsError(readiness):
		l.finish(readiness)
		return
	}
	ready, anyCold := true, false
	for i, answer := range resp.Elements(readiness) {
		it := asked[i]
		it.outcome.Cached = store.IsReady(answer)
		it.cold = !it.outcome.Cached && it.outcome.Items == nil
		ready, anyCold = ready && it.outcome.Cached, anyCold || it.cold
	}
	switch {
	case ready:
		l.finish(reply)
	case anyCold:
		l.asIs = bytes.Clone(reply)
		l.load()
	default: // dropped again already
		l.loaded()
	}
}
