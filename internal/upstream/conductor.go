package upstream

import (
	"readthrough/internal/command"
	"readthrough/internal/netloop"
	"readthrough/internal/resp"
)

// pace says which commands may be in flight together.
type pace uint8

const (
	// alone is for a command that blocks, or changes what the next ones mean.
	alone pace = iota
	pipelined
	// queueing is for the commands of one transaction.
	queueing
)

// conductor makes an Own's links to several nodes act as one connection. Redis
// runs a connection's commands one after another; here they might pass each
// other, so a command waits in the queue unless its pace allows company.
type conductor struct {
	own   *Own
	route Route

	queue      queue[queued]
	queuedSize int
	running    int
	pace       pace
	blocked    bool
	closing    bool
	// letIn says that a node has shown that the client needs no further password.
	letIn bool
	// answering is the link whose reply is being delivered.
	answering *link

	// settings are the raw commands that a new link needs beyond the identity and labels.
	settings []string
	// invalidations wait for the replies in flight.
	invalidations []byte
	announced     string
	watched       *watch
	tx            *transaction
	mirrors       []*mirror
}

type queued struct {
	call *command.Call
	to   Receiver
}

func newConductor(own *Own) *conductor {
	c := &conductor{own: own, route: Route{lanes: own.lanes, carrier: own}, letIn: !own.id.Locked}
	if own.lanes.topology.cluster != nil {
		c.route.order = newOrder(own.lanes, own)
	}
	return c
}

func (c *conductor) send(call *command.Call, to Receiver) {
	switch {
	case c.own.closed:
		c.own.lanes.loop.Defer(netloop.Func(to.Lost))
	case c.queue.len() == 0 && c.mayStart(call):
		c.start(call, to)
	default:
		c.queue.push(queued{call.Clone(), to})
		c.queuedSize += len(call.Raw)
	}
}

func (c *conductor) paceOf(call *command.Call) pace {
	switch {
	case call.Kind == command.Reset || c.mayBeLockedOut():
		return alone
	case c.tx != nil || call.Kind == command.Multi:
		return queueing
	case (call.Kind == command.Shared || call.Kind == command.Script) && !call.Blocks():
		return pipelined
	default:
		return alone
	}
}

func (c *conductor) mayStart(call *command.Call) bool {
	return c.running == 0 || c.pace != alone && c.invalidations == nil && c.pace == c.paceOf(call)
}

func (c *conductor) start(call *command.Call, to Receiver) {
	c.pace, c.blocked = c.paceOf(call), c.tx == nil && call.Blocks()
	c.running++
	if to = (&finisher{c, to}); c.mayBeLockedOut() {
		c.askFirst(call.Clone(), to)
	} else {
		c.run(call, to)
	}
}

func (c *conductor) mayBeLockedOut() bool { return !c.letIn && !c.own.id.Given }

// askFirst keeps a client that owes a password on one node. Another may ask for
// none, and be safe only because it trusts the proxy's address.
func (c *conductor) askFirst(call *command.Call, to Receiver) {
	l := c.own.anyLink()
	l.pipe.send([]byte(ping), ReplyFunc(func(frame []byte) {
		c.letIn = frame != nil && !l.pipe.closed && !resp.HasCode(frame, "NOAUTH")
		switch {
		case l.pipe.closed:
			to.Lost()
		case c.letIn || call.Kind == command.Auth || call.Kind == command.Hello:
			c.run(call, to)
		default:
			l.send(call, to)
		}
	}))
}

func (c *conductor) run(call *command.Call, to Receiver) {
	switch {
	case call.Kind == command.Reset:
		c.reset(call, to)
	case c.tx != nil:
		c.tx.send(call, to)
	case call.Kind == command.Subscribe:
		c.subscribe(call, to)
	case !c.own.id.RESP3 && c.subscriber() != nil:
		c.answerSubscriber(call, to)
	default:
		c.startOrdinary(call, to)
	}
}

func (c *conductor) startOrdinary(call *command.Call, to Receiver) {
	switch {
	case !call.WellFormed():
		c.own.anyLink().send(call, to)
	case call.Kind == command.Multi:
		c.begin(call, to)
	case call.Kind == command.Watch:
		c.watch(call, to)
	case call.Kind == command.Unwatch:
		c.watched = nil
		c.sendToOpen(call, to)
	case call.Kind == command.Auth, call.Kind == command.Hello, call.Kind == command.Select, call.Kind == command.Label:
		c.sendToOpen(call, to)
	case call.Kind == command.Tracking:
		c.track(call, to)
	case call.Name == "client|caching" && len(c.settings) > 0:
		c.own.lanes.answer(to, []byte(resp.OK))
	case call.Name == "client|no-evict" || call.Name == "client|no-touch":
		c.sendToOpen(call, c.remember(call.Raw, to))
	case call.Kind == command.Monitor:
		c.sendToAll(call, to)
	case describesCluster(call.Name):
		c.route.Send(call, c.describeCluster(call.Name, to))
	default:
		c.route.Send(call, to)
	}
}

// finisher lets the next command start once a reply has been delivered.
type finisher struct {
	conductor *conductor
	to        Receiver
}

func (f *finisher) Reply(frame []byte) {
	f.to.Reply(frame)
	f.conductor.finished()
}

func (f *finisher) Lost() {
	f.to.Lost()
	f.conductor.own.end(false)
}

func (c *conductor) finished() {
	c.running--
	c.blocked = c.blocked && c.running > 0
	if c.running == 0 && c.invalidations != nil {
		c.own.push(c.invalidations)
		c.invalidations = nil
	}
	waiting := c.queue.len()
	for c.queue.len() > 0 && !c.own.closed && c.mayStart(c.queue.peek().call) {
		next := c.queue.pop()
		c.queuedSize -= len(next.call.Raw)
		c.start(next.call, next.to)
	}
	if c.queue.len() < waiting {
		c.own.drained()
	}
	if c.closing {
		c.closeWrite()
	}
}

// closeWrite passes the end of the client's input on, once all that came before
// it has run or is blocked: Redis then drops the connection.
func (c *conductor) closeWrite() {
	c.closing = true
	if c.running > 0 && !c.blocked {
		return
	}
	open := false
	for _, l := range c.own.links {
		if l.pipe.waiting.len() > 0 {
			l.pipe.conn.CloseWrite()
			open = true
		}
	}
	if !open {
		c.own.lanes.loop.Defer(netloop.Func(func() { c.own.end(false) }))
	}
}

// dependsOn reports whether the client loses state with the link.
func (c *conductor) dependsOn(l *link, refused bool) bool {
	return c.tx != nil && c.tx.link == l || c.watched != nil && c.watched.link == l || !refused && (len(c.settings) > 0 || c.closing)
}

func (c *conductor) end() {
	c.closeMirrors()
	for c.queuedSize = 0; c.queue.len() > 0; {
		c.queue.pop().to.Lost()
	}
}
