package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"readthrough/internal/audit"
	"readthrough/internal/source"
)

type verifyCommand struct {
	Rules []string `arg:"" optional:"" name:"rule" help:"The rules to verify (default: all)."`
	Fix   bool     `help:"Drop the keys that differ, so that their next read loads them."`

	passFlags
}

func (*verifyCommand) Help() string {
	return `Compares each cached key with what its rule would load now; JSON is compared parsed.
Exits with 1 if a key differs and was not fixed, or could not be compared.

Examples:

    readthrough verify --mysql 'app:secret@tcp(db:3306)/shop'
    readthrough verify member --fix --rate 5000`
}

func (c *verifyCommand) Run(ctx context.Context) error {
	return c.runPass(ctx, pass{rules: c.Rules, applies: audit.Verifiable, estimate: (*audit.Tool).Keys, run: c.verify})
}

func (c *verifyCommand) verify(ctx context.Context, tool *audit.Tool, plan *source.Plan, progress func(int)) (fmt.Stringer, error) {
	result, err := tool.Verify(ctx, plan, c.Fix, progress)
	if err = cmp.Or(err, result.Err()); err == nil && result.Differing > result.Fixed {
		remedy := "--fix drops those keys"
		if plan.Shadow {
			remedy = "a shadow rule drops nothing"
		}
		err = errors.New("what Redis holds differs from MySQL; " + remedy)
	}
	return verified{result}, err
}

type verified struct{ audit.Verified }

func (v verified) String() string {
	var text strings.Builder
	text.WriteString(tally([]int{v.Matching, v.Differing, v.Fixed, v.OtherType, v.Failed},
		"matching", "differing", "dropped", "of another Redis type", "failed"))
	for _, example := range v.Examples {
		fmt.Fprintf(&text, "\n  %q", example.Key)
		if example.Field != nil {
			fmt.Fprintf(&text, " field %q", *example.Field)
		}
		text.WriteString(": " + strings.Join(example.Differences, "; "))
	}
	if more := v.Differing - len(v.Examples); more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}
