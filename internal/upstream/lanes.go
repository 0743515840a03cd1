package upstream

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"readthrough/internal/netloop"
)

const (
	// stallTime is the silence after which clients that are not waiting on a
	// lane leave it: it is held by a long script or a paused write.
	stallTime = 150 * time.Millisecond
	idleTime  = time.Minute
)

// Purpose keeps apart lanes of one identity.
type Purpose uint8

// The purposes.
const (
	Commands Purpose = iota
	// Scripts may run long, and other commands must still reach Redis to be told BUSY.
	Scripts
	// Trials carry commands that change a connection, to get Redis's verdict on
	// them. Nothing that depends on that state is sent there.
	Trials
)

// Lanes is one event loop's raw connections to Redis. It and everything that it
// returns are for that loop's goroutine only.
type Lanes struct {
	loop     *netloop.Loop
	topology *Topology
	// spread says that keys are on several nodes.
	spread              bool
	sets                map[setKey]*laneSet
	idle                map[Identity][]*Own
	pipes               map[*pipe]struct{}
	mirrored            map[*conductor]struct{}
	laneCount, ownCount prometheus.Gauge
	// written is the turn of the loop in which a lane was last given a command.
	written time.Duration

	flights, gathers sync.Pool
	scratch          scratch
}

type setKey struct {
	id      Identity
	purpose Purpose
}

// NewLanes makes the Lanes of a loop. The gauges count lanes and borrowed connections.
func NewLanes(loop *netloop.Loop, topology *Topology, lanes, owns prometheus.Gauge) *Lanes {
	l := &Lanes{
		loop: loop, topology: topology, spread: topology.Kind() == Cluster || topology.Kind() == Shards,
		sets: map[setKey]*laneSet{}, idle: map[Identity][]*Own{}, pipes: map[*pipe]struct{}{},
		mirrored: map[*conductor]struct{}{}, laneCount: lanes, ownCount: owns,
		flights: sync.Pool{New: func() any { return new(flight) }},
		gathers: sync.Pool{New: func() any { return new(gather) }},
	}
	loop.OnTick(l.review)
	return l
}

// Route gives a client the current route for an identity. The client must keep
// it while it has commands outstanding: on a cluster it holds their order.
func (l *Lanes) Route(id Identity, purpose Purpose) *Route {
	key := setKey{id, purpose}
	set := l.sets[key]
	if set == nil {
		set = &laneSet{lanes: l, id: id}
		set.route = Route{lanes: l, carrier: set, set: set}
		l.sets[key] = set
	}
	if l.topology.cluster == nil || purpose == Trials {
		return &set.route
	}
	return &Route{lanes: l, carrier: set, set: set, order: newOrder(l, set)}
}

// InUse reports whether a lane has been given a command in this turn of the loop.
func (l *Lanes) InUse() bool { return l.written == l.loop.Now() }

// answer gives a reply of the proxy's own, though not from inside Send.
func (l *Lanes) answer(to Receiver, frame []byte) {
	l.loop.Defer(netloop.Func(func() { to.Reply(frame) }))
}

func (l *Lanes) review() {
	for p := range l.pipes {
		unused := p.waiting.len() == 0
		lane, shared := p.user.(*lane)
		if p.node.Deposed() && (unused || p.silence() > deposedGrace) || shared && lane.set.retired && unused {
			p.end(nil)
		}
	}
	for key, set := range l.sets {
		if set.idleOrStalled() {
			delete(l.sets, key)
			set.retired = true
		}
	}
	for c := range l.mirrored {
		c.reviewMirrors()
	}
	l.closeIdleOwns()
	l.scratch = scratch{} // one huge command must not keep its memory
}

// laneSet is the lanes, one for each node, that the clients of one identity share.
type laneSet struct {
	lanes   *Lanes
	id      Identity
	pipes   []*pipe
	retired bool
	// route serves every client where there are no redirections.
	route Route
}

func (s *laneSet) pipeTo(node *Node) *pipe {
	for _, p := range s.pipes {
		if p.node == node && !p.closed {
			return p
		}
	}
	lane := &lane{set: s}
	lane.pipe = s.lanes.dial(node, s.id, lane)
	lane.pipe.pacer = new(pacer)
	s.pipes = append(s.pipes, lane.pipe)
	s.lanes.laneCount.Inc()
	return lane.pipe
}

func (s *laneSet) idleOrStalled() bool {
	idle := true
	for _, p := range s.pipes {
		if p.waiting.len() > 0 && p.silence() > stallTime {
			return true
		}
		idle = idle && p.silence() > idleTime
	}
	return idle
}

// lane is one shared connection.
type lane struct {
	set  *laneSet
	pipe *pipe
}

func (l *lane) intercept(frame []byte) bool {
	return l.pipe.waiting.len() == 0 || frame[0] == '>'
}

func (l *lane) drained() {}

func (l *lane) lost(bool) {
	l.set.pipes = slices.DeleteFunc(l.set.pipes, func(p *pipe) bool { return p == l.pipe })
	l.set.lanes.laneCount.Dec()
}
