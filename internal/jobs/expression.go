package jobs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"readthrough/internal/command"
)

// scope is what an expression sees.
type scope struct {
	Key     string `expr:"key"`
	Type    string `expr:"type"`
	Value   any    `expr:"value"`
	Result  any    `expr:"result"`
	Acc     any    `expr:"acc"`
	Command string `expr:"command"`

	// expr calls this signature without reflection, and turns a panic into its error.
	Redis func(...any) any `expr:"redis"`
	// Send stands in for Redis where the reply is thrown away, so that nobody waits for it.
	Send func(...any) any `expr:"redis()"`
}

// expression is compiled once and may run on many goroutines.
type expression struct {
	program *vm.Program
	needs   needs
}

// needs says how much of a key must be read for some expressions.
type needs struct {
	kind, whole bool
	fields      []string // named as value.field
}

func (n *needs) value() bool { return n.whole || len(n.fields) > 0 }
func (n *needs) any() bool   { return n.kind || n.value() }

func (n *needs) add(more needs) {
	n.kind, n.whole = n.kind || more.kind, n.whole || more.whole
	n.fields = slices.Compact(slices.Sorted(slices.Values(append(n.fields, more.fields...))))
}

// compiler compiles the expressions of one job.
type compiler struct {
	commands *command.Table
	needs    *needs // of the whole job, once all its steps are compiled
}

// expression takes unused to mean that the step ignores the result.
func (c compiler) expression(text string, unused bool) (*expression, error) {
	tree, err := parser.Parse(text)
	if err != nil {
		return nil, withColumn(err)
	}
	found := survey{commands: c.commands, unused: unusedCalls{}}
	if unused {
		found.unused.mark(tree.Node)
	}
	ast.Walk(&tree.Node, &found)
	if found.err != nil {
		return nil, found.err
	}
	found.needs.whole = found.needs.whole || found.values > len(found.needs.fields)
	program, err := expr.Compile(text, expr.Env(scope{}), expr.Patch(found.unused), expr.Patch(fieldCalls{}),
		expr.Function(fieldFunction, func(args ...any) (any, error) { return c.needs.field(args[0], args[1].(string)) }))
	if err != nil {
		return nil, withColumn(err)
	}
	return &expression{program: program, needs: found.needs}, nil
}

// withColumn puts expr's three-line report on one.
func withColumn(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%s, at character %d of the expression", located.Message, located.From+1)
	}
	return err
}

// survey finds out what an expression reads, and refuses the commands that it can see.
type survey struct {
	commands *command.Table
	unused   unusedCalls
	needs    needs
	values   int // mentions of value, with or without a field
	err      error
}

func (s *survey) Visit(node *ast.Node) {
	switch node := (*node).(type) {
	case *ast.IdentifierNode:
		switch node.Value {
		case "value":
			s.values++
		case "type":
			s.needs.kind = true
		case "$env":
			s.needs.whole = true
		}
	case *ast.MemberNode:
		if field, ok := valueField(node); ok {
			s.needs.fields = append(s.needs.fields, field.Value)
		}
	case *ast.SequenceNode:
		s.unused.mark(node.Nodes[:len(node.Nodes)-1]...)
	case *ast.CallNode:
		if isName(node.Callee, "redis") && s.err == nil {
			s.err = s.checkCommand(node.Arguments)
		}
	}
}

func (s *survey) checkCommand(arguments []ast.Node) error {
	if len(arguments) == 0 {
		return errNoCommand
	}
	if _, known := arguments[0].(*ast.StringNode); !known {
		return nil
	}
	args := make([][]byte, len(arguments))
	for i, argument := range arguments {
		if literal, ok := argument.(*ast.StringNode); ok {
			args[i] = []byte(literal.Value)
		}
	}
	return refusal(&command.Call{Info: s.commands.Lookup(args), Args: args})
}

func isName(node ast.Node, name string) bool {
	identifier, ok := node.(*ast.IdentifierNode)
	return ok && identifier.Value == name
}

// valueField recognises value.name.
func valueField(node *ast.MemberNode) (*ast.StringNode, bool) {
	field, ok := node.Property.(*ast.StringNode)
	return field, ok && isName(node.Node, "value") && !node.Optional
}

const fieldFunction = "value.field" // a name that no expression can spell

// fieldCalls points each value.name at needs.field.
type fieldCalls struct{}

func (fieldCalls) Visit(node *ast.Node) {
	if member, ok := (*node).(*ast.MemberNode); ok {
		if field, ok := valueField(member); ok {
			ast.Patch(node, &ast.CallNode{Callee: &ast.IdentifierNode{Value: fieldFunction}, Arguments: []ast.Node{member.Node, field}})
		}
	}
}

// unusedCalls holds the places of the redis() calls whose reply nothing reads.
type unusedCalls map[file.Location]bool

func (u unusedCalls) mark(nodes ...ast.Node) {
	for _, node := range nodes {
		switch node := node.(type) {
		case *ast.CallNode:
			u[node.Callee.Location()] = true
		case *ast.ConditionalNode:
			u.mark(node.Exp1, node.Exp2)
		case *ast.SequenceNode:
			u.mark(node.Nodes...)
		case *ast.ArrayNode:
			u.mark(node.Nodes...)
		case *ast.VariableDeclaratorNode:
			u.mark(node.Expr)
		case *ast.PredicateNode:
			u.mark(node.Node)
		case *ast.BuiltinNode:
			if node.Name == "map" {
				u.mark(node.Arguments[1:]...)
			}
		}
	}
}

// Visit points the marked calls at scope.Send.
func (u unusedCalls) Visit(node *ast.Node) {
	if isName(*node, "redis") && u[(*node).Location()] {
		ast.Patch(node, &ast.IdentifierNode{Value: "redis()"})
	}
}
