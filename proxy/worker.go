package proxy

import (
	"cmp"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"readthrough/backfill"
	"readthrough/internal/command"
	"readthrough/internal/hotcache"
	"readthrough/internal/netloop"
	"readthrough/internal/upstream"
)

// worker is one event loop and all that its sessions share.
type worker struct {
	server   *Server
	loop     *netloop.Loop
	lanes    *upstream.Lanes
	hot      *hotcache.Cache
	reads    *backfill.ReadLog
	sessions map[*session]struct{}

	commands  *command.Table
	counters  []prometheus.Counter
	counting  *command.Info
	counted   int
	fieldTTLs bool
	rules     *ruleSet

	// atDoor are the sessions that wait to learn whether Redis wants a password.
	atDoor []*session
	// misses go to their loaders together, at the end of the turn.
	misses map[*backfill.Loader][]*backfill.Request
	// named is the session whose name each trial lane bears.
	named    map[*upstream.Route]*session
	blankets map[blanketSubject]*blanket
	// pausedUntil ends a CLIENT PAUSE, during which a lane would hold reads behind writes.
	pausedUntil time.Duration
	draining    bool
	hotHits     hitTally
	memory      atomic.Int64

	// The rest is storage that is reused from one command to the next.
	spareRequests         *request
	spareCount            int
	requests              uint
	call, reread, hotCall command.Call
	keys                  []command.Key
	touched               touch
	scratch               []byte
	found                 []*hotcache.Reply
}

func newWorker(server *Server, loop *netloop.Loop) *worker {
	w := &worker{
		server: server, loop: loop, rules: server.rules.Load(), reads: server.Filler.ReadLog(),
		lanes:    upstream.NewLanes(loop, server.Topology, server.Metrics.Lanes, server.Metrics.OwnConnections),
		sessions: map[*session]struct{}{},
		named:    map[*upstream.Route]*session{},
		blankets: map[blanketSubject]*blanket{},
		misses:   map[*backfill.Loader][]*backfill.Request{},
	}
	w.hot = hotcache.New(loop, w.lanes, server.Topology, server.HotCacheSize/server.Threads, server.Metrics, w.reads.Note)
	loop.OnTick(w.review)
	return w
}

func (w *worker) useCommands(table *command.Table) {
	w.commands, w.counters = table, make([]prometheus.Counter, table.Len())
	w.call.Info, w.reread.Info = nil, nil
	w.fieldTTLs = table.Supports("hpttl")
}

func (w *worker) adopt(socket net.Conn, greeting []byte) {
	s := &session{w: w, replySize: unknownReplySize, sinceWrite: longWriteShadow}
	s.reachedAt = cmp.Or(w.server.Announce, socket.LocalAddr().String())
	s.become(upstream.Identity{})
	s.remote = isRemote(socket.RemoteAddr())
	s.stranger = s.remote && w.server.ProtectedMode
	s.conn = w.loop.NewConn(s)
	w.sessions[s] = struct{}{}
	s.conn.Attach(socket, greeting)
}

func (w *worker) count(info *command.Info) {
	if w.counting != info {
		w.flushCount()
		w.counting = info
	}
	w.counted++
}

// flushCount reports a run of one command with a single atomic addition.
func (w *worker) flushCount() {
	if w.counted == 0 {
		return
	}
	if w.counters[w.counting.Index] == nil {
		w.counters[w.counting.Index] = w.server.Metrics.Command(w.counting.Name)
	}
	w.counters[w.counting.Index].Add(float64(w.counted))
	w.counted = 0
}

// parseAgain parses a command that a request has kept. The result is valid until the next call.
func (w *worker) parseAgain(raw []byte) *command.Call {
	return w.commands.ParseInto(&w.reread, raw)
}

// keysOf gives the call's keys. The result is valid until the next call.
func (w *worker) keysOf(call *command.Call) []command.Key {
	w.keys = call.AppendKeys(w.keys[:0])
	return w.keys
}

func (w *worker) paused() bool { return w.loop.Now() < w.pausedUntil }

// ownRoute carries commands under the proxy's identity, in a client's database and protocol.
func (w *worker) ownRoute(client upstream.Identity) *upstream.Route {
	return w.lanes.Route(w.server.Topology.Self(client.DB, client.RESP3), upstream.Commands)
}

func (w *worker) load(rule *rule, request *backfill.Request) {
	if len(w.misses) == 0 {
		w.loop.Defer(netloop.Func(w.submitMisses))
	}
	w.misses[rule.loader] = append(w.misses[rule.loader], request)
}

func (w *worker) submitMisses() {
	for loader, requests := range w.misses {
		loader.Submit(requests, w)
	}
	clear(w.misses)
}

// Loaded implements backfill.Waiter.
func (w *worker) Loaded(requests []*backfill.Request) {
	w.loop.Post(netloop.Func(func() {
		for _, request := range requests {
			it, _ := request.For.(*item)
			it.take(request.Outcome)
		}
	}))
}

func (w *worker) review() {
	// Reused storage must not keep a large command's buffer alive.
	w.call, w.reread, w.keys, w.scratch, w.found, w.touched = command.Call{}, command.Call{}, nil, nil, nil, touch{}
	w.reads.Flush()
	w.enforceMemoryLimits()
	if w.draining {
		for s := range w.sessions {
			s.drain()
		}
	}
}
