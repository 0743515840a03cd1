package upstream

import (
	"bytes"
	"slices"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// mirror is a subscriber's connection to a further master, for what never leaves
// the node where it is published. On a cluster that is keyspace notifications.
// Among shards it is everything, and a transaction or script may publish on any.
type mirror struct {
	conductor *conductor
	pipe      *pipe
}

// mirror sends the call on l, once it has taken effect on the other masters.
func (c *conductor) mirror(call *command.Call, l *link, to Receiver) {
	lanes := c.own.lanes
	args := append([][]byte{call.Args[0]}, slices.DeleteFunc(slices.Clone(call.Args[1:]), func(channel []byte) bool {
		return lanes.topology.cluster != nil && !bytes.HasPrefix(channel, []byte("__key"))
	})...)
	if _, begun := lanes.mirrored[c]; !begun && len(args) > 1 && (call.Name == "subscribe" || call.Name == "psubscribe") {
		lanes.mirrored[c] = struct{}{}
		for _, node := range c.unheard(l) {
			m := &mirror{conductor: c}
			m.pipe = lanes.dial(node, c.own.id, m)
			c.mirrors = append(c.mirrors, m)
		}
	}
	if len(c.mirrors) == 0 || len(args) == 1 && len(call.Args) > 1 {
		l.send(call, to)
		return
	}
	call = call.Clone()
	g := lanes.gather(len(c.mirrors), mergeFirst, ReplyFunc(func([]byte) {
		if l.pipe.closed {
			to.Lost()
		} else {
			l.send(call, to)
		}
	}))
	for i, m := range c.mirrors {
		m.pipe.conn.Write(resp.AppendCommand(nil, args...))
		m.pipe.send([]byte(ping), &g.parts[i])
	}
}

// unheard returns the masters that are up and have neither l nor a mirror.
func (c *conductor) unheard(l *link) (nodes []*Node) {
	for _, node := range c.own.lanes.topology.Nodes() {
		if node != l.pipe.node && !node.unreachable.Load() && !slices.ContainsFunc(c.mirrors, func(m *mirror) bool { return m.pipe.node == node }) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// reviewMirrors disconnects a subscriber when a master is new or back, so that it subscribes again.
func (c *conductor) reviewMirrors() {
	if l := c.linkWith(hasChannels); l != nil && len(c.unheard(l)) > 0 {
		c.own.end(false)
	}
}

// intercept passes messages on, and drops confirmations.
func (m *mirror) intercept(frame []byte) bool {
	parts := resp.Split(frame)
	if len(parts) < 3 {
		return m.pipe.waiting.len() == 0
	}
	if bytes.HasSuffix(resp.Text(parts[0]), []byte("message")) && m.conductor.linkWith(hasChannels) != nil {
		m.conductor.own.push(frame)
	}
	return true
}

func (m *mirror) drained() {}

func (m *mirror) lost(refused bool) {
	if c := m.conductor; refused {
		c.mirrors = slices.DeleteFunc(c.mirrors, func(other *mirror) bool { return other == m })
	} else if slices.Contains(c.mirrors, m) {
		c.own.end(false)
	}
}

func (c *conductor) pauseMirrors(paused bool) {
	for _, m := range c.mirrors {
		m.pipe.conn.Pause(paused)
	}
}

func (c *conductor) closeMirrors() {
	mirrors := c.mirrors
	c.mirrors = nil
	delete(c.own.lanes.mirrored, c)
	for _, m := range mirrors {
		m.pipe.end(nil)
	}
}
