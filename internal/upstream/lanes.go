package upstream

import (
	"bytes"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"readthrough/internal/command"
	"readthrough/internal/netloop"
	"readthrough/internal/resp"
)

const (
	// stallTime is the silence after which clients that are not waiting on a
	// lane leave it: it is held by a long script or a paused write.
	stallTime = 150 * time.Millisecond
	idleTime  = time.Minute

	multi = "*1\r\n$5\r\nMULTI\r\n"
	exec  = "*1\r\n$4\r\nEXEC\r\n"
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
	loop                *netloop.Loop
	topology            *Topology
	routes              map[routeKey]*Route
	idle                map[Identity][]*Own
	laneCount, ownCount prometheus.Gauge
}

type routeKey struct {
	id      Identity
	purpose Purpose
}

// NewLanes makes the Lanes of a loop. The gauges count lanes and borrowed connections.
func NewLanes(loop *netloop.Loop, topology *Topology, lanes, owns prometheus.Gauge) *Lanes {
	l := &Lanes{
		loop: loop, topology: topology, laneCount: lanes, ownCount: owns,
		routes: map[routeKey]*Route{}, idle: map[Identity][]*Own{},
	}
	loop.OnTick(l.review)
	return l
}

// Route gives the current route for an identity.
func (l *Lanes) Route(id Identity, purpose Purpose) *Route {
	key := routeKey{id, purpose}
	route := l.routes[key]
	if route == nil {
		route = &Route{lanes: l, id: id}
		l.routes[key] = route
	}
	return route
}

func (l *Lanes) review() {
	for key, route := range l.routes {
		if lane := route.lane; lane == nil || lane.silence() > idleTime || lane.waiting.len() > 0 && lane.silence() > stallTime {
			delete(l.routes, key)
			route.retired = true
			route.closeIfUnused()
		}
	}
	l.closeIdleOwns()
}

// Route carries the stateless commands of many clients over a shared lane.
// Commands on one key run in the order sent.
type Route struct {
	lanes   *Lanes
	id      Identity
	lane    *pipe
	retired bool
}

// Retired says that a client with no command on this route should get a new one.
func (r *Route) Retired() bool { return r.retired }

// Send sends a command that has one reply. The call is not kept.
func (r *Route) Send(call *command.Call, to Receiver) { r.laneFor(nil).send(call.Raw, to) }

// SendBeside sends one raw command of the proxy's to the node that holds key.
func (r *Route) SendBeside(key, raw []byte, to Receiver) { r.laneFor(key).send(raw, to) }

// SendAtomic runs count raw commands in one MULTI on the node that holds key.
// The reply is EXEC's array or, if nothing ran, the error that was the cause.
func (r *Route) SendAtomic(key, raw []byte, count int, to Receiver) {
	lane, bracket := r.laneFor(key), &bracket{to: to, left: count + 2}
	lane.send([]byte(multi), bracket)
	for range count {
		lane.expect(bracket)
	}
	lane.conn.Write(raw)
	lane.send([]byte(exec), bracket)
}

func (r *Route) laneFor([]byte) *pipe {
	if r.lane == nil || r.lane.closed {
		r.lane = r.lanes.dial(r.lanes.topology.Nodes()[0], r.id, r)
		r.lanes.laneCount.Inc()
	}
	return r.lane
}

func (r *Route) closeIfUnused() {
	if r.lane != nil && r.lane.waiting.len() == 0 {
		r.lane.end(nil)
	}
}

func (r *Route) intercept(frame []byte) bool {
	waiting := r.lane.waiting.len()
	if r.retired && waiting == 1 {
		r.lanes.loop.Defer(netloop.Func(r.closeIfUnused))
	}
	return waiting == 0 || frame[0] == '>'
}

func (r *Route) drained() {}

func (r *Route) lost(bool) { r.lanes.laneCount.Dec() }

// bracket receives the replies of MULTI, the queued commands and EXEC.
type bracket struct {
	to      Receiver
	left    int
	refusal []byte
}

func (b *bracket) Reply(frame []byte) {
	if b.refusal == nil && resp.IsError(frame) {
		b.refusal = bytes.Clone(frame)
	}
	if b.left--; b.left > 0 {
		return
	}
	if b.refusal != nil {
		frame = b.refusal
	}
	b.to.Reply(frame)
}

func (b *bracket) Lost() {
	if b.left--; b.left == 0 {
		b.to.Lost()
	}
}
