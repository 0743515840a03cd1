package invalidate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"readthrough/internal/sleep"
	"readthrough/internal/upstream"
)

var errNodesChanged = errors.New("the Redis masters have changed")

type loss struct {
	at  time.Time
	err error
}

// watchNodes ends the term when a failover or a resharding has changed the ledgers.
func (t *term) watchNodes(ctx context.Context) error {
	for sleep.For(ctx, startingPoll) {
		if !slices.Equal(t.ledgers, t.Store.Ledgers(t.group.dbs)) {
			ctx, cancel := context.WithTimeout(ctx, tick)
			defer cancel()
			for _, ledger := range t.ledgers {
				_ = t.Store.Retire(ctx, ledger) // one that stays costs a few bytes
			}
			return errNodesChanged
		}
	}
	return nil
}

// lose gives up on a node for the rest of the term, so that the others stay current without it.
func (t *term) lose(node *upstream.Node, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, lost := t.lost[node]; !lost {
		t.lost[node] = loss{time.Now(), fmt.Errorf("redis at %s: %w", node.Addr(), err)}
	}
}

// lostBy returns why the node was lost, or nil.
func (t *term) lostBy(node *upstream.Node) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lost[node].err
}

// anyLoss returns why the first lost node was lost, or nil.
func (t *term) anyLoss() error {
	for _, ledger := range t.ledgers {
		if err := t.lostBy(ledger.Node); err != nil {
			return err
		}
	}
	return nil
}

func (t *term) isLost(node *upstream.Node) bool { return t.lostBy(node) != nil }

// mayHaveMissed reports whether the node may come to hold keys whose drops were skipped.
// On a cluster any node may: a lost one can hand over its slots and leave, with its checkpoint.
func (t *term) mayHaveMissed(node *upstream.Node) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, lost := t.lost[node]
	return lost || len(t.lost) > 0 && t.Store.KeysMove()
}

func (t *term) reachable() []*upstream.Node {
	return slices.DeleteFunc(slices.Clone(t.Store.Nodes()), t.isLost)
}
