package proxy

import (
	"bytes"

	"readthrough/backfill"
	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/store"
)

// lookup sees one read through whose reply did not prove a hit: it has the
// keys loaded, and then has the reply computed again (render.go, reread.go).
type lookup struct {
	s     *session
	call  *command.Call
	items []item
	// asIs is Redis's reply with nothing loaded; nil until there is one.
	asIs []byte
	// request gets the reply, unless the lookup is part of a split read.
	request *request
	part    func(frame []byte, outcome backfill.Outcome)

	loading, attempts int
	scriptInFull      bool
	// asked says that the read has been sent with no check, after its load.
	asked bool
	// unasked is set while Redis has not seen the read.
	unasked *unaskedReads

	// The usual lookup needs no memory beyond this.
	room struct {
		call    command.Call
		args    [3][]byte
		items   [1]item
		request backfill.Request
	}
}

// item is one mapped key of a lookup.
type item struct {
	lookup *lookup
	rule   *rule
	entry  store.Entry
	// at is the key's position among the arguments.
	at      int
	outcome backfill.Outcome
	// cold says that Redis was last seen without it.
	cold bool
}

func (r *request) newLookup(asIs []byte) *lookup {
	l := r.s.newLookup(r.raw, asIs)
	l.request = r
	return l
}

func (s *session) newLookup(raw, asIs []byte) *lookup {
	l := new(lookup)
	l.begin(s, raw, asIs)
	return l
}

// begin keeps the raw command, which must not change until it is answered.
func (l *lookup) begin(s *session, raw, asIs []byte) {
	l.s, l.asIs = s, bytes.Clone(asIs)
	l.room.call.Args = l.room.args[:0]
	l.call, l.items = s.w.commands.ParseInto(&l.room.call, raw), l.room.items[:0]
	for _, key := range s.w.keysOf(l.call) {
		name := l.call.Args[key.At]
		if rule := s.w.rules.match(s.id.DB, name); rule != nil && !rule.passive {
			entry := store.Entry{Plan: rule.Plan, Target: store.FirstTarget(l.call, name, rule.Plan)}
			l.items = append(l.items, item{lookup: l, rule: rule, entry: entry, at: key.At, cold: true})
		}
	}
}

// start goes the way that is likely to be shorter.
func (l *lookup) start() {
	if l.asIs != nil && len(l.items) == 1 && l.items[0].rule.doubt.Load() == 0 {
		l.load()
	} else {
		l.check(l.s.w.ownRoute(l.s.id))
	}
}

func (l *lookup) load() {
	if l.s.streaming = true; l.s.corked {
		l.s.wake()
	}
	if l.attempts++; l.attempts > maxAttempts {
		l.items[0].outcome.Err = errWontStay
		l.finish(errorReply(errWontStay))
		return
	}
	for i := range l.items {
		if it := &l.items[i]; it.cold {
			request := &l.room.request
			if request.For != nil {
				request = new(backfill.Request)
			}
			request.Entry, request.For = it.entry, it
			l.loading++
			l.s.w.load(it.rule, request)
		}
	}
}

// take is given the outcome of the item's load.
func (it *item) take(outcome backfill.Outcome) {
	l := it.lookup
	defer l.s.contain()
	outcome.Waited = outcome.Waited || it.outcome.Waited
	it.outcome, it.cold = outcome, false
	if l.loading--; l.unasked != nil {
		l.s.heldBytes += it.loadedBytes()
		l.unasked.advance()
	} else if l.loading == 0 {
		l.loaded()
	}
}

func (it *item) loadedBytes() (size int) {
	for _, text := range it.outcome.Items {
		size += len(text)
	}
	return size
}

func (l *lookup) loaded() {
	only := &l.items[0]
	for _, it := range l.items {
		if it.outcome.Err != nil && !it.rule.MissOnError {
			l.finish(errorReply(it.outcome.Err))
			return
		}
	}
	if len(l.items) == 1 {
		if l.asIs != nil && (only.outcome.Absent || only.outcome.Err != nil) {
			l.finish(l.asIs)
			return
		}
		if l.rendered() {
			return
		}
		if only.outcome.Cached && !l.asked && proofOf(l.call, only.rule) != provedByNothing {
			l.ask(l.s.w.ownRoute(l.s.id))
			return
		}
	}
	l.check(l.s.w.ownRoute(l.s.id))
}

// rendered answers a read of one key from the value just loaded, if it can.
func (l *lookup) rendered() bool {
	only := &l.items[0]
	frame := render(l.s.w.scratch[:0], l.call, only, l.s.id.RESP3)
	if frame != nil {
		l.s.w.scratch = frame
		l.finish(frame)
		only.outcome.Buffers.Recycle()
		// The lookups of a cold run's pipeline are collected together.
		only.outcome, l.room.request.Outcome = backfill.Outcome{}, backfill.Outcome{}
	}
	return frame != nil
}

// finish answers a read that the reply alone could not have settled.
func (l *lookup) finish(frame []byte) {
	for _, it := range l.items {
		it.rule.learn(!it.outcome.Waited && it.outcome.Err == nil)
	}
	l.deliver(frame)
}

func (l *lookup) deliver(frame []byte) {
	var overall backfill.Outcome
	for _, it := range l.items {
		overall.Waited = overall.Waited || it.outcome.Waited
		if it.outcome.Err != nil {
			overall.Err = it.outcome.Err
		}
		it.rule.noteColdness(it.outcome.Cached && it.outcome.Items != nil)
		if l.part == nil && (l.attempts > 0 || !resp.IsError(frame)) {
			it.rule.count(it.outcome)
		}
	}
	if l.part != nil {
		l.part(frame, overall)
		return
	}
	if !overall.Waited && overall.Err == nil && !resp.IsError(frame) {
		// What a field rule's note says runs out with no change in Redis, so it is looked up again.
		if tickets := l.request.tickets; len(tickets) > 0 && l.request.rule.Field != nil {
			tickets[0].Once()
		}
		l.request.keepHot(frame)
	}
	l.request.finish(frame)
}
