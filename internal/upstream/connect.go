package upstream

import (
	"context"
	"net"
)

// Connect opens a RESP2 connection to one database of a node, under the proxy's own identity.
func (t *Topology) Connect(ctx context.Context, node *Node, db int) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return connect(ctx, node, t.Self(db, false))
}
