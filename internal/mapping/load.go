package mapping

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on a mapping. The last two count an alias again wherever it is used.
const (
	maxFileBytes     = 4 << 20
	maxDepth         = 64
	maxExpandedNodes = 1_000_000
	maxExpandedBytes = 32 << 20
	maxErrors        = 20
)

// Load reads and parses the mapping at path.
func Load(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read mapping: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read mapping: %w", err)
	}
	return Parse(path, data)
}

// Parse reads a mapping and takes each ${VAR} from the environment.
// The error has one "name:line: cause" line for each mistake found.
func Parse(name string, data []byte) (*File, error) {
	p := &parser{file: &File{Path: name}}
	if root := p.document(data); root != nil && p.withinLimits(root) {
		p.sections(root)
	}
	if len(p.errs) > 0 {
		slices.SortStableFunc(p.errs, func(a, b *Error) int { return a.Line - b.Line })
		errs := make([]error, len(p.errs))
		for i, err := range p.errs {
			errs[i] = err
		}
		return nil, errors.Join(errs...)
	}
	return p.file, nil
}

// parser collects mistakes instead of stopping at the first.
type parser struct {
	file          *File
	errs          []*Error
	failures      int // also counts those that errs leaves out
	bangs         map[position]bool
	noBreakSpaces map[int]bool // by line
	expanded      struct{ nodes, bytes int }
}

func (p *parser) fail(line int, format string, args ...any) {
	p.failures++
	if len(p.errs) == maxErrors {
		return
	}
	if p.noBreakSpaces[line] {
		format += " (this line has a no-break space; use plain ones)"
	}
	err := &Error{Path: p.file.Path, Line: line, Err: fmt.Errorf(format, args...)}
	// A mistake under defaults or an anchor is met once for each rule.
	if !slices.ContainsFunc(p.errs, func(other *Error) bool { return other.Error() == err.Error() }) {
		p.errs = append(p.errs, err)
	}
}

func (p *parser) unknown(line int, what, name string, valid []string) {
	if len(p.errs) == maxErrors {
		p.failures++
		return
	}
	p.fail(line, "%s", Unknown(what, name, valid))
}

func sectionNames() []string { return []string{"defaults", "rules", "jobs"} }

func (p *parser) sections(root *yaml.Node) {
	var defaults, rules []entry
	described := false
	for _, section := range p.entries(entry{name: "the file", line: root.Line, value: root}) {
		switch {
		case section.name == "defaults":
			defaults = p.entries(section)
		case section.name == "rules":
			rules, described = p.entries(section), true
		case section.name == "jobs":
			described = true
			for _, job := range p.entries(section) {
				p.file.Jobs = append(p.file.Jobs, p.job(job))
			}
		case strings.HasPrefix(section.name, "x-"): // a place for anchors
		default:
			p.unknown(section.line, "section", section.name, sectionNames())
		}
	}
	if !described && p.failures == 0 {
		p.fail(root.Line, `no "rules:" section; write "rules: {}" for a plain proxy`)
	}
	settings := p.ruleSettings()
	base := builtInRule()
	failures := p.failures
	p.apply(&base, defaults, settings)
	soundDefaults := p.failures == failures
	for _, e := range rules {
		failures = p.failures
		rule := p.rule(e, base, settings)
		if soundDefaults && p.failures == failures {
			p.validate(rule)
		}
		p.file.Rules = append(p.file.Rules, rule)
	}
}
