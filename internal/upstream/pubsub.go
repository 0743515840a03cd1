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

// answerSubscriber sends a RESP2 subscriber's other commands to where it is known as one.
func (c *conductor) answerSubscriber(call *command.Call, to Receiver) {
	name := call.Name
	c.subscriber().send(call, rewrite{to, func(frame []byte) []byte {
		if _, redirected := redirectionIn(frame); redirected { // a cluster looks at the key first
			return resp.Error("ERR Can't execute '" + name + "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
		}
		return frame
	}})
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
			l = c.own.linkTo(c.own.lanes.topology.anchor())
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
