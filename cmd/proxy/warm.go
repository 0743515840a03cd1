package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"readthrough/internal/audit"
	"readthrough/internal/source"
)

type warmCommand struct {
	Rules []string `arg:"" optional:"" name:"rule" help:"The rules whose keys to load."`
	All   bool     `help:"Load the keys of every rule that can list them."`

	passFlags
}

func (*warmCommand) Help() string {
	return `Loads each key that has a row and is not in Redis, as a client's miss would. It overwrites
nothing, needs no running proxy and is safe beside one. Exits with 1 if a key could not be loaded.

Examples:

    readthrough warm member email --mysql 'app:secret@tcp(db:3306)/shop'
    readthrough warm --all --rate 5000 --json`
}

func (c *warmCommand) Run(ctx context.Context) error {
	if c.All == (len(c.Rules) > 0) {
		return errors.New("name the rules to warm, or give --all")
	}
	return c.runPass(ctx, pass{rules: c.Rules, applies: audit.Warmable, estimate: (*audit.Tool).Rows, run: warm})
}

func warm(ctx context.Context, tool *audit.Tool, plan *source.Plan, progress func(int)) (fmt.Stringer, error) {
	result, err := tool.Warm(ctx, plan, progress)
	return warmed{result}, cmp.Or(err, result.Err())
}

type warmed struct{ audit.Warmed }

func (w warmed) String() string {
	return tally([]int{w.Loaded, w.AlreadyCached, w.Absent, w.Failed}, "loaded", "already cached", "without a value", "failed")
}
