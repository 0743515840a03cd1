package source

import (
	"bytes"
	"slices"

	"readthrough/internal/mapping"
)

// Catalog is a mapping bound to a schema. It never changes.
type Catalog struct {
	File  *mapping.File
	Plans []*Plan
	Bound bool

	databases []*database // few, so a scan beats a map
}

type database struct {
	number int
	starts trie
}

// trie finds rules by the text at the start of their keys, and from there by the text at the end.
type trie struct {
	edges    []byte
	children []*trie
	endings  *trie
	plans    []*Plan
	// stem, in a trie of starts, is the text that must follow the edge which leads here.
	stem []byte
}

func (t *trie) child(c byte) *trie {
	for i, edge := range t.edges {
		if edge == c {
			return t.children[i]
		}
	}
	return nil
}

func (t *trie) grow(c byte) *trie {
	if t.child(c) == nil {
		t.edges, t.children = append(t.edges, c), append(t.children, &trie{})
	}
	return t.child(c)
}

// shorten joins the nodes that offer no choice, as each costs a match several trips to memory.
func (t *trie) shorten() {
	for t.endings == nil && len(t.edges) == 1 {
		t.children[0].stem = slices.Concat(t.stem, t.edges)
		*t = *t.children[0]
	}
	for _, child := range t.children {
		child.shorten()
	}
}

// Unbound is the catalog to use while MySQL is unreachable: keys match, but loads fail.
func Unbound(file *mapping.File) *Catalog {
	plans := make([]*Plan, len(file.Rules))
	for i, rule := range file.Rules {
		plans[i] = newPlan(rule, i)
		// Until the schema says otherwise, "{id}" must not claim the keys of locks and queues.
		if rule.Key.Bare() && rule.Key.Placeholders[0].Type == "" {
			plans[i].parameters[0].integer = true
		}
	}
	return newCatalog(file, plans, false)
}

func newCatalog(file *mapping.File, plans []*Plan, bound bool) *Catalog {
	c := &Catalog{File: file, Plans: plans, Bound: bound}
	for _, plan := range plans {
		at := c.root(plan.DB)
		if at == nil {
			c.databases = append(c.databases, &database{number: plan.DB})
			at = c.root(plan.DB)
		}
		for _, b := range []byte(plan.Key.Prefix()) {
			at = at.grow(b)
		}
		if at.endings == nil {
			at.endings = &trie{}
		}
		at = at.endings
		for suffix := plan.Key.Suffix(); suffix != ""; suffix = suffix[:len(suffix)-1] {
			at = at.grow(suffix[len(suffix)-1])
		}
		at.plans = append(at.plans, plan)
	}
	for _, db := range c.databases {
		db.starts.shorten()
	}
	return c
}

func (c *Catalog) root(db int) *trie {
	for _, known := range c.databases {
		if known.number == db {
			return &known.starts
		}
	}
	return nil
}

// Match finds the first rule that claims key. If none does, nearMiss is the first whose literal text fits,
// as that of "member:{id}" fits "member:01". Match does not allocate, and looks only at rules that begin and end like key.
func (c *Catalog) Match(db int, key []byte) (plan, nearMiss *Plan) {
	if bytes.HasPrefix(key, []byte(mapping.ReservedPrefix)) {
		return nil, nil
	}
	for start, at := 0, c.root(db); at != nil && bytes.HasPrefix(key[start:], at.stem); start++ {
		start += len(at.stem)
		for end, ending := len(key), at.endings; ending != nil; end-- {
			for _, candidate := range ending.plans {
				if plan != nil && plan.Index < candidate.Index {
					break
				}
				fits, matches := fit(candidate.Key, candidate.parameters, key)
				if matches {
					plan = candidate
				} else if fits && (nearMiss == nil || candidate.Index < nearMiss.Index) && (!candidate.Key.Bare() || numeric(key)) {
					nearMiss = candidate
				}
			}
			if end == start {
				break
			}
			ending = ending.child(key[end-1])
		}
		if start == len(key) {
			break
		}
		at = at.child(key[start])
	}
	if plan != nil {
		return plan, nil
	}
	return nil, nearMiss
}

// fit reports whether text fits a pattern's literal text, and whether it also fits the placeholders' types.
func fit(pattern *mapping.Pattern, parameters []parameter, text []byte) (fits, matches bool) {
	var spans mapping.Spans
	if !pattern.Split(text, &spans) {
		return false, false
	}
	for i := range pattern.Placeholders {
		if parameters[i].integer && !mapping.IsInteger(text[spans[i].Start:spans[i].End]) {
			return true, false
		}
	}
	return true, true
}

func numeric(key []byte) bool { return len(key) > 0 && len(bytes.Trim(key, "+-.0123456789")) == 0 }
