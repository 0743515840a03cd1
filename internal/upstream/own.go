package upstream

import (
	"slices"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/netloop"
)

// spareTime is how long idle connections beyond the last few are kept.
const (
	spareTime  = 2 * time.Second
	sparesKept = 2
)

const noTunnel = "-ERR Protocol error: this input is malformed, or needs a single Redis behind readthrough\r\n"

// Holder is the client of an Own.
type Holder interface {
	// Push is given bytes that answer no command. They are valid during the call.
	Push(data []byte)
	// OwnDrained says that Unsent has shrunk.
	OwnDrained()
	// OwnLost says that the connection is gone. If refused, it never carried a command.
	OwnLost(refused bool)
}

// Labels are the names that a client gave its connection.
type Labels struct{ Name, Library, Version string }

// Own is a connection that one client has to itself. Where keys are on several
// nodes it is a link to each node that the client needs, made to act as one.
type Own struct {
	lanes  *Lanes
	holder Holder
	id     Identity
	labels Labels
	links  []*link
	// conductor is set where keys are on several nodes.
	conductor      *conductor
	paused, closed bool
	// queueing says that MULTI may be open, so that nothing can be slipped in.
	queueing bool
}

// Borrow gives the holder an idle connection of that identity, or a new one.
func (l *Lanes) Borrow(id Identity, labels Labels, holder Holder) *Own {
	var own *Own
	for idle := l.idle[id]; len(idle) > 0 && own == nil; l.idle[id] = idle {
		if own, idle = idle[len(idle)-1], idle[:len(idle)-1]; !own.reusable() {
			own.Close()
			own = nil
		}
	}
	if own == nil {
		own = &Own{lanes: l, id: id}
		if l.spread {
			own.conductor = newConductor(own)
		} else {
			own.linkTo(l.topology.anchor())
		}
	}
	own.holder = holder
	own.relabel(labels)
	l.ownCount.Inc()
	return own
}

func (o *Own) reusable() bool {
	return !o.closed && !slices.ContainsFunc(o.links, func(l *link) bool { return l.pipe.node.Deposed() })
}

// Send sends a command. The receiver gets its reply; of a subscribing command's
// confirmations it gets the last, and the holder the others.
func (o *Own) Send(call *command.Call, to Receiver) {
	if o.conductor != nil {
		o.conductor.send(call, to)
	} else {
		o.links[0].send(call, to)
	}
}

// SendToEach sends one raw command to every master, and tells to about each. No
// reply may be outstanding but to earlier such commands.
func (o *Own) SendToEach(raw func(*Node) []byte, to Receiver) {
	if o.conductor == nil {
		o.links[0].pipe.send(raw(o.links[0].pipe.node), to)
		return
	}
	to = rewrite{to, func(frame []byte) []byte {
		if _, redirected := redirectionIn(frame); redirected {
			o.lanes.topology.Refresh()
			return []byte(stillMoving)
		}
		return frame
	}}
	for _, node := range o.lanes.topology.Nodes() {
		if pipe := o.pipeTo(node); pipe != nil {
			pipe.send(raw(node), to)
		}
	}
}

// Tunnel sends bytes unseen. From then on the holder is pushed whatever comes back.
// No reply may be outstanding. Among several nodes it ends the connection with an
// error instead, as unseen commands would put their keys on the wrong one.
func (o *Own) Tunnel(data []byte) {
	if o.conductor != nil {
		o.lanes.loop.Defer(netloop.Func(func() {
			o.push([]byte(noTunnel))
			o.end(false)
		}))
		return
	}
	l := o.links[0]
	takeOver := func([]byte) {
		if o.holder != nil {
			l.pipe.raw = o.holder.Push
		}
	}
	if l.pipe.waiting.len() == 0 {
		takeOver(nil)
	} else if !l.tunnelling { // labels are still being set
		l.pipe.send([]byte(ping), ReplyFunc(takeOver))
	}
	l.tunnelling = true
	l.pipe.conn.Write(data)
}

// Became records the state that the holder's own commands gave the connection.
func (o *Own) Became(id Identity, labels Labels) {
	o.id, o.labels = id, labels
	for _, l := range o.links {
		l.resp3 = id.RESP3
	}
}

// Listening reports whether the connection is subscribed or monitoring.
func (o *Own) Listening() bool { return slices.ContainsFunc(o.links, (*link).listening) }

// Unsent is the number of bytes that Redis has not taken yet.
func (o *Own) Unsent() (size int) {
	for _, l := range o.links {
		size += l.pipe.conn.Unsent()
	}
	if o.conductor != nil {
		size += o.conductor.queuedSize
	}
	return size
}

// Pause stops or resumes reading, which leaves replies in Redis's buffer, under its limits.
func (o *Own) Pause(paused bool) {
	o.paused = paused
	for _, l := range o.links {
		l.pipe.conn.Pause(paused)
	}
	if o.conductor != nil {
		o.conductor.pauseMirrors(paused)
	}
}

// CloseWrite tells Redis that the client will send no more.
func (o *Own) CloseWrite() {
	if o.conductor != nil {
		o.conductor.closeWrite()
	} else {
		o.links[0].pipe.conn.CloseWrite()
	}
}

// Release gives back a connection that has no state but id and labels, and no reply outstanding.
func (o *Own) Release(id Identity) {
	o.leave()
	o.Pause(false)
	o.Became(id, o.labels)
	o.lanes.idle[id] = append(o.lanes.idle[id], o)
}

// Unlabel clears the labels of a released connection, if they are still the given ones.
func (o *Own) Unlabel(labels Labels) {
	if o.holder == nil && !o.closed && o.labels == labels {
		o.relabel(Labels{})
	}
}

// Close ends the connection. Outstanding commands are lost.
func (o *Own) Close() {
	o.leave()
	o.end(false)
}

func (o *Own) end(refused bool) {
	if o.closed {
		return
	}
	o.closed = true
	for _, l := range o.links {
		l.pipe.end(nil)
	}
	if o.conductor != nil {
		o.conductor.end()
	}
	if holder := o.holder; holder != nil {
		o.leave()
		holder.OwnLost(refused)
	}
}

func (o *Own) leave() {
	if o.holder != nil {
		o.holder = nil
		o.lanes.ownCount.Dec()
	}
}

func (o *Own) push(data []byte) {
	if o.holder != nil {
		o.holder.Push(data)
	}
}

func (o *Own) drained() {
	if o.holder != nil {
		o.holder.OwnDrained()
	}
}

func (o *Own) relabel(labels Labels) {
	for _, l := range o.links {
		l.relabel(o.labels, labels)
	}
	o.labels = labels
}

func (l *Lanes) closeIdleOwns() {
	for id, idle := range l.idle {
		for i, own := range idle {
			limit := idleTime
			if i < len(idle)-sparesKept {
				limit = spareTime
			}
			if !slices.ContainsFunc(own.links, func(l *link) bool { return l.pipe.silence() <= limit }) {
				own.Close()
			}
		}
		if l.idle[id] = slices.DeleteFunc(idle, func(own *Own) bool { return own.closed }); len(l.idle[id]) == 0 {
			delete(l.idle, id)
		}
	}
}
