package preflight

import (
	"context"
	"errors"
	"slices"
	"strings"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
)

// sampleKey is a pattern's key with the same value for every placeholder.
func sampleKey(pattern *mapping.Pattern, value string) string {
	return string(pattern.Append(nil, slices.Repeat([][]byte{[]byte(value)}, len(pattern.Placeholders))))
}

func (c *checker) checkOverlaps() {
	for i, later := range c.catalog.Plans {
		for _, earlier := range c.catalog.Plans[:i] {
			key, overlaps := sharedKey(earlier, later)
			if !overlaps {
				continue
			}
			advice := "the first rule wins"
			if earlier.Matches([]byte(sampleKey(later.Key, "7"))) && !later.Matches([]byte(sampleKey(earlier.Key, "7"))) {
				advice += ", so move this one above it"
			}
			c.addAt(Warning, later, "key", "keys such as %q also match rule %s on line %d; %s", key, earlier.Name, earlier.Line, advice)
			break
		}
	}
}

// sharedKey looks for a key that both rules match.
func sharedKey(a, b *source.Plan) (string, bool) {
	if a.DB != b.DB || !strings.HasPrefix(a.Key.Prefix(), b.Key.Prefix()) && !strings.HasPrefix(b.Key.Prefix(), a.Key.Prefix()) {
		return "", false
	}
	first, second := sampleKey(a.Key, "1"), sampleKey(b.Key, "1")
	for _, key := range []string{
		second, first, first + b.Key.Suffix(), second + a.Key.Suffix(),
		a.Key.Prefix() + second, b.Key.Prefix() + first, first + second, second + first,
	} {
		if a.Matches([]byte(key)) && b.Matches([]byte(key)) {
			return key, true
		}
	}
	return "", false
}

func (c *checker) checkRule(ctx context.Context, plan *source.Plan) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c.checkDependencies(plan)
	if plan.Type == mapping.Opaque {
		return
	}
	if plan.Table.Name != "" && !plan.Dependencies[0].Table.View {
		// Listing the keys of a rule with no index would be the very scan that we warn of.
		if c.checkIndexes(plan) {
			c.tryLoad(ctx, plan, realTargets(ctx, plan))
		}
		return
	}
	targets := realTargets(ctx, plan)
	if len(targets) == 0 {
		targets = []source.Target{{Key: sampleKey(plan.Key, "1")}}
	}
	if c.checkQueryPlan(ctx, plan, targets[0]) {
		c.tryLoad(ctx, plan, targets)
	}
}

func (c *checker) checkDependencies(plan *source.Plan) {
	if !c.followsBinlog() {
		return
	}
	for _, table := range plan.Tables {
		followed := slices.ContainsFunc(plan.Dependencies, func(d source.Dependency) bool { return d.Table.TableName == table.TableName })
		if !followed && !table.View && len(plan.DependsOn) > 0 {
			c.addAt(Warning, plan, "depends_on", "it reads %s, which depends_on leaves out, so a change there drops no key", table.Name)
		}
		if followed && table.Restricted {
			c.addAt(Warning, plan, "table", "the user may read only some columns of %s, so changes to it cannot be followed exactly; grant SELECT on the table", table.Name)
		}
	}
}

// checkIndexes reports whether a table rule's loads have an index to use.
func (c *checker) checkIndexes(plan *source.Plan) bool {
	table, columns := plan.Dependencies[0].Table, []string{}
	for _, placeholder := range plan.Placeholders() {
		columns = append(columns, table.Columns[table.Column(placeholder.Name)].Name)
	}
	if len(columns) == 0 && !plan.Type.OneRow() {
		return true
	}
	leads := func(columns []string) bool {
		return len(columns) == 0 || slices.ContainsFunc(table.Indexes, func(index source.Index) bool { return slices.Contains(columns, index.Columns[0]) })
	}
	// A field rule is read by key and field, and whole by its key alone.
	for _, lookup := range [][]string{columns, columns[:len(plan.Key.Placeholders)]} {
		if !leads(lookup) {
			c.addAt(Warning, plan, "key", "no index begins with %s, so every load reads all of %s; add one: ALTER TABLE %[2]s ADD INDEX (%[3]s)",
				strings.Join(lookup, " or "), table.Name, strings.Join(lookup, ", "))
			return false
		}
	}
	unique := slices.ContainsFunc(table.Indexes, func(index source.Index) bool {
		return index.Unique && !slices.ContainsFunc(index.Columns, func(name string) bool { return !slices.Contains(columns, name) })
	})
	if plan.Type.OneRow() && !unique && plan.Where == "" {
		c.addAt(Warning, plan, "key", "no unique index keeps a key to one row of %s, and several would be an error", table.Name)
	}
	return true
}

// checkQueryPlan asks the server how it would run a rule's SQL, and reports whether it has indexes to use.
func (c *checker) checkQueryPlan(ctx context.Context, plan *source.Plan, target source.Target) bool {
	query := plan.Query(target)
	if query == "" || len(plan.Placeholders()) == 0 {
		return true
	}
	names, rows, err := c.DB.Texts(ctx, "EXPLAIN FORMAT=TRADITIONAL "+query)
	if err != nil { // on a view it needs a grant that the proxy does not
		return true
	}
	for _, row := range rows {
		get := func(name string) string { return row[slices.Index(names, name)] }
		if (get("type") == "ALL" || get("type") == "index") && get("possible_keys") == "" && !strings.HasPrefix(get("table"), "<") &&
			strings.Contains(get("Extra"), "Using where") {
			c.addAt(Warning, plan, "sql", "no index fits, so every load reads all of %s (about %s rows)", get("table"), get("rows"))
			return false
		}
	}
	return true
}

// realTargets returns a few targets that have rows, if the rule can list them.
func realTargets(ctx context.Context, plan *source.Plan) (targets []source.Target) {
	const few = 20
	_ = plan.Each(ctx, min(few, plan.MaxBatch()), func(first []source.Target) error {
		targets = first
		return errEnough
	})
	return targets
}

// tryLoad finds what only rows can show, such as text that is encoded as a number.
func (c *checker) tryLoad(ctx context.Context, plan *source.Plan, targets []source.Target) {
	results, _ := plan.Load(ctx, targets)
	for i, result := range results {
		if result.Err != nil {
			c.addAt(Error, plan, "", "loading %q fails: %v", targets[i].Key, errors.Unwrap(result.Err))
			return
		}
	}
}
