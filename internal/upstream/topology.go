// Package upstream reaches the right Redis node, whether Redis is one server,
// a Sentinel group, a cluster or a set of Jedis-compatible shards.
//
// A Topology knows the current masters and which of them holds a key. It is
// safe for concurrent use, and its lookups neither lock, allocate nor keep
// their arguments. A command is sent again only when Redis has refused to run
// it, never because its reply was lost. No error or log line holds a password.
//
// Clients' commands travel as raw bytes, through the Lanes of one event loop: on
// a Route, which shares connections, or on an Own. Both copy what they keep of a
// command, and a reply is valid only while its Receiver runs. Where keys are on
// several nodes, read route.go first, then order.go for a cluster's redirections
// and conductor.go for connection state.
package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// deposedGrace is how long a deposed master may take to answer what it was
// already sent. One that has handed over its slots does; a hung one never will.
const deposedGrace = 500 * time.Millisecond

// Options say where Redis is and how the proxy identifies itself to it.
type Options struct {
	URL string
	// Password, when set, replaces the one in URL.
	Password string
	// TLS, when set, turns TLS on whatever the scheme of URL.
	TLS *tls.Config
}

// Topology is the set of Redis masters and the placement of keys on them.
type Topology struct {
	target  *target
	ring    *ring
	cluster *cluster
	layout  atomic.Pointer[layout]
	// discoveryErr is why the last search for the masters failed.
	discoveryErr atomic.Pointer[error]
	refresh      chan struct{}

	stop       context.CancelFunc
	stopped    <-chan struct{}
	background sync.WaitGroup

	mu    sync.Mutex
	known map[string]*Node
}

// Open succeeds while Redis is down: only a wrong URL is an error. ctx bounds
// the first search for the masters, which then goes on until Close.
func Open(ctx context.Context, options Options) (*Topology, error) {
	target, err := parseTarget(options)
	if err != nil {
		return nil, fmt.Errorf("redis URL: %w", err)
	}
	t := &Topology{target: target, known: map[string]*Node{}, refresh: make(chan struct{}, 1)}
	if target.kind == Shards {
		if t.ring, err = newRing(len(target.addrs), target.settings); err != nil {
			return nil, fmt.Errorf("redis URL: %w", err)
		}
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	t.stop, t.stopped = stop, life.Done()
	switch target.kind {
	case Single, Shards:
		t.adopt(target.addrs, nil)
	case Sentinel:
		t.standIn()
		followSentinels(ctx, life, t)
	case Cluster:
		t.standIn()
		followCluster(ctx, life, t)
	}
	return t, nil
}

// standIn installs a node that fails with the reason why no master is known,
// so that work on every node fails rather than succeeds on none.
func (t *Topology) standIn() {
	node := t.node(strings.Join(t.target.addrs, ",") + "/" + t.target.master)
	node.unknown = func() error { return fmt.Errorf("no master is known: %w", *t.discoveryErr.Load()) }
	t.discoveryFailed(errors.New("no answer yet"))
	t.layout.Store(&layout{nodes: []*Node{node}})
}

func (t *Topology) discoveryFailed(err error) { t.discoveryErr.Store(&err) }

// node returns the one Node of an address.
func (t *Topology) node(addr string) *Node {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known[addr] == nil {
		t.known[addr] = newNode(t.target.access, addr)
	}
	return t.known[addr]
}

// adopt makes addrs the masters. Calls must not overlap.
func (t *Topology) adopt(addrs []string, owners *[slotCount]uint16) {
	next := &layout{owners: owners}
	for i, addr := range addrs {
		node := t.node(addr)
		if owners != nil {
			node.homeSlot.Store(int32(slices.Index(owners[:], uint16(i))))
		}
		next.nodes = append(next.nodes, node)
	}
	old := t.layout.Load()
	if old == nil {
		t.layout.Store(next)
		return
	}
	sameNodes := slices.Equal(old.nodes, next.nodes)
	if sameNodes && (owners == nil || *old.owners == *owners) {
		return
	}
	t.layout.Store(next)
	if !sameNodes {
		slog.Info("redis masters found", "topology", t.target.kind, "masters", strings.Join(addrs, ","))
	}
	for _, node := range old.nodes {
		if !slices.Contains(next.nodes, node) {
			t.depose(node)
		}
	}
}

func (t *Topology) depose(node *Node) {
	t.mu.Lock()
	delete(t.known, node.addr)
	t.mu.Unlock()
	node.deposed.Store(true)
	t.background.Go(func() {
		select {
		case <-time.After(deposedGrace):
		case <-t.stopped:
		}
		node.close()
	})
}

// Close ends the search for masters and closes the clients of every node.
func (t *Topology) Close() error {
	t.stop()
	t.background.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, node := range t.known {
		node.close()
	}
	return nil
}

// Kind says how Redis is deployed.
func (t *Topology) Kind() Kind { return t.target.kind }

// Refresh asks, without waiting, for a cluster's slot map to be read again.
func (t *Topology) Refresh() {
	select {
	case t.refresh <- struct{}{}:
	default:
	}
}

// Nodes returns the current masters, and never none. A master at a new address
// is a new *Node. The caller must not change the slice.
func (t *Topology) Nodes() []*Node { return t.layout.Load().nodes }

// Credentials are the proxy's own. They must never be lent to a client.
func (t *Topology) Credentials() (user, password string) {
	return t.target.user, t.target.password
}

// NodeHealth is one master's answer to a PING.
type NodeHealth struct {
	Addr string
	Err  error
}

// Health pings every master at once.
func (t *Topology) Health(ctx context.Context) []NodeHealth {
	nodes := t.Nodes()
	health := make([]NodeHealth, len(nodes))
	var pings sync.WaitGroup
	for i, node := range nodes {
		pings.Go(func() { health[i] = NodeHealth{Addr: node.addr, Err: node.Ping(ctx)} })
	}
	pings.Wait()
	return health
}

// Ping returns an error that names each master that does not answer.
func (t *Topology) Ping(ctx context.Context) error {
	var errs []error
	for _, node := range t.Health(ctx) {
		errs = append(errs, node.Err)
	}
	return errors.Join(errs...)
}
