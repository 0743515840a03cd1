package invalidate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"readthrough/internal/binlog"
	"readthrough/internal/source"
)

// group is the proxies that need the same keys dropped for the same rows. One of them does it for all.
type group struct {
	name    string
	catalog *source.Catalog // the one that the group was derived from; any later one has the same plans in the same order
	claims  []claim
	dbs     []int

	server   binlog.Server
	serverID string          // empty if the binlog is not followed
	head     binlog.Position // the end of the log when this proxy joined
}

// claim is what a ledger records of a rule: enough to tell whether a rule of another mapping means the same by the same keys.
type claim struct {
	ID   string `json:"id"`
	Keys string `json:"keys"` // a digest of the pattern
	Type string `json:"type"`
	// Shape covers the schema too. It is recorded only without the binlog, which shows DDL by itself.
	Shape string `json:"shape,omitempty"`

	plan, db int
}

func (c claim) same(other claim) bool {
	return c.ID == other.ID && (c.Shape == other.Shape || c.Shape == "" || other.Shape == "")
}

func (g *group) follows() bool { return g.serverID != "" }

func newGroup(catalog *source.Catalog, server binlog.Server) *group {
	g := &group{catalog: catalog, server: server}
	if server.ID != "" {
		g.serverID = digest(server.ID)
	}
	for _, plan := range catalog.Plans {
		if plan.Shadow || !catalog.Bound {
			continue
		}
		identity := []any{plan.Rule.Fingerprint(), plan.OwnedByRedis}
		for _, dependency := range plan.Dependencies {
			identity = append(identity, dependency.Table.TableName, dependency.All, dependency.Columns)
		}
		c := claim{ID: digest(identity), Keys: digest(plan.Key.Glob()), Type: plan.RedisType(), plan: plan.Index, db: plan.DB}
		if !g.follows() {
			c.Shape = digest(plan.Fingerprint())
		}
		g.claims = append(g.claims, c)
		if !slices.Contains(g.dbs, plan.DB) {
			g.dbs = append(g.dbs, plan.DB)
		}
	}
	g.name = digest(g.serverID, g.claims)
	return g
}

// shapes changes when DDL has changed the bytes that any rule stores.
func shapes(catalog *source.Catalog) string {
	fingerprints := make([]string, len(catalog.Plans))
	for i, plan := range catalog.Plans {
		fingerprints[i] = plan.Fingerprint()
	}
	return digest(fingerprints)
}

func digest(parts ...any) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts)))
}

// Schemas returns the schemas whose changes the catalog's rules depend on, for binlog.Client.Missing.
func Schemas(catalog *source.Catalog) (schemas []string) {
	for _, plan := range catalog.Plans {
		for _, dependency := range plan.Dependencies {
			if !slices.Contains(schemas, dependency.Table.Schema) {
				schemas = append(schemas, dependency.Table.Schema)
			}
		}
	}
	return schemas
}

// notAllowedError lists the settings and grants that are missing.
type notAllowedError []string

func (e notAllowedError) Error() string {
	return "the binlog is required, but cannot be followed: " + strings.Join(e, "; ")
}

// survey finds the group that this proxy belongs to now.
func (f *Feed) survey(ctx context.Context) (*group, error) {
	catalog := f.Catalog()
	unfollowed := newGroup(catalog, binlog.Server{})
	switch {
	case f.client == nil:
		return unfollowed, nil
	case !catalog.Bound && len(catalog.Plans) > 0:
		return nil, errors.New("MySQL has not been reached yet")
	case len(unfollowed.claims) == 0:
		return unfollowed, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	missing, err := f.client.Missing(ctx, Schemas(catalog))
	switch {
	case err != nil:
		return nil, err
	case len(missing) > 0 && f.Mode == ModeRequired:
		return nil, notAllowedError(missing)
	case len(missing) > 0:
		f.warn("the binlog cannot be followed, so keys stay until DEL or their TTL", "missing", strings.Join(missing, "; "))
		return unfollowed, nil
	}
	server, err := f.client.Identify(ctx)
	if err != nil {
		return nil, err
	}
	g := newGroup(catalog, server)
	f.followed = true
	g.head, err = f.client.Head(ctx, server)
	return g, err
}

// moved reports whether the server has been replaced, or has come to allow the binlog.
func (f *Feed) moved(ctx context.Context, g *group) bool {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if g.follows() {
		server, err := f.client.Identify(ctx)
		return err == nil && server.ID != g.server.ID
	}
	missing, err := f.client.Missing(ctx, Schemas(g.catalog))
	return err == nil && len(missing) == 0
}
