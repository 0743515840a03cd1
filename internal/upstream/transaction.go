package upstream

import (
	"readthrough/internal/command"
	"readthrough/internal/resp"
)

const (
	unwatch   = "*1\r\n$7\r\nUNWATCH\r\n"
	execAbort = "-EXECABORT Transaction discarded because of previous errors.\r\n"
)

// watch is where a client's WATCH stands.
type watch struct {
	link  *link
	group int
	// broken says that the watched keys are on both sides of a migration.
	broken bool
}

func (c *conductor) watch(call *command.Call, to Receiver) {
	group, together := c.own.lanes.groupOf(call)
	if !together || c.watched != nil && c.watched.group != group {
		c.own.lanes.answer(to, []byte(crossSlot))
		return
	}
	c.route.Send(call, stateChange{to, func() {
		if c.watched == nil {
			c.watched = &watch{link: c.answering, group: group}
		} else if c.watched.link != c.answering {
			c.watched.broken = true
			c.answering.pipe.send([]byte(unwatch), Ignore{})
		}
	}})
}

// transaction is a MULTI among several nodes. It starts on any link, so that
// Redis itself judges each command as it is queued, and moves to the right one
// with the first key. If a cluster redirects any of it, nothing has run, and it
// is sent again whole; with WATCH it fails instead, as if a key had changed.
type transaction struct {
	conductor *conductor
	link      *link
	group     int
	watched   *watch
	// commands are the count raw commands so far, kept while they may be needed again.
	commands []byte
	count    int
	// unqueued were refused before the transaction had its node. On Valkey that aborts it.
	unqueued []string

	// refused says that MULTI itself was; failed, a queued command.
	refused, failed bool
	// doomed says that the proxy refused a command, which Redis does not know.
	doomed, redirected bool
	changesConnection  bool
}

func (c *conductor) begin(call *command.Call, to Receiver) {
	tx := &transaction{conductor: c, group: noGroup, watched: c.watched}
	if c.tx = tx; tx.watched == nil {
		tx.link = c.own.anyLink()
	} else if tx.link, tx.group = tx.watched.link, tx.watched.group; tx.link.pipe.node != tx.master() {
		tx.link.pipe.send([]byte(asking), Ignore{}) // WATCH followed an ASK
	}
	tx.link.send(call, rewrite{to, func(frame []byte) []byte {
		if tx.refused = resp.IsError(frame); tx.refused && c.tx == tx {
			c.tx, c.pace = nil, alone
		}
		return frame
	}})
}

func (tx *transaction) master() *Node {
	return tx.conductor.own.lanes.topology.layout.Load().master(tx.group)
}

func (tx *transaction) send(call *command.Call, to Receiver) {
	c := tx.conductor
	switch call.Kind {
	case command.Exec, command.Discard:
		if call.WellFormed() || call.Kind == command.Exec { // Redis ends a transaction on any EXEC
			c.tx, c.watched, c.pace = nil, nil, alone
		}
		if call.Kind == command.Exec {
			tx.exec(call, to)
			return
		}
		fallthrough
	case command.Multi, command.Watch, command.Quit: // these are not queued
		if tx.group == noGroup {
			tx.unqueued = append(tx.unqueued, string(call.Raw))
		}
		tx.link.send(call, to)
		return
	case command.Auth, command.Hello, command.Select, command.Label:
		tx.changesConnection = true
	default:
	}
	if !tx.admit(call) {
		tx.doomed = true
		c.own.lanes.answer(to, []byte(crossSlot))
		return
	}
	if tx.count++; tx.group == noGroup || c.route.order != nil && tx.watched == nil {
		tx.commands = append(tx.commands, call.Raw...)
	}
	tx.link.send(call, rewrite{to, tx.queued})
}

// admit reports whether the call can be part of the transaction, and moves that to the call's node.
func (tx *transaction) admit(call *command.Call) bool {
	own := tx.conductor.own
	group, together := own.lanes.groupOf(call)
	switch {
	case !together:
		return false
	case group == noGroup:
		return !call.WellFormed() || spanning(call.Name) == nil && call.Name != "scan" && !changesOneNode(call.Name) &&
			!describesCluster(call.Name) && call.Kind != command.Tracking && call.Kind != command.Subscribe
	case tx.group != noGroup:
		return group == tx.group
	}
	if tx.group = group; tx.master() != tx.link.pipe.node {
		tx.link.pipe.send([]byte(discard), Ignore{})
		tx.link = own.linkTo(tx.master())
		tx.link.pipe.send([]byte(multi), ReplyFunc(func(frame []byte) {
			if frame != nil && resp.IsError(frame) && !tx.refused {
				own.end(false) // the client was told that its transaction had begun
			}
		}))
		tx.link.pipe.sendAll(tx.commands, tx.count, Ignore{})
		for _, raw := range tx.unqueued {
			tx.link.pipe.send([]byte(raw), Ignore{})
		}
	}
	return true
}

// queued takes Redis's verdict on a command.
func (tx *transaction) queued(frame []byte) []byte {
	if _, redirected := redirectionIn(frame); redirected && !tx.refused {
		tx.redirected = true
		return []byte("+QUEUED\r\n")
	}
	tx.failed = tx.failed || resp.IsError(frame)
	return frame
}

func (tx *transaction) exec(call *command.Call, to Receiver) {
	outcome := ""
	tx.conductor.own.queueing = false
	if tx.doomed {
		outcome = execAbort
	} else if tx.watched != nil && tx.watched.broken {
		outcome = tx.watchFailure()
	}
	if outcome == "" {
		tx.link.send(call, &execution{tx, to})
	} else {
		tx.link.pipe.send([]byte(discard), rewrite{to, func([]byte) []byte { return []byte(outcome) }})
	}
}

func (tx *transaction) watchFailure() string {
	if tx.conductor.own.id.RESP3 {
		return "_\r\n"
	}
	return "*-1\r\n"
}

// execution is the Receiver of EXEC.
type execution struct {
	*transaction
	Receiver
}

func (e *execution) Reply(frame []byte) {
	c := e.conductor
	_, redirected := redirectionIn(frame)
	switch {
	case !redirected && (!e.redirected || e.failed):
		for _, l := range c.own.links {
			if e.changesConnection && l != e.link {
				l.pipe.end(nil) // it is dialled again in the new state
			}
		}
		e.Receiver.Reply(frame)
	case e.watched != nil:
		c.own.lanes.topology.Refresh()
		e.Receiver.Reply([]byte(e.watchFailure()))
	default:
		again := parcel{raw: e.commands, atomic: e.count, group: e.group, several: true, writes: true}
		if e.group == noGroup { // only Redis could find the keys
			again.node, again.group = e.link.pipe.node, unknownGroup
		}
		c.route.dispatch(&again, e.Receiver)
	}
}
