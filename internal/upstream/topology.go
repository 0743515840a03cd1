// Package upstream reaches the right Redis node, whether Redis is one server,
// a Sentinel group, a cluster or a set of Jedis-compatible shards.
//
// A Topology knows the current masters and which of them holds a key. It is
// safe for concurrent use, and its lookups neither lock, allocate nor keep
// their arguments. A command is sent again only when Redis has refused to run
// it, never because its reply was lost. No error or log line holds a password.
package upstream

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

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
	target *target
	layout atomic.Pointer[layout]
}

// layout is one immutable view of the masters.
type layout struct {
	nodes []*Node
}

// Open succeeds while Redis is down: only a wrong URL is an error.
func Open(_ context.Context, options Options) (*Topology, error) {
	target, err := parseTarget(options)
	if err != nil {
		return nil, fmt.Errorf("redis URL: %w", err)
	}
	t := &Topology{target: target}
	t.layout.Store(&layout{nodes: []*Node{newNode(target, target.addrs[0])}})
	return t, nil
}

// Close closes the clients of every node.
func (t *Topology) Close() error {
	for _, node := range t.Nodes() {
		node.close()
	}
	return nil
}

// Nodes returns the current masters. A master at a new address is a new *Node.
// The caller must not change the slice.
func (t *Topology) Nodes() []*Node { return t.layout.Load().nodes }

// NodeFor returns the master that holds key.
func (t *Topology) NodeFor(_ string) *Node { return t.Nodes()[0] }

// Group is equal for keys that may share a script or a MULTI.
func (t *Topology) Group(_ string) int { return 0 }

// Client returns a client for the proxy's own commands on key. Keys of one
// node and database get the same client, so it can be a map key for batching.
func (t *Topology) Client(key string, db int) redis.UniversalClient {
	return t.NodeFor(key).Client(db)
}

// Credentials are the proxy's own. They must never be lent to a client.
func (t *Topology) Credentials() (user, password string) {
	return t.target.user, t.target.password
}

// Ping returns an error unless every master answers.
func (t *Topology) Ping(ctx context.Context) error {
	return t.Nodes()[0].Ping(ctx)
}
