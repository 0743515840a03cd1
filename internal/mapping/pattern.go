package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// MaxPlaceholders bounds the placeholders of a pattern, so that matching needs no allocation.
const MaxPlaceholders = 16

// Pattern is literal text with placeholders, such as "film:{id:int}:cast".
type Pattern struct {
	Placeholders []Placeholder
	literals     [][]byte // around and between the placeholders: one more than they
	text         string
}

// Placeholder is "{name}" or "{name:type}".
type Placeholder struct {
	Name string
	Type string // "", "int" or "string"
}

// Span is where a placeholder's value lies in a key.
type Span struct{ Start, End int }

// Spans has room for the values of any pattern.
type Spans [MaxPlaceholders]Span

func placeholderTypes() []string { return []string{"int", "string"} }

// ParsePattern reads a key or field pattern. "{{" and "}}" are literal braces.
func ParsePattern(text string) (*Pattern, error) {
	p := &Pattern{text: text}
	var literal []byte
	for rest := text; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			literal, rest = append(literal, rest[0]), rest[2:]
		case rest[0] == '}':
			return nil, errors.New(`"}" closes no placeholder; write "}}" for a literal brace`)
		case rest[0] == '{':
			inside, after, closed := strings.Cut(rest[1:], "}")
			if !closed {
				return nil, errors.New(`"{" is never closed; write "{{" for a literal brace`)
			}
			if err := p.addPlaceholder(literal, inside); err != nil {
				return nil, err
			}
			literal, rest = nil, after
		default:
			literal, rest = append(literal, rest[0]), rest[1:]
		}
	}
	p.literals = append(p.literals, literal)
	return p, nil
}

func (p *Pattern) addPlaceholder(before []byte, inside string) error {
	name, kind, typed := strings.Cut(inside, ":")
	name, kind = strings.TrimSpace(name), strings.TrimSpace(kind)
	switch {
	case name == "" || strings.ContainsFunc(name, notInName):
		return fmt.Errorf(`{%s} is not a placeholder: a name has letters, digits and "_"; write "{{" and "}}" for literal braces`, inside)
	case typed && !slices.Contains(placeholderTypes(), kind):
		return errors.New(Unknown("placeholder type", kind, placeholderTypes()))
	case len(before) == 0 && len(p.Placeholders) > 0:
		return fmt.Errorf(`nothing separates {%s} from the placeholder before it; put text such as ":" between them`, name)
	case slices.ContainsFunc(p.Placeholders, func(other Placeholder) bool { return other.Name == name }):
		return fmt.Errorf("{%s} appears twice", name)
	case len(p.Placeholders) == MaxPlaceholders:
		return fmt.Errorf("more than %d placeholders", MaxPlaceholders)
	}
	p.literals = append(p.literals, before)
	p.Placeholders = append(p.Placeholders, Placeholder{Name: name, Type: kind})
	return nil
}

func notInName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// String is the pattern as written, and "" for nil.
func (p *Pattern) String() string {
	if p == nil {
		return ""
	}
	return p.text
}

// Prefix is the text before the first placeholder: all of it, if there is none.
func (p *Pattern) Prefix() string { return string(p.literals[0]) }

// Suffix is the text after the last placeholder.
func (p *Pattern) Suffix() string {
	if len(p.Placeholders) == 0 {
		return ""
	}
	return string(p.literals[len(p.Placeholders)])
}

// Bare reports whether the pattern is one placeholder and no text, so that it fits every key.
func (p *Pattern) Bare() bool {
	return len(p.Placeholders) == 1 && len(p.literals[0])+len(p.literals[1]) == 0
}

// Split reports whether key fits the literal text, and leaves the placeholders' positions in spans.
// Each placeholder ends at the next literal text, and the last takes the rest. Types are not checked.
func (p *Pattern) Split(key []byte, spans *Spans) bool {
	if !bytes.HasPrefix(key, p.literals[0]) {
		return false
	}
	at, last := len(p.literals[0]), len(p.Placeholders)-1
	if last < 0 {
		return at == len(key)
	}
	for i, separator := range p.literals[1 : last+1] {
		length := bytes.Index(key[at:], separator)
		if length < 0 {
			return false
		}
		spans[i] = Span{at, at + length}
		at += length + len(separator)
	}
	suffix := p.literals[last+1]
	spans[last] = Span{at, len(key) - len(suffix)}
	return bytes.HasSuffix(key[at:], suffix)
}

// Append adds to dst the key that has these values, one for each placeholder.
func (p *Pattern) Append(dst []byte, values [][]byte) []byte {
	for i := range p.Placeholders {
		dst = append(append(dst, p.literals[i]...), values[i]...)
	}
	return append(dst, p.literals[len(p.Placeholders)]...)
}

// Glob is a SCAN MATCH pattern that covers every key of p.
func (p *Pattern) Glob() string {
	var glob []byte
	for i, literal := range p.literals {
		if i > 0 {
			glob = append(glob, '*')
		}
		for _, c := range literal {
			if strings.IndexByte(`*?[]\`, c) >= 0 {
				glob = append(glob, '\\')
			}
			glob = append(glob, c)
		}
	}
	return string(glob)
}

// IsInteger reports whether text is a 64-bit integer, signed or unsigned, in its one canonical spelling.
func IsInteger(text []byte) bool {
	digits, limit := text, "18446744073709551615"
	if len(text) > 1 && text[0] == '-' {
		digits, limit = text[1:], "9223372036854775808"
	}
	if len(digits) == 0 || len(digits) > len(limit) || digits[0] == '0' && len(text) > 1 {
		return false
	}
	for _, c := range digits {
		if c < '0' || c > '9' {
			return false
		}
	}
	return len(digits) < len(limit) || string(digits) <= limit
}
