package store

import (
	"context"
	"slices"
	"strings"

	"readthrough/internal/source"
	"readthrough/internal/upstream"
)

// scanCount is the work that one SCAN asks of Redis: about half a millisecond.
const scanCount = 1000

// Nodes returns the current masters.
func (s *Store) Nodes() []*upstream.Node { return s.topology.Nodes() }

// NodeFor returns the master that holds key.
func (s *Store) NodeFor(key string) *upstream.Node { return s.topology.NodeFor(key) }

// Scan passes the keys of a database that match glob to visit, a page at a time and node after node.
// It leaves out the reserved keys. Like SCAN, it may pass a key twice.
func (s *Store) Scan(ctx context.Context, db int, glob string, visit func(keys []string) error) error {
	for _, node := range s.Nodes() {
		err := scanNode(ctx, node, db, glob, func(keys []string) error {
			if keys = slices.DeleteFunc(keys, Reserved); len(keys) == 0 {
				return nil
			}
			return visit(keys)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ScanRule is Scan for the keys that the catalog gives to plan, whatever their Redis type.
func (s *Store) ScanRule(ctx context.Context, catalog *source.Catalog, plan *source.Plan, visit func(keys []string) error) error {
	return s.Scan(ctx, plan.DB, plan.Key.Glob(), func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool {
			owner, _ := catalog.Match(plan.DB, []byte(key))
			return owner != plan
		})
		if len(keys) == 0 {
			return nil
		}
		return visit(keys)
	})
}

func scanNode(ctx context.Context, node *upstream.Node, db int, glob string, visit func(keys []string) error) error {
	for cursor := uint64(0); ; {
		keys, next, err := node.Client(db).Scan(ctx, cursor, glob, scanCount).Result()
		if err == nil {
			err = visit(keys)
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}

// Sweeping names the rules of a catalog that a sweep empties, each with the Redis types that
// an earlier version of the rule gave its keys.
type Sweeping map[*source.Plan][]string

// Swept is the result of a sweep.
type Swept struct {
	Removed Removed
	Failed  map[*upstream.Node]error
	// Disturbed says that slots moved meanwhile, so that a key may have slipped behind the scan.
	Disturbed bool
}

// Sweep drops, as Drop would, every key of the rules that is on the nodes. All rules of a database share two scans.
func (s *Store) Sweep(ctx context.Context, nodes []*upstream.Node, catalog *source.Catalog, rules Sweeping) Swept {
	result := Swept{Removed: Removed{}, Failed: map[*upstream.Node]error{}}
	before := s.slotClaims(ctx, nodes)
	// Keys move towards the importing node, so it is scanned last.
	var settled, importing []*upstream.Node
	for i, node := range nodes {
		if strings.Contains(before[i], "-<-") {
			importing = append(importing, node)
		} else {
			settled = append(settled, node)
		}
	}
	for _, node := range append(settled, importing...) {
		if err := s.sweepNode(ctx, node, catalog, rules, result.Removed); err != nil {
			result.Failed[node] = err
		}
	}
	result.Disturbed = len(importing) > 1 || !slices.Equal(before, s.slotClaims(ctx, nodes))
	return result
}

// slotClaims returns what each node of a cluster says of its own slots, migrating ones included.
func (s *Store) slotClaims(ctx context.Context, nodes []*upstream.Node) []string {
	claims := make([]string, len(nodes))
	if s.topology.Kind() != upstream.Cluster {
		return claims
	}
	for i, node := range nodes {
		for line := range strings.Lines(node.Client(0).ClusterNodes(ctx).Val()) {
			if strings.Contains(line, " myself,") {
				_, claims[i], _ = strings.Cut(line, " connected")
			}
		}
	}
	return claims
}

func (s *Store) sweepNode(ctx context.Context, node *upstream.Node, catalog *source.Catalog, rules Sweeping, removed Removed) error {
	globs := map[int]string{} // for each database that needs scanning
	for plan := range rules {
		switch _, shared := globs[plan.DB]; {
		case plan.Shadow:
		case len(plan.Key.Placeholders) == 0:
			if key := plan.Key.Prefix(); s.NodeFor(key) == node {
				pass := sweepPass{s, catalog, rules, plan.DB, removed}
				if err := pass.revoke(ctx, []string{NoteKey(key)}); err != nil {
					return err
				}
				if err := pass.remove(ctx, []string{key}); err != nil {
					return err
				}
			}
		case shared:
			globs[plan.DB] = "*"
		default:
			globs[plan.DB] = plan.Key.Glob()
		}
	}
	for db, glob := range globs {
		// A load that the first scan does not revoke has stored its value before the second begins.
		pass := sweepPass{s, catalog, rules, db, removed}
		if err := scanNode(ctx, node, db, notePrefix+"*", func(notes []string) error { return pass.revoke(ctx, notes) }); err != nil {
			return err
		}
		if err := scanNode(ctx, node, db, glob, func(keys []string) error { return pass.remove(ctx, keys) }); err != nil {
			return err
		}
	}
	return nil
}

// sweepPass is a sweep of one database.
type sweepPass struct {
	store   *Store
	catalog *source.Catalog
	rules   Sweeping
	db      int
	removed Removed
}

func (p sweepPass) entry(key string) (Entry, bool) {
	plan, _ := p.catalog.Match(p.db, []byte(key))
	_, swept := p.rules[plan]
	return Entry{Plan: plan, Key: key}, swept && !plan.Shadow && !Reserved(key)
}

func (p sweepPass) revoke(ctx context.Context, notes []string) error {
	var steps []step
	for _, note := range notes {
		if key, ok := Noted(note); ok {
			if entry, ok := p.entry(key); ok {
				steps = append(steps, revocation(entry))
			}
		}
	}
	return p.store.runSteps(ctx, steps, p.removed)
}

func (p sweepPass) remove(ctx context.Context, keys []string) error {
	var steps []step
	for _, key := range keys {
		if entry, ok := p.entry(key); ok && !entry.Plan.OwnedByRedis {
			steps = append(steps, step{entry, key, "value", entry.Plan.RedisType()})
			for _, former := range p.rules[entry.Plan] {
				steps = append(steps, step{entry, key, "value", former})
			}
		}
	}
	return p.store.runSteps(ctx, steps, p.removed)
}
