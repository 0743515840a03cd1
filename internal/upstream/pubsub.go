package upstream

import (
	"bytes"
	"slices"

	"github.com/tidwall/redcon"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// subscriber returns a link that has subscriptions, or nil.
func (c *conductor) subscriber() *link { return c.linkWith((*link).subscribed) }

func (c *conductor) linkWith(has func(*link) bool) *link {
	if i := slices.IndexFunc(c.own.links, has); i >= 0 {
		return c.own.links[i]
	}
	return nil
}

func hasChannels(l *link) bool { return l.channels+l.patterns > 0 }

// subscribe sends any subscribing or unsubscribing command. Channels and
// patterns are all on one node; a shard channel is on its slot's.
func (c *conductor) subscribe(call *command.Call, to Receiver) {
	switch {
	case call.Name == "sunsubscribe" && len(call.Args) == 1:
		c.leaveShardChannels(call, to)
	case call.Name == "ssubscribe" || call.Name == "sunsubscribe":
		c.route.Send(call, newSubscription(call, to))
	default:
		l := c.linkWith(hasChannels)
		if l == nil {
			l = c.own.linkTo(c.own.lanes.topology.broker())
		}
		c.mirror(call, l, rewrite{to, func(frame []byte) []byte {
			if !hasChannels(l) {
				c.closeMirrors()
			}
			return frame
		}})
	}
}

func (c *conductor) leaveShardChannels(call *command.Call, to Receiver) {
	links := slices.DeleteFunc(slices.Clone(c.own.links), func(l *link) bool { return l.shardChannels == 0 })
	if len(links) == 0 {
		links = append(links, c.own.anyLink())
	}
	left := len(links)
	for _, l := range links {
		l.send(call, ReplyFunc(func(frame []byte) {
			switch left--; {
			case left == 0 && frame == nil:
				to.Lost()
			case left == 0:
				to.Reply(frame)
			case frame != nil:
				c.own.push(frame)
			}
		}))
	}
}

// countShardChannels makes a confirmation count the shard channels of all links.
// Clients stop listening when it says zero.
func (c *conductor) countShardChannels(frame []byte) []byte {
	parts := resp.Split(frame)
	if len(parts) != 3 || !slices.Contains([]string{"ssubscribe", "sunsubscribe"}, string(resp.Text(parts[0]))) {
		return frame
	}
	total := 0
	for _, l := range c.own.links {
		total += l.shardChannels
	}
	return redcon.AppendInt(bytes.Clone(frame[:len(frame)-len(parts[2])]), int64(total))
}

// mirror is a subscriber's connection to a further master. Keyspace
// notifications, unlike messages, never leave the node where they happen.
type mirror struct {
	conductor *conductor
	pipe      *pipe
}

// mirror sends the call on l, after its part about notifications has taken effect on the other masters.
func (c *conductor) mirror(call *command.Call, l *link, to Receiver) {
	args := append([][]byte{call.Args[0]}, slices.DeleteFunc(slices.Clone(call.Args[1:]), func(channel []byte) bool {
		return !bytes.HasPrefix(channel, []byte("__key"))
	})...)
	if len(args) > 1 && (call.Name == "subscribe" || call.Name == "psubscribe") {
		for _, node := range c.own.lanes.topology.Nodes() {
			if node != l.pipe.node && !slices.ContainsFunc(c.mirrors, func(m *mirror) bool { return m.pipe.node == node }) {
				m := &mirror{conductor: c}
				m.pipe = c.own.lanes.dial(node, c.own.id, m)
				c.mirrors = append(c.mirrors, m)
			}
		}
	}
	if len(c.mirrors) == 0 || len(args) == 1 && len(call.Args) > 1 {
		l.send(call, to)
		return
	}
	call = call.Clone()
	g := c.own.lanes.gather(len(c.mirrors), mergeFirst, ReplyFunc(func([]byte) {
		if l.pipe.closed {
			to.Lost()
		} else {
			l.send(call, to)
		}
	}))
	for i, m := range c.mirrors {
		m.pipe.conn.Write(resp.AppendCommand(nil, args...))
		m.pipe.send(resp.AppendCommand(nil, "PING"), &g.parts[i])
	}
}

// intercept passes notifications on, and drops confirmations.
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

// lost disconnects the client, which then subscribes again on the current masters.
func (m *mirror) lost(bool) {
	if slices.Contains(m.conductor.mirrors, m) {
		m.conductor.own.end(false)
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
	for _, m := range mirrors {
		m.pipe.end(nil)
	}
}
