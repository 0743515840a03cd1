package invalidate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"readthrough/internal/binlog"
	"readthrough/internal/mapping"
	"readthrough/internal/source"
)

// watched is a table whose changes concern some rule.
type watched struct {
	definition *source.Table // nil if there is no such table, or the user may not see it
	table      binlog.Table
	version    uint64 // of the latest rows
	interests  []interest
}

// interest is the way in which a table's rows concern one rule.
type interest struct {
	plan *source.Plan
	// keyColumns has a column for each placeholder, unless any change concerns all of the rule's keys.
	keyColumns []string
	all        bool
	// reads are the columns whose updates matter. Nil is any.
	reads   []string
	deletes bool
	// cascaded says that the table is the rule's only through a foreign key, so its inserts and its DDL do not matter.
	cascaded bool

	keyAt, readsAt []int // the columns' positions
}

// watchlist is the watched tables under their folded names.
type watchlist struct {
	term    *term
	catalog *source.Catalog
	tables  map[mapping.TableName]*watched
}

// rebuild works out the interests of the term's catalog, and reads the definitions that it does not have.
func (w *watchlist) rebuild(ctx context.Context) error {
	w.catalog = w.term.catalog.Load()
	for _, table := range w.tables {
		table.interests = nil
	}
	seen := map[string]bool{}
	for _, c := range w.term.group.claims {
		plan := w.catalog.Plans[c.plan]
		for _, d := range plan.Dependencies {
			direct := interest{plan: plan, keyColumns: d.Columns, all: d.All, reads: d.Reads, deletes: true}
			if err := w.add(ctx, d.Table.TableName, direct, seen); err != nil {
				return err
			}
		}
	}
	maps.DeleteFunc(w.tables, func(_ mapping.TableName, table *watched) bool { return table.interests == nil })
	return nil
}

// add registers an interest, and follows foreign keys upwards, because a cascade logs the parent's rows only.
func (w *watchlist) add(ctx context.Context, name mapping.TableName, in interest, seen map[string]bool) error {
	identity := fmt.Sprintf("%q %d %q %#v %t %t %t", name, in.plan.Index, in.keyColumns, in.reads, in.all, in.deletes, in.cascaded)
	if seen[identity] { // foreign keys can form a cycle
		return nil
	}
	seen[identity] = true
	folded := w.term.group.server.Fold(name)
	table := w.tables[folded]
	if table == nil {
		var err error
		if table, err = w.describe(ctx, name); err != nil {
			return err
		}
		w.tables[folded] = table
	}
	table.interests = append(table.interests, in.locate(table.definition))
	if table.definition == nil {
		return nil
	}
	for _, key := range table.definition.ForeignKeys {
		if inherited, matters := in.through(table.definition, key); matters {
			if err := w.add(ctx, key.Parent, inherited, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// locate finds the interest's columns. What it cannot find, it assumes the worst of.
func (in interest) locate(table *source.Table) interest {
	positions := func(names []string) []int {
		found := make([]int, len(names))
		for i, name := range names {
			if table == nil || table.Column(name) < 0 {
				return nil
			}
			found[i] = table.Column(name)
		}
		return found
	}
	in.keyAt, in.readsAt = positions(in.keyColumns), nil
	in.all = in.all || in.keyAt == nil
	// On a system-versioned table, a DELETE is logged as an update of the row's end, a column that may be hidden.
	if in.reads != nil && table != nil && !table.Versioned {
		in.readsAt = positions(in.reads)
	}
	// A row image need not show that a generated column has changed.
	if slices.ContainsFunc(in.readsAt, func(at int) bool { return table.Columns[at].Generated }) {
		in.readsAt = nil
	}
	return in
}

// through returns the interest in a parent table that follows from this interest in its child.
func (in interest) through(child *source.Table, key source.ForeignKey) (_ interest, matters bool) {
	position := func(names []string, name string) int {
		return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
	}
	read := in.reads == nil || slices.ContainsFunc(key.Columns, func(name string) bool { return position(in.reads, name) >= 0 })
	parent := interest{plan: in.plan, all: in.all, reads: []string{}, cascaded: true}
	parent.deletes = key.OnDelete == "CASCADE" && in.deletes || strings.HasPrefix(key.OnDelete, "SET") && read
	if key.OnUpdate != "" && read {
		parent.reads = key.ParentColumns
	}
	// The parent's row names the keys if the foreign key holds all their columns. Text could be spelled differently there.
	for _, name := range in.keyColumns {
		at := position(key.Columns, name)
		if at < 0 || child.Column(name) < 0 || !strings.HasSuffix(child.Columns[child.Column(name)].DataType, "int") {
			parent.keyColumns, parent.all = nil, true
			break
		}
		parent.keyColumns = append(parent.keyColumns, key.ParentColumns[at])
	}
	return parent, parent.deletes || len(parent.reads) > 0
}

func (w *watchlist) describe(ctx context.Context, name mapping.TableName) (*watched, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	rowLocks, err := w.term.client.AwaitDDL(ctx, name)
	if err != nil {
		return nil, err
	}
	table := &watched{table: binlog.Table{Name: name}}
	table.definition, err = w.term.DB.Table(ctx, name)
	if errors.Is(err, source.ErrNoTable) {
		w.term.Log.Warn("a table that rules depend on is missing or not granted, so any change to it sweeps them", "table", name.String())
		return &watched{table: table.table}, nil
	}
	if err != nil {
		return nil, err
	}
	table.table.Partial = table.definition.Restricted
	for _, c := range table.definition.Columns {
		table.table.Columns = append(table.table.Columns, binlog.Column{
			Name: c.Name, DataType: c.DataType, Unsigned: c.Unsigned, Charset: c.Charset, Octets: c.Octets, Members: c.Members,
		})
	}
	if rowLocks {
		for _, column := range table.definition.PrimaryKey {
			table.table.LockKey = append(table.table.LockKey, table.definition.Column(column))
		}
	}
	return table, nil
}

// redefined reads a table's definition again, and reports whether it has changed.
func (w *watchlist) redefined(ctx context.Context, table *watched) (bool, error) {
	fresh, err := w.describe(ctx, table.table.Name)
	return err == nil && !reflect.DeepEqual(fresh.definition, table.definition), err
}

// outdated reports whether any plan was bound to other definitions than today's.
func (w *watchlist) outdated() bool {
	for _, c := range w.term.group.claims {
		for _, d := range w.catalog.Plans[c.plan].Dependencies {
			if !reflect.DeepEqual(d.Table, w.tables[w.term.group.server.Fold(d.Table.TableName)].definition) {
				return true
			}
		}
	}
	return false
}

// touchedBy returns the plans whose rows a statement may have changed.
func (w *watchlist) touchedBy(statement binlog.Statement) (plans []int) {
	for name, table := range w.tables {
		if !statement.Touches(name) {
			continue
		}
		for _, in := range table.interests {
			if !in.cascaded || statement.Kind != binlog.DDL {
				plans = append(plans, in.plan.Index)
			}
		}
	}
	schema := w.term.DB.Config().DBName
	for _, c := range w.term.group.claims { // a view has no rows in the log, but it has DDL
		named := w.catalog.Plans[c.plan].Table
		if named.Name != "" && statement.Touches(mapping.TableName{Schema: cmp.Or(named.Schema, schema), Name: named.Name}) {
			plans = append(plans, c.plan)
		}
	}
	return plans
}

// forget drops the definitions that DDL may have changed, and reports whether there were any.
// Renaming a parent changes its children's.
func (w *watchlist) forget(ddl binlog.Statement) bool {
	before := len(w.tables)
	maps.DeleteFunc(w.tables, func(name mapping.TableName, table *watched) bool {
		return ddl.Touches(name) || table.definition != nil &&
			slices.ContainsFunc(table.definition.ForeignKeys, func(key source.ForeignKey) bool { return ddl.Touches(key.Parent) })
	})
	return len(w.tables) < before
}
