package mapping

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // time_zone must work in an image with no zone files

	"go.yaml.in/yaml/v3"
)

// entry is "name: value".
type entry struct {
	name  string
	line  int
	value *yaml.Node // never an alias
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// entries reads a map in order, with its "<<" merges. No value at all is an empty map.
func (p *parser) entries(of entry) []entry {
	if of.value.Kind != yaml.MappingNode {
		if !isNull(of.value) {
			p.fail(of.line, `%s must hold "name: value" lines, with a space after each colon and no "-" in front`, of.name)
		}
		return nil
	}
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(of.value.Content, 2) {
		key := resolve(pair[0])
		e := entry{name: key.Value, line: pair[0].Line, value: resolve(pair[1])}
		switch first, repeated := lines[e.name]; {
		case key.Kind != yaml.ScalarNode:
			p.fail(e.line, `a name must be plain text; put quotes around text that begins with "{" or "["`)
		case key.Tag == "!!merge":
			for _, source := range items(e) {
				merged = append(merged, p.entries(source)...)
			}
		case repeated:
			p.fail(e.line, "%q is already set on line %d; remove or rename one of them", e.name, first)
		default:
			own, lines[e.name] = append(own, e), e.line
		}
	}
	merged = slices.DeleteFunc(merged, func(e entry) bool {
		_, overridden := lines[e.name]
		lines[e.name] = e.line
		return overridden
	})
	return append(merged, own...)
}

// items reads a list. Anything else is a list of one.
func items(of entry) []entry {
	if of.value.Kind != yaml.SequenceNode {
		return []entry{of}
	}
	list := make([]entry, len(of.value.Content))
	for i, item := range of.value.Content {
		list[i] = entry{name: of.name, line: item.Line, value: resolve(item)}
	}
	return list
}

// text reads a scalar as written, whatever type YAML would give it. It returns "" only after a failure.
func (p *parser) text(e entry) string {
	node := e.value
	switch {
	case node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle && len(node.Content) == 2 && isNull(node.Content[1]):
		p.fail(e.line, `YAML reads {%[2]s} as a map; put quotes around it: %[1]s: "{%[2]s}"`, e.name, node.Content[0].Value)
	case node.Kind != yaml.ScalarNode:
		p.fail(e.line, `%s must be one piece of text; put quotes around text that holds ": " or begins with "{" or "["`, e.name)
	case p.bangs[position{node.Line, node.Column}] && (node.Style&yaml.TaggedStyle == 0 || node.Tag != "!!str"):
		p.fail(e.line, `%s: YAML reads "!" as a tag; put quotes around text that begins with it`, e.name)
	case strings.IndexAny(node.Value, "“”‘’„") == 0 && node.Style == 0:
		p.fail(e.line, `%s is in typographic quotes; use straight ones (")`, e.name)
	default:
		failures := p.failures
		text := p.expand(node.Value, e.line)
		if strings.TrimSpace(text) != "" {
			return text
		}
		if p.failures == failures {
			p.fail(e.line, "%s has no value", e.name)
		}
	}
	return ""
}

// expand replaces ${VAR} and ${VAR:-fallback}. "$${" is a literal "${".
func (p *parser) expand(text string, line int) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = after
			continue
		}
		reference, rest, closed := strings.Cut(after, "}")
		if !closed {
			p.fail(line, `"${" is never closed; write "$${" for a literal "${"`)
			return text
		}
		name, fallback, hasFallback := strings.Cut(reference, ":-")
		value, set := os.LookupEnv(name)
		if value == "" && hasFallback {
			value = fallback
		} else if !set {
			p.fail(line, "environment variable %[1]s is not set; set it, or write ${%[1]s:-fallback}", name)
			return ""
		}
		out.WriteString(value)
		text = rest
	}
}

// choice reads one of a few words, in any letter case.
func (p *parser) choice(e entry, words ...string) string {
	text := p.text(e)
	if word := strings.ToLower(text); slices.Contains(words, word) {
		return word
	}
	if text != "" {
		p.unknown(e.line, e.name, text, words)
	}
	return words[0]
}

func (p *parser) boolean(e entry) bool {
	switch text := p.text(e); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off", "":
	default:
		p.fail(e.line, "%s must be true or false, not %q", e.name, text)
	}
	return false
}

func (p *parser) integer(e entry, least int) int {
	text := p.text(e)
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 32)
	if text != "" && (err != nil || int(n) < least) {
		p.fail(e.line, "%s must be a whole number from %d to %d, not %q", e.name, least, math.MaxInt32, text)
	}
	return int(n)
}

// duration reads a length of time. Zero is refused unless zeroAllowed; "none" gives zero if noneAllowed.
func (p *parser) duration(e entry, zeroAllowed, noneAllowed bool) time.Duration {
	text := p.text(e)
	if text == "" || noneAllowed && strings.EqualFold(text, "none") {
		return 0
	}
	d, ok := parseDuration(text)
	if ok && (d >= time.Millisecond || zeroAllowed && d == 0) {
		return d
	}
	forms := "300 (seconds), 1500ms, 30s, 5m, 2h or 1d"
	if noneAllowed {
		forms += ", or none"
	}
	p.fail(e.line, "%s must be a time from 1ms to 100 years such as %s, not %q", e.name, forms, text)
	return 0
}

// parseDuration adds bare seconds and leading days to Go's syntax.
func parseDuration(text string) (time.Duration, bool) {
	const longest = 100 * 366 * 24 * time.Hour
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	var total time.Duration
	if days, rest, found := strings.Cut(text, "d"); found {
		hours, err := time.ParseDuration(days + "h")
		if err != nil || hours < 0 || hours > longest/24 || strings.Trim(days, "0123456789.") != "" {
			return 0, false
		}
		if total, text = 24*hours, rest; rest == "" {
			return total, true
		}
	}
	d, err := time.ParseDuration(text)
	return total + d, err == nil && d >= 0 && d <= longest-total
}

// ParseZone reads a time zone as MySQL spells it: a name such as Europe/Paris, or an offset such as +08:00.
func ParseZone(text string) (*time.Location, bool) {
	if at, err := time.Parse("-07:00", text); err == nil {
		_, offset := at.Zone()
		return time.FixedZone(text, offset), true
	}
	if strings.EqualFold(text, "UTC") {
		return time.UTC, true
	}
	zone, err := time.LoadLocation(text)
	return zone, err == nil && text != "" && text != "Local"
}

func (p *parser) zone(e entry) *time.Location {
	text := p.text(e)
	zone, ok := ParseZone(text)
	if !ok && text != "" {
		p.fail(e.line, `unknown time_zone %q; write a name such as UTC or Europe/Paris, or an offset such as "+08:00"`, text)
	}
	return zone
}

func (p *parser) pattern(e entry) *Pattern {
	text := p.text(e)
	if e.value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		text = strings.TrimRight(text, "\n")
	}
	pattern, err := ParsePattern(text)
	if err != nil {
		p.fail(e.line, "%s: %v", e.name, err)
	}
	return pattern
}

func (p *parser) tableName(text string, line int) TableName {
	parts := []string{""}
	quoted := false
	for part := range strings.SplitAfterSeq(text, ".") {
		last := len(parts) - 1
		parts[last] += part
		if quoted = quoted != (strings.Count(part, "`")%2 == 1); !quoted && strings.HasSuffix(part, ".") {
			parts[last] = strings.TrimSuffix(parts[last], ".")
			parts = append(parts, "")
		}
	}
	for i, part := range parts {
		if len(part) >= 2 && part[0] == '`' && part[len(part)-1] == '`' {
			parts[i] = strings.ReplaceAll(part[1:len(part)-1], "``", "`")
		}
	}
	if text != "" && (len(parts) > 2 || slices.Contains(parts, "")) {
		p.fail(line, "%q is not a table name; write table or schema.table", text)
	}
	if len(parts) == 1 {
		return TableName{Name: parts[0]}
	}
	return TableName{Schema: parts[0], Name: parts[1]}
}
