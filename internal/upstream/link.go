package upstream

import (
	"slices"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// link is an Own's connection to one node.
type link struct {
	own  *Own
	pipe *pipe
	stream
}

// linkTo returns the link to a node. A new one starts in the state that the others are in.
func (o *Own) linkTo(node *Node) *link {
	for _, l := range o.links {
		if l.pipe.node == node && !l.pipe.closed {
			return l
		}
	}
	l := &link{own: o, resp3: o.id.RESP3}
	l.pipe = o.lanes.dial(node, o.id, l)
	l.pipe.conn.Pause(o.paused)
	l.relabel(Labels{}, o.labels)
	if o.conductor != nil {
		for _, setting := range o.conductor.settings {
			l.pipe.send([]byte(setting), Ignore{})
		}
	}
	o.links = append(o.links, l)
	return l
}

// anyLink returns a link for a command that any node can take.
func (o *Own) anyLink() *link {
	if len(o.links) > 0 {
		return o.links[0]
	}
	return o.linkTo(o.lanes.topology.anchor())
}

func (o *Own) pipeTo(node *Node) *pipe {
	if o.closed {
		return nil
	}
	return o.linkTo(node).pipe
}

func (l *link) send(call *command.Call, to Receiver) {
	o := l.own
	switch call.Kind {
	case command.Multi:
		o.queueing = true
	case command.Exec, command.Discard, command.Reset:
		o.queueing = o.queueing && call.Kind != command.Exec && !call.WellFormed()
	default:
	}
	if isLogin(call) && !o.queueing {
		l.pipe.sendLogin(call.Raw, to)
	} else {
		l.pipe.send(call.Raw, l.watch(call, to))
	}
}

func (l *link) listening() bool { return l.subscribed() || l.monitoring }

func (l *link) relabel(from, to Labels) {
	set := func(have, want string, args ...string) {
		if have != want {
			l.pipe.send(resp.AppendCommand(nil, append(args, want)...), Ignore{})
		}
	}
	set(from.Name, to.Name, "CLIENT", "SETNAME")
	set(from.Library, to.Library, "CLIENT", "SETINFO", "LIB-NAME")
	set(from.Version, to.Version, "CLIENT", "SETINFO", "LIB-VER")
}

func (l *link) intercept(frame []byte) bool {
	var next Receiver
	if l.pipe.waiting.len() > 0 {
		next = l.pipe.waiting.peek()
	}
	if f, ok := next.(*flight); ok {
		next = f.to
	}
	shardChannels := l.shardChannels
	answers := l.answers(frame, next)
	if c := l.own.conductor; c != nil {
		c.answering = l
		if _, confirming := next.(*subscription); confirming || l.shardChannels != shardChannels {
			frame = c.countShardChannels(frame)
		}
	}
	if answers {
		l.pipe.waiting.pop().Reply(frame)
	} else if c := l.own.conductor; c == nil || !c.holdsBack(frame) {
		l.own.push(frame)
	}
	return true
}

func (l *link) drained() { l.own.drained() }

// lost ends the Own, unless it has other nodes to talk to and this link held nothing of the client's.
func (l *link) lost(refused bool) {
	o := l.own
	switch {
	case o.closed:
	case o.conductor == nil:
		o.end(refused)
	case l.listening() || o.conductor.dependsOn(l, refused):
		o.end(false)
	default:
		o.links = slices.DeleteFunc(slices.Clone(o.links), func(other *link) bool { return other == l })
	}
}
