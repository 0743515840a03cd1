package store

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/upstream"
)

const ledgerPrefix = Prefix + "checkpoint:"

// Ledger is the hash in which one database of one node records how current its keys are. It has no expiry,
// and is saved, replicated and flushed together with the keys that it speaks for.
type Ledger struct {
	Node *upstream.Node
	DB   int
	key  string
}

// Ledgers returns the ledgers of the databases on today's masters.
func (s *Store) Ledgers(dbs []int) []Ledger {
	var ledgers []Ledger
	for _, db := range dbs {
		for _, node := range s.Nodes() {
			ledgers = append(ledgers, Ledger{node, db, ledgerPrefix + node.Home()})
		}
		if s.topology.Kind() == upstream.Cluster {
			// A resharding can rename every node's ledger while no proxy runs. This one keeps its name.
			const anchor = ledgerPrefix + "cluster"
			ledgers = append(ledgers, Ledger{s.NodeFor(anchor), db, anchor})
		}
	}
	return ledgers
}

// Retire deletes a ledger that a resharding has renamed, wherever its slot has taken it.
func (s *Store) Retire(ctx context.Context, ledger Ledger) error {
	for _, current := range s.Ledgers([]int{ledger.DB}) {
		if current.key == ledger.key {
			return nil
		}
	}
	return s.topology.Client(ledger.key, ledger.DB).Del(ctx, ledger.key).Err()
}

// LedgerConn reads and writes a ledger over one connection that is never replaced. While it works, the
// node has not restarted or failed over, and so has lost none of the drops that a new checkpoint vouches for.
type LedgerConn struct {
	ledger Ledger
	conn   *redis.Conn
}

// Open dials at the first use.
func (l Ledger) Open() *LedgerConn { return &LedgerConn{l, l.Node.Client(l.DB).Conn()} }

// Close gives the connection back.
func (c *LedgerConn) Close() { _ = c.conn.Close() }

// Fields returns the names of the ledger's fields.
func (c *LedgerConn) Fields(ctx context.Context) ([]string, error) {
	fields, err := c.conn.HKeys(ctx, c.ledger.key).Result()
	return fields, c.explain(err)
}

// Get returns a field's value, or "" if there is none.
func (c *LedgerConn) Get(ctx context.Context, field string) (string, error) {
	values, err := c.conn.HMGet(ctx, c.ledger.key, field).Result()
	if err != nil {
		return "", c.explain(err)
	}
	value, _ := values[0].(string)
	return value, nil
}

// Write sets some fields and then removes others. It reports false, and no error, if Redis is full.
func (c *LedgerConn) Write(ctx context.Context, set map[string]string, remove ...string) (bool, error) {
	var err error
	if len(set) > 0 {
		err = c.conn.HSet(ctx, c.ledger.key, set).Err()
	}
	if err == nil && len(remove) > 0 {
		err = c.conn.HDel(ctx, c.ledger.key, remove...).Err()
	}
	if redis.IsOOMError(err) {
		return false, nil
	}
	return err == nil, c.explain(err)
}

func (c *LedgerConn) explain(err error) error {
	if err != nil {
		return fmt.Errorf("checkpoint on %s: %w", c.ledger.Node.Addr(), err)
	}
	return nil
}
