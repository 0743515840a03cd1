package upstream

import (
	"strings"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// stream tells replies from what Redis sends unasked: pushes, messages and
// MONITOR lines. It follows the connection's state in the order of the frames.
type stream struct {
	channels, patterns, shardChannels int
	monitoring, tunnelling, resp3     bool
}

func (s *stream) subscribed() bool { return s.channels+s.patterns+s.shardChannels > 0 }

// subscription is a subscribing or unsubscribing command that awaits confirmations.
type subscription struct {
	Receiver
	name string
	// left is zero for "unsubscribe from all".
	left int
}

func newSubscription(call *command.Call, to Receiver) *subscription {
	return &subscription{Receiver: to, name: call.Name, left: len(call.Args) - 1}
}

// stateChange is a command whose success changes the stream.
type stateChange struct {
	Receiver
	apply func()
}

func (c stateChange) Reply(frame []byte) {
	if !resp.IsError(frame) {
		c.apply()
	}
	c.Receiver.Reply(frame)
}

func (s *stream) watch(call *command.Call, to Receiver) Receiver {
	switch call.Kind {
	case command.Subscribe:
		return newSubscription(call, to)
	case command.Monitor:
		return stateChange{to, func() { s.monitoring = true }}
	case command.Reset:
		return stateChange{to, func() { *s = stream{} }}
	default:
		return to
	}
}

// answers reports whether the frame completes the reply that next is waiting for.
func (s *stream) answers(frame []byte, next Receiver) bool {
	if s.monitoring && frame[0] == '+' && frame[1]-'0' <= 9 {
		return false
	}
	pending, _ := next.(*subscription)
	if frame[0] != '>' && (frame[0] != '*' || s.resp3 || pending == nil && !s.subscribed()) {
		return next != nil
	}
	var kind string
	var count int64
	for i, element := range resp.Elements(frame) {
		if i == 0 {
			kind = resp.View(resp.Text(element))
		}
		count, _ = resp.Int(element)
	}
	if !strings.HasSuffix(kind, "subscribe") {
		return frame[0] == '*' && next != nil && !strings.HasSuffix(kind, "message")
	}
	remaining := s.confirm(kind, int(count))
	if pending == nil || pending.name != kind {
		return false
	}
	if pending.left == 0 {
		return remaining == 0
	}
	pending.left--
	return pending.left == 0
}

// confirm takes a confirmation's count, and gives how many subscriptions of its kind there are.
func (s *stream) confirm(kind string, count int) int {
	switch kind {
	case "subscribe", "unsubscribe":
		s.channels = count - s.patterns
		return s.channels
	case "psubscribe", "punsubscribe":
		s.patterns = count - s.channels
		return s.patterns
	default:
		s.shardChannels = count
		return count
	}
}
