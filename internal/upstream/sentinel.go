package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/sleep"
)

// sentinelInterval is how often each sentinel is asked for the master. Asking
// beats subscribing to +switch-master, which the sentinel that leads a failover
// sends only after it has moved every other replica.
const sentinelInterval = 200 * time.Millisecond

// sentinels keeps a topology on the master that has the newest configuration.
type sentinels struct {
	topology *Topology

	mu    sync.Mutex
	epoch uint64
}

// followSentinels returns when a master is known, every sentinel has failed
// once, or first ends. Each sentinel has its own goroutine, so that a hung one
// delays no other.
func followSentinels(first, life context.Context, t *Topology) {
	s := &sentinels{topology: t}
	access := t.target.access
	access.user = t.target.settings.Get("sentinel_user")
	// A sentinel that has no password accepts any.
	access.password = cmp.Or(t.target.settings.Get("sentinel_password"), access.password)

	firstAnswers := make(chan error, len(t.target.addrs))
	for _, addr := range t.target.addrs {
		t.background.Go(func() {
			sentinel := newNode(access, addr)
			context.AfterFunc(life, sentinel.close)
			firstAnswers <- s.ask(life, sentinel)
			for sleep.For(life, sentinelInterval) {
				_ = s.ask(life, sentinel)
			}
		})
	}
	for range t.target.addrs {
		select {
		case err := <-firstAnswers:
			if err == nil {
				return
			}
		case <-first.Done():
			return
		}
	}
}

func (s *sentinels) ask(ctx context.Context, sentinel *Node) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addr, epoch, err := askSentinel(ctx, sentinel.Client(0), s.topology.target.master)
	if err != nil {
		s.topology.discoveryFailed(fmt.Errorf("sentinel at %s: %w", sentinel.addr, err))
		return err
	}
	s.mu.Lock()
	current, outdated := s.topology.Nodes()[0], epoch < s.epoch
	s.mu.Unlock()
	// An older epoch comes from a sentinel that lags, or from a group that was set
	// up anew. Only in the second case is our master gone and theirs a master.
	if outdated && (addr == current.addr || isMaster(ctx, current) || !s.hasMasterAt(addr)) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if epoch >= s.epoch || outdated && current == s.topology.Nodes()[0] {
		s.epoch = epoch
		s.topology.adopt([]string{addr}, nil)
	}
	return nil
}

func (s *sentinels) hasMasterAt(addr string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	node := newNode(s.topology.target.access, addr)
	defer node.close()
	return isMaster(ctx, node)
}

func isMaster(ctx context.Context, node *Node) bool {
	return node.Client(0).InfoMap(ctx, "replication").Item("Replication", "role") == "master"
}

func askSentinel(ctx context.Context, client *redis.Client, master string) (addr string, epoch uint64, err error) {
	// Both answers must be of one moment, and a sentinel has no MULTI. It runs what
	// arrives together without a break, and the epoch comes first in case it does not.
	state := redis.NewMapStringStringCmd(ctx, "SENTINEL", "MASTER", master)
	place := redis.NewStringSliceCmd(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", master)
	if _, err := client.Pipelined(ctx, func(p redis.Pipeliner) error { return p.BatchProcess(ctx, state, place) }); err != nil {
		return "", 0, err
	}
	epoch, err = strconv.ParseUint(state.Val()["config-epoch"], 10, 64)
	if err != nil || len(place.Val()) != 2 {
		return "", 0, errors.New("its answer names no master")
	}
	return net.JoinHostPort(place.Val()[0], place.Val()[1]), epoch, nil
}
