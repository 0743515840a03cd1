package upstream

import (
	"slices"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// spareTime is how long idle connections beyond the last few are kept.
const (
	spareTime  = 2 * time.Second
	sparesKept = 2
)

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

// Own is a connection that one client has to itself.
type Own struct {
	lanes  *Lanes
	pipe   *pipe
	holder Holder
	labels Labels
	stream
}

// Borrow gives the holder an idle connection of that identity, or a new one.
func (l *Lanes) Borrow(id Identity, labels Labels, holder Holder) *Own {
	var own *Own
	for idle := l.idle[id]; len(idle) > 0 && (own == nil || own.pipe.closed); l.idle[id] = idle {
		own, idle = idle[len(idle)-1], idle[:len(idle)-1]
	}
	if own == nil || own.pipe.closed {
		own = &Own{lanes: l, stream: stream{resp3: id.RESP3}}
		own.pipe = l.dial(l.topology.Nodes()[0], id, own)
	}
	own.holder = holder
	own.relabel(labels)
	l.ownCount.Inc()
	return own
}

// Send sends a command. The receiver gets its reply; of a subscribing command's
// confirmations it gets the last, and the holder the others.
func (o *Own) Send(call *command.Call, to Receiver) { o.pipe.send(call.Raw, o.watch(call, to)) }

// Tunnel sends bytes unseen. From then on the holder is pushed whatever comes back.
// No reply may be outstanding.
func (o *Own) Tunnel(data []byte) {
	if o.pipe.waiting.len() == 0 {
		o.pipe.raw = o.holder.Push
	} else if !o.tunnelling { // labels are still being set
		o.pipe.send(resp.AppendCommand(nil, "PING"), ReplyFunc(func([]byte) {
			if o.holder != nil {
				o.pipe.raw = o.holder.Push
			}
		}))
	}
	o.tunnelling = true
	o.pipe.conn.Write(data)
}

// Became records the state that the holder's own commands gave the connection.
func (o *Own) Became(id Identity, labels Labels) { o.resp3, o.labels = id.RESP3, labels }

// Unsent is the number of bytes that Redis has not taken yet.
func (o *Own) Unsent() int { return o.pipe.conn.Unsent() }

// Pause stops or resumes reading, which leaves replies in Redis's buffer, under its limits.
func (o *Own) Pause(paused bool) { o.pipe.conn.Pause(paused) }

// CloseWrite tells Redis that the client will send no more.
func (o *Own) CloseWrite() { o.pipe.conn.CloseWrite() }

// Release gives back a connection that has no state but id, and no reply outstanding.
func (o *Own) Release(id Identity) {
	o.leave()
	o.Pause(false)
	o.relabel(Labels{})
	o.lanes.idle[id] = append(o.lanes.idle[id], o)
}

// Close ends the connection. Outstanding commands are lost.
func (o *Own) Close() {
	o.leave()
	o.pipe.end(nil)
}

func (o *Own) leave() {
	if o.holder != nil {
		o.holder = nil
		o.lanes.ownCount.Dec()
	}
}

func (o *Own) relabel(labels Labels) {
	set := func(have, want string, args ...string) {
		if have != want {
			o.pipe.send(resp.AppendCommand(nil, append(args, want)...), Ignore{})
		}
	}
	set(o.labels.Name, labels.Name, "CLIENT", "SETNAME")
	set(o.labels.Library, labels.Library, "CLIENT", "SETINFO", "LIB-NAME")
	set(o.labels.Version, labels.Version, "CLIENT", "SETINFO", "LIB-VER")
	o.labels = labels
}

func (o *Own) intercept(frame []byte) bool {
	var next Receiver
	if o.pipe.waiting.len() > 0 {
		next = o.pipe.waiting.peek()
	}
	if o.answers(frame, next) {
		return false
	}
	if o.holder != nil {
		o.holder.Push(frame)
	}
	return true
}

func (o *Own) drained() {
	if o.holder != nil {
		o.holder.OwnDrained()
	}
}

func (o *Own) lost(refused bool) {
	if holder := o.holder; holder != nil {
		o.leave()
		holder.OwnLost(refused)
	}
}

func (l *Lanes) closeIdleOwns() {
	for id, idle := range l.idle {
		for i, own := range idle {
			if silence := own.pipe.silence(); silence > idleTime || silence > spareTime && i < len(idle)-sparesKept {
				own.Close()
			}
		}
		if l.idle[id] = slices.DeleteFunc(idle, func(own *Own) bool { return own.pipe.closed }); len(l.idle[id]) == 0 {
			delete(l.idle, id)
		}
	}
}
