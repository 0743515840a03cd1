package proxy

import (
	"bytes"
	"slices"

	"readthrough/internal/command"
	"readthrough/internal/jobs"
	"readthrough/internal/netloop"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// trigger stands between the reply to a write, or to an EXEC, and its client, and
// starts the jobs that name the written keys.
//
// A job should see the value that the write left, though another write may follow
// at once. So a read of the key, the probe, goes right behind the write, in the
// same MULTI where the client's identity allows.
type trigger struct {
	writes []triggeringWrite
	sync   bool
	exec   bool

	request *request
	reply   []byte
	// awaited counts the reply and the probes that are still out.
	awaited int
}

type triggeringWrite struct {
	call   *command.Call
	events []*jobs.Event
	// In a transaction: the write's place in EXEC's reply, and the events whose probes follow it.
	at     int
	probed []*jobs.Event
}

func (t *trigger) add(write triggeringWrite) {
	t.writes = append(t.writes, write)
	t.sync = t.sync || slices.ContainsFunc(write.events, func(event *jobs.Event) bool { return event.Job.Sync() })
}

// eventsOf is all that a write costs when no trigger names its keys.
func (w *worker) eventsOf(call *command.Call, db int) []*jobs.Event {
	if !w.rules.jobs.HasTriggers() || !call.Writes() || !call.WellFormed() {
		return nil
	}
	return w.rules.jobs.Events(db, call, w.keysOf(call))
}

// triggering starts a write that jobs must follow.
func (s *session) triggering(call *command.Call, events []*jobs.Event) bool {
	t := &trigger{}
	t.add(triggeringWrite{call: call.Clone(), events: events})
	return s.batch == nil && s.withTrigger(t, func() bool { return s.data(call) })
}

// withTrigger gives t to the request that start enqueues.
func (s *session) withTrigger(t *trigger, start func() bool) bool {
	s.nextTrigger = t
	started := start()
	if s.nextTrigger = nil; started && s.batch != nil {
		t.request.hold() // a batch carries the probes of its last write only
	}
	return started
}

func (t *trigger) attach(r *request) {
	r.trigger, t.request, t.awaited = t, r, 1
	if t.sync {
		r.hold()
	}
}

// probes gives the events that want one, and their commands joined.
func probes(events []*jobs.Event) (probed []*jobs.Event, raw []byte) {
	for _, event := range events {
		if probe := event.Probe(); probe != nil && len(events) == 1 {
			return events, probe
		} else if probe != nil {
			probed, raw = append(probed, event), append(raw, probe...)
		}
	}
	return probed, raw
}

// probes gives what to send behind the request's write, if anything.
func (r *request) probes() (probed []*jobs.Event, raw []byte) {
	if r.trigger == nil || r.trigger.exec || r.s.tracking { // Redis would track the probe's key for the client
		return nil, nil
	}
	return probes(r.trigger.writes[0].events)
}

func takeProbes(probed []*jobs.Event, replies [][]byte) {
	for i, event := range probed {
		event.Probed(replies[i])
	}
}

// sendProbed is send for a request that has a trigger. It reports false if that needs no probe.
func (s *session) sendProbed(call *command.Call, r *request) bool {
	probed, raw := r.probes()
	if len(probed) == 0 || call.Blocks() || s.w.paused() {
		return false
	}
	if s.own == nil && s.trusted && call.Kind == command.Shared && len(s.w.keysOf(call)) == 1 {
		key, _ := call.FirstKey()
		s.route.SendAtomic(key, slices.Concat(call.Raw, raw), 1+len(probed), upstream.ReplyFunc(func(frame []byte) {
			switch {
			case frame == nil:
				r.Lost()
			case resp.IsError(frame):
				r.Reply(frame)
			default:
				replies := resp.Split(frame)
				takeProbes(probed, replies[1:])
				r.Reply(replies[0])
			}
		}))
		return true
	}
	t := r.trigger
	t.awaited += len(probed)
	send := func(call *command.Call, to upstream.Receiver) { s.route.Send(call, to) }
	if s.own != nil {
		send = s.own.Send
	}
	send(call, r)
	for _, event := range probed {
		probe := s.w.commands.Parse(event.Probe())
		send(probe, upstream.ReplyFunc(func(frame []byte) {
			defer s.contain()
			if frame != nil {
				event.Probed(frame)
			}
			t.arrived()
		}))
	}
	return true
}

// queueTrigger follows the queueing of a write in a transaction. A refused probe would
// abort the transaction, so only a client of the proxy's own user gets them.
func (s *session) queueTrigger(call *command.Call, events []*jobs.Event) {
	tx := s.tx
	write := triggeringWrite{call: call.Clone(), events: events, at: tx.length - 1}
	if s.trusted && !s.tracking && !s.own.Listening() { // a push can lie inside EXEC's reply
		write.probed, _ = probes(events)
	}
	for _, event := range write.probed {
		probe := s.w.commands.Parse(event.Probe())
		s.own.Send(probe, upstream.Ignore{})
		tx.length++
	}
	if tx.trigger == nil {
		tx.trigger = &trigger{exec: true}
	}
	tx.trigger.add(write)
}

// answered takes the reply that the client would have got. Jobs run even if it has left.
func (t *trigger) answered(frame []byte) {
	t.reply = bytes.Clone(frame)
	t.arrived()
}

func (t *trigger) arrived() {
	if t.awaited--; t.awaited > 0 {
		return
	}
	r, w := t.request, t.request.s.w
	release := func() {
		defer r.s.contain()
		r.trigger = nil
		r.finish(t.reply)
	}
	if w.server.jobs.Trigger(t.happened(), func() { w.loop.Post(netloop.Func(release)) }) {
		r.hold()
	} else {
		release()
	}
}

// happened gives the events of the writes that took effect, and takes the probes out of EXEC's reply.
func (t *trigger) happened() (events []*jobs.Event) {
	replies := [][]byte{t.reply}
	if t.exec {
		if replies = resp.Split(t.reply); len(replies) == 0 {
			return nil
		}
	}
	var kept [][]byte
	next := 0
	for _, write := range t.writes {
		takeProbes(write.probed, replies[write.at+1:])
		kept, next = append(kept, replies[next:write.at+1]...), write.at+1+len(write.probed)
		events = append(events, jobs.Happened(write.call, replies[write.at], write.events)...)
	}
	if kept = append(kept, replies[next:]...); len(kept) < len(replies) {
		t.reply = resp.Join(kept)
	}
	return events
}
