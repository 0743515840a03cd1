package upstream

import (
	"slices"
	"time"

	"readthrough/internal/netloop"
)

const (
	stillMoving = "-TRYAGAIN readthrough: the key's slot is still moving\r\n"
	// largestPooled is the size of the largest buffer that is kept for reuse.
	largestPooled = 64 << 10
)

// order sends one client's commands to a cluster, and sends again those that a
// node redirects. A later command could overtake a redirected one in two ways:
//
//	SET k 1 -> old owner: MOVED       MSET {k}a 1 {k}b 1 -> TRYAGAIN
//	(the slot map is refreshed)       SET {k}a 2         -> OK
//	SET k 2 -> new owner: OK          MSET {k}a 1 {k}b 1 -> OK
//	SET k 1 -> new owner: OK
//
// So a client changes to a new slot map only when nothing of its is in flight.
// And a command that can be refused where the next is not, which is one with
// several keys or one already redirected, claims its slot until it is answered.
// Everything else is pipelined.
type order struct {
	lanes   *Lanes
	carrier carrier
	layout  *layout
	flying  int
	claims  map[int]claim
	// refused go before held, once nothing is flying and any pause is over.
	refused []*flight
	held    queue[*flight]
	paused  bool
}

// claim counts the flights that hold a slot. Reads may pass reads.
type claim struct{ reads, writes int32 }

// flight is a parcel that is kept until a node has accepted it.
type flight struct {
	parcel
	order *order
	to    Receiver
	// sentTo is the node that has it now.
	sentTo *Node

	asking       bool
	redirections int
	firstRefused time.Duration
}

func newOrder(lanes *Lanes, carrier carrier) *order { return &order{lanes: lanes, carrier: carrier} }

func (o *order) send(p *parcel, to Receiver) {
	f, _ := o.lanes.flights.Get().(*flight)
	f.order, f.to, f.raw = o, to, append(f.raw, p.raw...)
	f.ahead = p.ahead
	f.atomic, f.node, f.group, f.several, f.writes = p.atomic, p.node, p.group, p.several, p.writes
	f.login = p.login
	if o.held.len() == 0 && o.clearFor(f) {
		o.launch(f)
	} else {
		o.held.push(f)
	}
}

func (o *order) clearFor(f *flight) bool {
	if o.flying == 0 {
		o.layout = o.lanes.topology.layout.Load()
	}
	if o.paused || len(o.refused) > 0 || o.layout != o.lanes.topology.layout.Load() {
		return false
	}
	if len(o.claims) == 0 {
		return true
	}
	if f.group < 0 {
		return !f.writes
	}
	claim := o.claims[f.group]
	return claim.writes == 0 && (claim.reads == 0 || !f.writes)
}

func (o *order) launch(f *flight) {
	if f.sentTo = f.node; f.node == nil {
		f.sentTo = o.layout.master(f.group)
	}
	o.flying++
	o.addClaim(f, 1)
	pipe := o.carrier.pipeTo(f.sentTo)
	if pipe == nil {
		o.lanes.loop.Defer(netloop.Func(f.Lost))
		return
	}
	if f.asking {
		pipe.send([]byte(asking), Ignore{})
	}
	f.sendOn(pipe, f)
}

func (o *order) addClaim(f *flight, count int32) {
	if !f.several && f.redirections == 0 {
		return
	}
	if o.claims == nil {
		o.claims = map[int]claim{}
	}
	sum := o.claims[f.group]
	if f.writes {
		sum.writes += count
	} else {
		sum.reads += count
	}
	if o.claims[f.group] = sum; sum == (claim{}) {
		delete(o.claims, f.group)
	}
}

// advance launches what has become free to go.
func (o *order) advance() {
	if len(o.refused) > 0 && o.flying == 0 {
		for _, f := range slices.Backward(o.refused) {
			o.held.pushFront(f)
		}
		o.refused = nil
	}
	for o.held.len() > 0 && o.clearFor(o.held.peek()) {
		o.launch(o.held.pop())
	}
}

func (o *order) pause(d time.Duration) {
	if o.paused {
		return
	}
	o.paused = true
	time.AfterFunc(d, func() {
		o.lanes.loop.Post(netloop.Func(func() {
			o.paused = false
			o.advance()
		}))
	})
}

// Reply implements Receiver.
func (f *flight) Reply(frame []byte) {
	o := f.land()
	switch r, redirected := redirectionIn(frame); {
	case !redirected || !f.concerns(r):
		f.finish().Reply(frame)
	case f.redirections > 0 && o.lanes.loop.Now()-f.firstRefused > redirectTimeout:
		// A MOVED would lead a cluster-aware client around the proxy.
		f.finish().Reply([]byte(stillMoving))
	default:
		f.follow(r)
	}
	o.advance()
}

// Lost implements Receiver.
func (f *flight) Lost() {
	o := f.land()
	o.lanes.topology.Refresh()
	f.finish().Lost()
	o.advance()
}

func (f *flight) land() *order {
	f.order.flying--
	f.order.addClaim(f, -1)
	return f.order
}

// concerns tells a redirection of this flight from a script's error that only looks like one.
func (f *flight) concerns(r redirection) bool {
	return f.group == unknownGroup || f.group != noGroup && (r.addr == "" || r.slot == f.group)
}

func (f *flight) follow(r redirection) {
	o := f.order
	if f.redirections++; f.redirections == 1 {
		f.firstRefused = o.lanes.loop.Now()
	}
	if r.addr != "" {
		f.group = r.slot
	}
	// With no node to go to, start again from the slot's owner.
	if next := o.lanes.topology.cluster.next(f.sentTo, r); next != nil || f.group >= 0 {
		f.node = next
	}
	f.asking = r.ask && f.node != nil
	if f.node == nil || f.redirections > immediateRedirects {
		o.pause(redirectPause(f.redirections))
	}
	o.refused = append(o.refused, f)
}

// finish recycles the flight and returns its receiver.
func (f *flight) finish() Receiver {
	to, pool, raw := f.to, &f.order.lanes.flights, f.raw[:0]
	if cap(raw) <= largestPooled {
		*f = flight{}
		f.raw = raw
		pool.Put(f)
	}
	return to
}
