package upstream

import (
	"slices"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

const (
	crossSlot = "-CROSSSLOT Keys in request don't hash to the same slot\r\n"
	// noGroup is the group of a command that has no key.
	noGroup = -1
	// unknownGroup is that of a command whose keys only Redis can find.
	unknownGroup = -2
)

// carrier has a pipe to any node: a set of lanes, or a client's own connections.
type carrier interface {
	// pipeTo returns nil once the carrier is closed.
	pipeTo(node *Node) *pipe
}

// Route carries stateless commands, each to the node or nodes that it concerns.
// A client's commands on one key run in the order sent; replies from different
// nodes come in any order.
type Route struct {
	lanes   *Lanes
	carrier carrier
	set     *laneSet
	// order is set on a cluster.
	order *order
}

// scratch is memory for the routing of one command.
type scratch struct {
	keys           []command.Key
	groups, shards []int
	raw            []byte
	args           [][]byte
}

// parcel is something to send, and where to.
type parcel struct {
	raw []byte
	// atomic, unless zero, is the number of commands in raw, which run in one MULTI.
	atomic int
	// ahead is the length of what precedes that MULTI in raw: see SendChecked.
	ahead int
	// node, if set, overrides group.
	node  *Node
	group int
	// several says that it has more than one key.
	several, writes, login bool
}

func (p *parcel) sendOn(pipe *pipe, to Receiver) {
	switch {
	case p.atomic > 0:
		pipe.sendAtomic(p.raw[:p.ahead], p.raw[p.ahead:], p.atomic, to)
	case p.login:
		pipe.sendLogin(p.raw, to)
	default:
		pipe.send(p.raw, to)
	}
	pipe.giveHeadStart()
}

// Retired says that a client with no command on this route should get a new one.
func (r *Route) Retired() bool { return r.set.retired }

// Send sends a command that has one reply. The call is not kept.
func (r *Route) Send(call *command.Call, to Receiver) {
	if isLogin(call) {
		r.dispatch(&parcel{raw: call.Raw, node: r.lanes.topology.anchor(), group: noGroup, login: true}, to)
		return
	}
	if !r.lanes.spread {
		pipe := r.set.pipeTo(r.lanes.topology.Nodes()[0])
		pipe.send(call.Raw, to)
		pipe.giveHeadStart()
		return
	}
	switch group, together := r.lanes.groupOf(call); {
	case !together:
		r.split(call, to)
	case group == noGroup:
		r.sendKeyless(call, to)
	default:
		r.dispatch(&parcel{raw: call.Raw, group: group, several: len(r.lanes.scratch.groups) > 1, writes: call.Writes()}, to)
	}
}

// SendBeside sends one raw command of the proxy's to the node that holds key or,
// with a nil key, to the node that answers commands without one.
func (r *Route) SendBeside(key, raw []byte, to Receiver) {
	if t := r.lanes.topology; key == nil {
		r.dispatch(&parcel{raw: raw, node: t.anchor(), group: noGroup}, to)
	} else {
		r.dispatch(&parcel{raw: raw, group: t.Group(resp.View(key)), writes: true}, to)
	}
}

// SendAtomic runs count raw commands in one MULTI on the node that holds key.
// The reply is EXEC's array or, if nothing ran, the error that was the cause. All
// keys must be of one Group. While they migrate, a later command can overtake it.
func (r *Route) SendAtomic(key, raw []byte, count int, to Receiver) {
	r.dispatch(&parcel{raw: raw, atomic: count, group: r.lanes.topology.Group(resp.View(key)), writes: true}, to)
}

// SendChecked is SendAtomic with two raw commands ahead of the MULTI: a WATCH, and a check that may
// abort it. Unless Redis refuses a command of the MULTI, the reply is an array of the check's and EXEC's.
func (r *Route) SendChecked(key, ahead, raw []byte, count int, to Receiver) {
	group := r.lanes.topology.Group(resp.View(key))
	r.dispatch(&parcel{raw: slices.Concat(ahead, raw), ahead: len(ahead), atomic: count, group: group, writes: true}, to)
}

func (r *Route) dispatch(p *parcel, to Receiver) {
	switch {
	case r.order != nil:
		r.order.send(p, to)
	case p.node != nil:
		p.sendOn(r.carrier.pipeTo(p.node), to)
	default:
		p.sendOn(r.carrier.pipeTo(r.lanes.topology.layout.Load().master(p.group)), to)
	}
}

// Together reports whether all of the call's keys are of one Group.
func (l *Lanes) Together(call *command.Call) bool {
	if !l.spread {
		return true
	}
	_, together := l.groupOf(call)
	return together
}

// groupOf returns the group of the call's first key, and leaves that of every key in scratch.groups.
func (l *Lanes) groupOf(call *command.Call) (group int, together bool) {
	s := &l.scratch
	if !call.WellFormed() {
		return noGroup, true // any node will say what is wrong
	}
	s.keys, s.groups, together = call.AppendKeys(s.keys[:0]), s.groups[:0], true
	keys := s.keys
	if len(keys) == 0 {
		return noGroup, true
	}
	if len(keys) > 1 && call.Name == "migrate" {
		keys = keys[1:] // "" stands in for the keys that follow KEYS
	}
	for _, key := range keys {
		group = l.topology.Group(resp.View(call.Args[key.At]))
		s.groups = append(s.groups, group)
		together = together && group == s.groups[0]
	}
	return s.groups[0], together
}
