package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/sleep"
)

const (
	// A hung master causes no error that would ask for a refresh, so the timer
	// alone must notice its successor within a second.
	clusterInterval      = 400 * time.Millisecond
	clusterRetryInterval = 100 * time.Millisecond
	clusterMinInterval   = 10 * time.Millisecond
	clusterAskTimeout    = 500 * time.Millisecond
)

// cluster keeps a topology's slot map current.
type cluster struct {
	topology *Topology
	// members holds the address of every node of the cluster, with or without slots.
	members atomic.Pointer[[]string]

	// source is asked until it fails or loses the majority. Views differ for a
	// moment after each change, and one node's view never goes back in time.
	source *Node
	turn   int
}

// followCluster returns when the slots are known, every seed has failed once, or first ends.
func followCluster(first, life context.Context, t *Topology) {
	c := &cluster{topology: t}
	c.members.Store(&[]string{})
	t.cluster = c
	for range t.target.addrs {
		if c.refresh(first, dialTimeout) {
			break
		}
	}
	t.background.Go(func() { c.follow(life) })
}

func (c *cluster) follow(ctx context.Context) {
	defer c.dropSource()
	for failures := 0; sleep.For(ctx, clusterMinInterval); {
		interval := clusterInterval
		if c.source == nil {
			interval = clusterRetryInterval
		}
		select {
		case <-c.topology.refresh:
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		// When nobody answers in time, the network may just be slow.
		timeout := clusterAskTimeout
		if failures > len(c.candidates()) {
			timeout = dialTimeout
		}
		if failures++; c.refresh(ctx, timeout) {
			failures = 0
		}
	}
}

// candidates are the nodes to ask. Masters hear of a change first; replicas are
// all that is left when the masters are gone; the seeds may be names that have moved.
func (c *cluster) candidates() []string {
	var addrs []string
	for _, node := range c.topology.Nodes() {
		if node.unknown == nil {
			addrs = append(addrs, node.addr)
		}
	}
	for _, addr := range slices.Concat(c.topology.target.addrs, *c.members.Load()) {
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// refresh asks one node for its view, and reports whether it gave one.
func (c *cluster) refresh(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if c.source == nil {
		candidates := c.candidates()
		c.source = newNode(c.topology.target.access, candidates[c.turn%len(candidates)])
		c.turn++
	}
	view, err := askCluster(ctx, c.source)
	if err != nil {
		c.topology.discoveryFailed(fmt.Errorf("cluster node at %s: %w", c.source.addr, err))
		c.dropSource()
		return false
	}
	if view.healthy || c.topology.Nodes()[0].unknown != nil {
		c.members.Store(&view.members)
		c.topology.adopt(view.masters, &view.owners)
	}
	if !view.healthy {
		c.dropSource()
	}
	return true
}

func (c *cluster) dropSource() {
	if c.source != nil {
		c.source.close()
		c.source = nil
	}
}

// member returns the node at an address that from has redirected to, or nil if
// the cluster has none there. A script can return any error text, and must not
// get the proxy to carry credentials to an address of its choice.
func (c *cluster) member(from *Node, addr string) *Node {
	addr = resolveEndpoint(from, addr)
	isMaster := slices.ContainsFunc(c.topology.Nodes(), func(n *Node) bool { return n.addr == addr })
	if !isMaster && !slices.Contains(*c.members.Load(), addr) {
		return nil
	}
	return c.topology.node(addr)
}

// clusterView is what one node believes.
type clusterView struct {
	healthy bool
	masters []string // by their lowest slot
	owners  [slotCount]uint16
	members []string
}

func askCluster(ctx context.Context, node *Node) (*clusterView, error) {
	pipe := node.Client(0).Pipeline()
	info, slots, nodes := pipe.ClusterInfo(ctx), pipe.ClusterSlots(ctx), pipe.ClusterNodes(ctx)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	view := &clusterView{healthy: strings.Contains(info.Val(), "cluster_state:ok"), members: parseMembers(node, nodes.Val())}
	ranges := slices.SortedFunc(slices.Values(slots.Val()), func(a, b redis.ClusterSlot) int { return cmp.Compare(a.Start, b.Start) })
	if len(ranges) == 0 {
		return nil, errors.New("it knows no slots")
	}
	// A slot without an owner stays with the first master, which answers CLUSTERDOWN.
	for _, r := range ranges {
		if len(r.Nodes) == 0 || r.Start < 0 || r.End >= slotCount {
			return nil, errors.New("its slot map is malformed")
		}
		addr := resolveEndpoint(node, r.Nodes[0].Addr)
		if !slices.Contains(view.masters, addr) {
			view.masters = append(view.masters, addr)
		}
		owner := uint16(slices.Index(view.masters, addr))
		for slot := r.Start; slot <= r.End; slot++ {
			view.owners[slot] = owner
		}
	}
	return view, nil
}

// parseMembers reads the ip:port@bus,hostname column of CLUSTER NODES.
func parseMembers(from *Node, table string) (members []string) {
	for line := range strings.Lines(table) {
		columns := strings.Fields(line)
		if len(columns) < 3 || strings.Contains(columns[2], "noaddr") {
			continue
		}
		addr, rest, _ := strings.Cut(columns[1], "@")
		addr = resolveEndpoint(from, addr)
		members = append(members, addr)
		if names := strings.Split(rest, ","); len(names) > 1 && names[1] != "" {
			_, port, _ := net.SplitHostPort(addr)
			members = append(members, net.JoinHostPort(names[1], port))
		}
	}
	return members
}

// resolveEndpoint turns Redis's spelling of an endpoint into an address to dial:
// IPv6 comes without brackets, and no host means "the one you reached me at".
func resolveEndpoint(from *Node, endpoint string) string {
	colon := strings.LastIndexByte(endpoint, ':')
	host := strings.Trim(endpoint[:max(colon, 0)], "[]")
	if host == "" {
		host, _, _ = net.SplitHostPort(from.addr)
	}
	return net.JoinHostPort(host, endpoint[colon+1:])
}
