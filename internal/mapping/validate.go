package mapping

import (
	"maps"
	"slices"
	"strings"
)

// ReservedPrefix begins the proxy's own keys, which no rule maps.
const ReservedPrefix = "__rt:"

func (t Type) holdsJSON() bool { return t == JSON || t == JSONArray || t == List || t == Set }

// validate checks that a rule's settings fit together.
func (p *parser) validate(r *Rule) {
	_, typed := r.lines["type"]
	hasTable, hasSQL := r.Table != TableName{}, r.SQL != ""
	for _, mistake := range []struct {
		made             bool
		setting, message string
	}{
		{r.Key == nil, "", `has no key; add one such as key: "member:{id}"`},
		{!typed, "", "has no type; add one of: " + strings.Join(typeNames(), ", ")},
		{r.Key != nil && strings.HasPrefix(r.Key.Prefix(), ReservedPrefix), "key", "uses " + ReservedPrefix + ", the prefix of the proxy's own keys"},
		{hasTable && hasSQL, "sql", "has both table and sql; keep one"},
		{!hasTable && !hasSQL && r.Type != Opaque, "", "has neither table nor sql; add one"},
		{r.Type == Opaque && hasSQL, "sql", "is opaque, so nothing is loaded; replace sql with table or depends_on"},
		{r.Type == Opaque && !hasTable && len(r.DependsOn) == 0, "", "is opaque, and needs table or depends_on to know when to drop a key"},
		{hasTable && len(r.Columns) == 0 && r.Type != Opaque, "", `has no columns; list them, or write columns: "*" for all`},
		{!hasTable && len(r.Columns) > 0, "columns", "has columns, which only go with table"},
		{!hasTable && r.Where != "", "where", "has where, which only goes with table"},
		{!hasTable && r.OrderBy != "", "order_by", "has order_by, which only goes with table"},
		{hasSQL && r.DependsOn == nil, "sql", `has sql but no depends_on; list the tables it reads, or write "depends_on: {}" if the TTL is enough`},
		{r.OrderBy != "" && r.Type.OneRow(), "order_by", "has order_by, but type " + r.Type.String() + " is one row"},
		{r.Field != nil && r.Type != String && r.Type != JSON && r.Type != Opaque, "field", "has field, so its type is that of one field's value: string, json or opaque"},
		{r.Field != nil && len(r.Field.Placeholders) == 0, "field", `has a field with no placeholder; write one such as "{id}", or use type: hash`},
		{r.Template != nil && !r.Type.holdsJSON(), "template", "has a template, which needs type json, json_array, list or set"},
		{r.Template != nil && !r.Template.usesRow(), "template", "has a template that uses no column; write it as YAML, not in quotes, with $name for a column"},
		{r.OwnedByRedis && r.TTL != 0, "ttl", "has owner: redis, so its keys must not expire; remove ttl"},
		{r.OwnedByRedis && r.ExpiresAt != "", "expires_at", "has owner: redis, so its keys must not expire; remove expires_at"},
		{r.OwnedByRedis && r.Type == Opaque, "owner", "is opaque and has owner: redis, so it would never do anything"},
	} {
		if mistake.made {
			p.fail(r.LineOf(mistake.setting), "rule %s %s", r.Name, mistake.message)
			return
		}
	}
	p.validatePlaceholders(r)
}

func (p *parser) validatePlaceholders(r *Rule) {
	var names []string
	for _, placeholder := range r.Placeholders() {
		if slices.Contains(names, placeholder.Name) {
			p.fail(r.LineOf("field"), "{%s} is in both key and field", placeholder.Name)
		}
		names = append(names, placeholder.Name)
	}
	for _, dependency := range r.DependsOn {
		for _, name := range slices.Sorted(maps.Keys(dependency.Columns)) {
			if !slices.Contains(names, name) {
				p.fail(dependency.Line, "depends_on takes {placeholder: column}: %s", Unknown("placeholder", name, names))
			}
		}
	}
}
