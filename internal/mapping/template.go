package mapping

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// TemplateKind says what a node of a template is.
type TemplateKind int

// The kinds of template node.
const (
	TemplateObject  TemplateKind = iota
	TemplateArray                // Children are its elements
	TemplateString               // Text is the string
	TemplateLiteral              // Text is a JSON number, true, false or null
	TemplateColumn               // "$name": Text is the name
	TemplateRow                  // "$*": every column, as an object, or as members where it is a member's name
)

// Template is a node of the JSON shape around a row's columns.
type Template struct {
	Kind     TemplateKind
	Name     string // as a member of an object; "$*" splices the columns in
	Text     string
	Children []*Template
	Line     int
}

// WholeRow is how a template refers to all columns.
const WholeRow = "$*"

func (p *parser) template(e entry) *Template {
	t := &Template{Line: e.line}
	switch node := e.value; {
	case node.Kind == yaml.MappingNode:
		for _, member := range p.entries(e) {
			child := p.template(member)
			if child.Name = member.name; member.name == WholeRow {
				child.Kind = TemplateRow
			} else if member.value.Value == "" && isNull(member.value) {
				p.fail(member.line, `template member %q has no value; write "name: $column", with a space after the colon`, member.name)
			}
			t.Children = append(t.Children, child)
		}
	case node.Kind == yaml.SequenceNode:
		t.Kind = TemplateArray
		for _, item := range items(e) {
			t.Children = append(t.Children, p.template(item))
		}
	case isNull(node):
		t.Kind, t.Text = TemplateLiteral, "null"
	case node.Tag == "!!bool":
		t.Kind, t.Text = TemplateLiteral, strings.ToLower(node.Value)
	case node.Tag == "!!int" || node.Tag == "!!float":
		if t.Kind, t.Text = TemplateLiteral, node.Value; !json.Valid([]byte(t.Text)) {
			p.fail(e.line, "%s is not a JSON number; put quotes around it if it is text", node.Value)
		}
	case node.Value == WholeRow:
		t.Kind = TemplateRow
	case len(node.Value) > 1 && node.Value[0] == '$' && node.Value[1] != '$' && node.Value[1] != '{':
		t.Kind, t.Text = TemplateColumn, node.Value[1:]
	case strings.HasPrefix(node.Value, "$$") && !strings.HasPrefix(node.Value, "$${"):
		t.Kind, t.Text = TemplateString, p.expand(node.Value[1:], e.line)
	default:
		t.Kind, t.Text = TemplateString, p.expand(node.Value, e.line)
	}
	return t
}

func (t *Template) usesRow() bool {
	return t.Kind == TemplateColumn || t.Kind == TemplateRow || slices.ContainsFunc(t.Children, (*Template).usesRow)
}

// String spells out the whole template, without its lines.
func (t *Template) String() string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("%d%q%q%v", t.Kind, t.Name, t.Text, t.Children)
}
