package mapping

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"
)

func builtInRule() Rule {
	return Rule{
		TTL: 5 * time.Minute, NotFoundTTL: 30 * time.Second, Timeout: 1500 * time.Millisecond,
		MaxRows: 100_000, Hot: true, TimeFormat: "rfc3339", lines: map[string]int{},
	}
}

func timeFormats() []string { return []string{"rfc3339", "unix_ms", "unix", "mysql"} }

func encodings() []string {
	return append([]string{"bool", "string", "number", "json", "raw", "base64", "hex", "uuid", "sql_null"}, timeFormats()...)
}

type settings map[string]func(*Rule, entry)

// ruleSettings is everything that a rule, or the defaults, may say.
func (p *parser) ruleSettings() settings {
	return settings{
		"key":   func(r *Rule, e entry) { r.Key = p.pattern(e) },
		"field": func(r *Rule, e entry) { r.Field = p.pattern(e) },
		"type":  func(r *Rule, e entry) { r.Type = Type(slices.Index(typeNames(), p.choice(e, typeNames()...))) },
		"db":    func(r *Rule, e entry) { r.DB = p.integer(e, 0) },

		"table":      func(r *Rule, e entry) { r.Table = p.tableName(p.text(e), e.line) },
		"columns":    func(r *Rule, e entry) { r.Columns = p.columns(e) },
		"where":      func(r *Rule, e entry) { r.Where = strings.TrimSpace(p.text(e)) },
		"order_by":   func(r *Rule, e entry) { r.OrderBy = p.commaList(e) },
		"sql":        func(r *Rule, e entry) { r.SQL = strings.TrimSpace(p.text(e)) },
		"depends_on": func(r *Rule, e entry) { r.DependsOn = p.dependencies(e) },
		"expires_at": func(r *Rule, e entry) { r.ExpiresAt = p.text(e) },

		"names":       func(r *Rule, e entry) { r.Names = strings.TrimPrefix(p.choice(e, "sql", "camel", "pascal"), "sql") },
		"encode":      func(r *Rule, e entry) { r.Encode = p.encode(e) },
		"template":    func(r *Rule, e entry) { r.Template = p.template(e) },
		"time_format": func(r *Rule, e entry) { r.TimeFormat = p.choice(e, timeFormats()...) },
		"time_zone":   func(r *Rule, e entry) { r.TimeZone = p.zone(e) },
		"omit_null":   func(r *Rule, e entry) { r.OmitNull = p.boolean(e) },

		"ttl":           func(r *Rule, e entry) { r.TTL = p.duration(e, false, true) },
		"not_found_ttl": func(r *Rule, e entry) { r.NotFoundTTL = p.duration(e, true, true) },
		"timeout":       func(r *Rule, e entry) { r.Timeout = p.duration(e, false, false) },
		"max_rows":      func(r *Rule, e entry) { r.MaxRows = p.integer(e, 1) },
		"mode":          func(r *Rule, e entry) { r.Shadow = p.choice(e, "serve", "shadow") == "shadow" },
		"owner":         func(r *Rule, e entry) { r.OwnedByRedis = p.choice(e, "mysql", "redis") == "redis" },
		"on_error":      func(r *Rule, e entry) { r.MissOnError = p.choice(e, "error", "miss") == "miss" },
		"hot":           func(r *Rule, e entry) { r.Hot = p.boolean(e) },
		"hot_staleness": func(r *Rule, e entry) { r.HotStaleness = p.duration(e, true, false) },
	}
}

func (p *parser) apply(rule *Rule, entries []entry, known settings) {
	for _, e := range entries {
		if set, ok := known[e.name]; ok {
			set(rule, e)
			rule.lines[e.name] = e.line
		} else {
			p.unknown(e.line, "setting", e.name, slices.Sorted(maps.Keys(known)))
		}
	}
}

// rule lays a rule's own settings over the defaults. A default that does not fit the rule is dropped;
// the same setting in the rule itself is left for validate to refuse.
func (p *parser) rule(e entry, defaults Rule, known settings) *Rule {
	rule := &defaults
	rule.Name, rule.Line, rule.lines = p.name(e), e.line, maps.Clone(defaults.lines)
	own := p.entries(e)
	p.apply(rule, own, known)
	says := func(name string) bool {
		return slices.ContainsFunc(own, func(e entry) bool { return e.name == name })
	}
	drop := func(unfit bool, name string, reset func()) {
		if unfit && !says(name) {
			reset()
			delete(rule.lines, name)
		}
	}
	drop(says("table"), "sql", func() { rule.SQL = "" })
	drop(says("sql"), "table", func() { rule.Table = TableName{} })
	drop(says("sql"), "columns", func() { rule.Columns = nil })
	drop(says("sql"), "where", func() { rule.Where = "" })
	drop(says("sql") || rule.Type.OneRow(), "order_by", func() { rule.OrderBy = "" })
	drop(!rule.Type.holdsJSON(), "template", func() { rule.Template = nil })
	drop(rule.OwnedByRedis, "ttl", func() { rule.TTL = 0 })
	return rule
}

// name reads the name of a rule or job, which becomes a command argument and a metric label.
func (p *parser) name(e entry) string {
	const longest = 128
	if e.name == "" || len(e.name) > longest || strings.ContainsFunc(e.name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		p.fail(e.line, "a name must be 1 to %d bytes long, with no spaces", longest)
	}
	return e.name
}

func (p *parser) columns(e entry) []Column {
	var columns []Column
	for _, item := range items(e) {
		text := strings.TrimSpace(p.text(item))
		// YAML splits [concat(a, b)] at the comma, and would drop the quotes of any string in it.
		if item.value.Style == 0 && strings.Count(text, "(") > strings.Count(text, ")") && e.value.Style == yaml.FlowStyle {
			p.fail(item.line, `YAML splits %q at its comma; put double quotes around the whole expression`, text+", ...")
		}
		columns = append(columns, Column{Text: text, Line: item.line})
	}
	return columns
}

func (p *parser) commaList(e entry) string {
	var texts []string
	for _, item := range items(e) {
		texts = append(texts, strings.TrimSpace(p.text(item)))
	}
	return strings.Join(texts, ", ")
}

func (p *parser) encode(e entry) []Encoding {
	var list []Encoding
	for _, column := range p.entries(e) {
		as := p.choice(entry{name: "encoding", line: column.line, value: column.value}, encodings()...)
		list = append(list, Encoding{Column: column.name, As: as, Line: column.line})
	}
	return list
}

func (p *parser) dependencies(e entry) []Dependency {
	list := []Dependency{}
	if isNull(e.value) {
		p.fail(e.line, `depends_on has no value; list tables, or write {} to say that the TTL is enough`)
	}
	for _, table := range p.entries(e) {
		name := p.tableName(p.expand(table.name, table.line), table.line)
		for _, way := range items(table) {
			dependency := Dependency{Table: name, Line: way.line}
			if way.value.Kind == yaml.MappingNode {
				dependency.Columns = map[string]string{}
				for _, placeholder := range p.entries(way) {
					dependency.Columns[placeholder.name] = p.text(placeholder)
				}
			} else if !strings.EqualFold(way.value.Value, "all") {
				p.fail(way.line, `depends_on: write "%[1]s: all" or "%[1]s: {placeholder: column}"`, table.name)
			}
			list = append(list, dependency)
		}
	}
	return list
}
