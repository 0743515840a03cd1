package invalidate

import (
	"readthrough/internal/binlog"
	"readthrough/internal/source"
)

const (
	// maxKeys and maxKeyBytes bound one set of changes. Beyond them a sweep is cheaper than naming each key.
	maxKeys     = 100_000
	maxKeyBytes = 16 << 20
	// maxWitnesses bounds the locking reads for one set of changes.
	maxWitnesses = 1000
)

// changes is what one or more transactions make stale. Plans go by their index in the group's catalogs.
type changes struct {
	keys        map[int]map[source.Target]struct{}
	size, bytes int
	// swept has the plans that go whole: true if rows changed, false for DDL, which no app repeats on a key.
	swept map[int]bool

	// latest proves visible every transaction that commits in the log's order; the rest need a witness each.
	latest    *binlog.Witness
	witnesses []*binlog.Witness
	// blind says that some transaction has no witness.
	blind bool
}

func newChanges() *changes {
	return &changes{keys: map[int]map[source.Target]struct{}{}, swept: map[int]bool{}}
}

func (c *changes) empty() bool { return c.size == 0 && len(c.swept) == 0 }

func (c *changes) sweeps(plan int) bool {
	_, swept := c.swept[plan]
	return swept
}

func (c *changes) addKey(plan int, target source.Target) {
	if _, known := c.keys[plan][target]; known || c.sweeps(plan) {
		return
	}
	if c.keys[plan] == nil {
		c.keys[plan] = map[source.Target]struct{}{}
	}
	c.keys[plan][target] = struct{}{}
	c.size, c.bytes = c.size+1, c.bytes+len(target.Key)+len(target.Field)
	if c.size > maxKeys || c.bytes > maxKeyBytes {
		largest := plan
		for other, keys := range c.keys {
			if len(keys) > len(c.keys[largest]) {
				largest = other
			}
		}
		c.sweep(largest, true)
	}
}

func (c *changes) sweep(plan int, rowsChanged bool) {
	c.swept[plan] = c.swept[plan] || rowsChanged || len(c.keys[plan]) > 0
	for target := range c.keys[plan] {
		c.size, c.bytes = c.size-1, c.bytes-len(target.Key)-len(target.Field)
	}
	delete(c.keys, plan)
}

// sweepAll is for changes of which nothing is known.
func (c *changes) sweepAll(g *group) {
	for _, claim := range g.claims {
		c.sweep(claim.plan, true)
	}
	c.blind = true
}

// merge adds changes that come later in the log.
func (c *changes) merge(later *changes) {
	for plan, rowsChanged := range later.swept {
		c.sweep(plan, rowsChanged)
	}
	for plan, keys := range later.keys {
		for target := range keys {
			c.addKey(plan, target)
		}
	}
	if later.latest != nil {
		c.latest = later.latest
	}
	c.witnesses, c.blind = append(c.witnesses, later.witnesses...), c.blind || later.blind
	if len(c.witnesses) > maxWitnesses {
		c.witnesses, c.blind = c.witnesses[len(c.witnesses)-1:], true
	}
}
