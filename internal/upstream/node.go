package upstream

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	dialTimeout = 2 * time.Second
	// commandTimeout bounds the proxy's own commands when their context does not.
	commandTimeout = 10 * time.Second
	poolSize       = 64
)

// Node is one Redis master at one address.
type Node struct {
	target *target
	addr   string

	mu      sync.Mutex
	clients map[int]*redis.Client
}

func newNode(target *target, addr string) *Node {
	return &Node{target: target, addr: addr, clients: map[int]*redis.Client{}}
}

// Addr is host:port, or the path of a Unix socket.
func (n *Node) Addr() string { return n.addr }

// Home returns a "{tag}" whose slot this node serves, for per-node keys.
func (n *Node) Home() string { return slotTag(0) }

// Dial opens a raw connection: TLS is done, AUTH is not.
func (n *Node) Dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if n.target.tls == nil {
		return dialer.DialContext(ctx, n.target.network, n.addr)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: n.target.tls}).DialContext(ctx, n.target.network, n.addr)
}

// Client returns the RESP2 client for one database of this node, under the
// proxy's identity. It never retries and never follows a redirection.
func (n *Node) Client(db int) *redis.Client {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.clients[db] == nil {
		n.clients[db] = redis.NewClient(&redis.Options{
			Addr:                     n.addr,
			Dialer:                   func(ctx context.Context, _, _ string) (net.Conn, error) { return n.Dial(ctx) },
			Username:                 n.target.user,
			Password:                 n.target.password,
			DB:                       db,
			Protocol:                 2,
			MaxRetries:               -1,
			DialerRetries:            1,
			DialTimeout:              dialTimeout,
			ReadTimeout:              commandTimeout,
			ContextTimeoutEnabled:    true,
			PoolSize:                 poolSize,
			DisableIdentity:          true,
			MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		})
	}
	return n.clients[db]
}

// Ping returns an error that names the node unless it answers.
func (n *Node) Ping(ctx context.Context) error {
	if err := n.Client(0).Ping(ctx).Err(); err != nil {
		return fmt.Errorf("redis at %s: %w", n.addr, err)
	}
	return nil
}

func (n *Node) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, client := range n.clients {
		_ = client.Close()
	}
}
