package upstream

import (
	"bytes"
	"slices"

	"readthrough/internal/command"
	"readthrough/internal/netloop"
	"readthrough/internal/resp"
)

// sendToOpen sends a command that changes a connection on every link. If the
// nodes disagree about it, the links no longer make one connection.
func (c *conductor) sendToOpen(call *command.Call, to Receiver) {
	c.own.anyLink()
	links := c.own.links
	g := c.own.lanes.gather(len(links), func(g *gather) []byte {
		if failed := resp.IsError(g.replies[0]); slices.ContainsFunc(g.replies, func(reply []byte) bool { return resp.IsError(reply) != failed }) {
			c.own.lanes.loop.Defer(netloop.Func(func() { c.own.end(false) }))
			c.running++ // nothing more starts
		}
		return mergeFirst(g)
	}, to)
	for i, l := range links {
		l.send(call, &g.parts[i])
	}
}

func (c *conductor) sendToAll(call *command.Call, to Receiver) {
	for _, node := range c.own.lanes.topology.Nodes() {
		c.own.linkTo(node)
	}
	c.sendToOpen(call, to)
}

func (c *conductor) reset(call *command.Call, to Receiver) {
	if call.WellFormed() {
		c.tx, c.watched, c.settings, c.letIn = nil, nil, nil, false
		c.closeMirrors()
	}
	c.sendToOpen(call, to)
}

// remember adds a command to the settings if it succeeds.
func (c *conductor) remember(raw []byte, to Receiver) Receiver {
	setting := string(raw)
	return stateChange{to, func() {
		c.settings = append(slices.DeleteFunc(c.settings, func(old string) bool { return old == setting }), setting)
	}}
}

// holdsBack keeps an invalidation while commands run. It may be about a reply that
// still waits for another node's, and the client would then cache that reply for good.
func (c *conductor) holdsBack(push []byte) bool {
	if c.running == 0 || c.blocked || !bytes.HasPrefix(push, []byte(">2\r\n$10\r\ninvalidate\r\n")) {
		return false
	}
	c.invalidations = append(c.invalidations, push...)
	return true
}

// track turns tracking on or off on every master. CLIENT CACHING is about the
// next command, which may go to several nodes; so every read is tracked, and at
// worst the client hears of keys that it did not keep.
func (c *conductor) track(call *command.Call, to Receiver) {
	args := slices.Clone(call.Args[:3])
	for i := 3; i < len(call.Args); i++ {
		switch {
		case call.Is(i, "redirect"):
			c.own.lanes.answer(to, resp.Error("ERR readthrough: REDIRECT needs a single Redis, as each node has its own client ids; use RESP3"))
			return
		case call.Is(i, "prefix") && i+1 < len(call.Args):
			args = append(args, call.Args[i], call.Args[i+1])
			i++
		case !call.Is(i, "optin") && !call.Is(i, "optout"):
			args = append(args, call.Args[i])
		}
	}
	raw := resp.AppendCommand(nil, args...)
	c.sendToAll(&command.Call{Info: call.Info, Args: args, Raw: raw}, c.remember(raw, to))
}
