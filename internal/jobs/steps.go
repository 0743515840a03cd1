package jobs

import (
	"fmt"
	"slices"
)

// operation describes a kind of step.
type operation struct {
	start func(link) stage
	// short is the setting that "op: text" gives; options are those of "op: {name: text}".
	short    string
	options  []string
	required bool
	// aggregates means that later steps see a new record, not a key.
	aggregates    bool
	ignoresResult bool
}

func operations() map[string]*operation {
	return map[string]*operation{
		"filter":   {start: filterStep, short: "of", required: true},
		"map":      {start: mapStep, short: "of", required: true},
		"flatmap":  {start: flatmapStep, short: "of", required: true},
		"foreach":  {start: foreachStep, short: "of", required: true, ignoresResult: true},
		"distinct": {start: distinctStep, short: "by"},
		"sort":     {start: sortStep, short: "by", options: []string{"by", "order"}},
		"limit":    {start: limitStep, short: "limit", required: true},

		"accumulate": {start: accumulateStep, short: "with", options: []string{"initial", "with"}, required: true, aggregates: true},
		"groupby":    {start: groupbyStep, short: "by", options: []string{"by", "initial", "with"}, required: true, aggregates: true},
		"countby":    {start: countbyStep, short: "by", aggregates: true},
		"count":      {start: countStep, aggregates: true},
		"sum":        {start: sumStep, short: "of", aggregates: true},
		"avg":        {start: avgStep, short: "of", aggregates: true},
		"min":        {start: extremeStep(-1), short: "of", aggregates: true},
		"max":        {start: extremeStep(+1), short: "of", aggregates: true},
	}
}

// with makes the stage that evaluates e for each record, and hands both to use.
func (l link) with(e *expression, use func(r record, result any) error) stage {
	return stage{take: func(r record) error {
		result, err := l.eval(e, r, nil)
		if err != nil {
			return err
		}
		return use(r, result)
	}}
}

func (s stage) then(end func()) stage { return stage{take: s.take, end: end} }

func filterStep(l link) stage {
	return l.with(l.of, func(r record, result any) error {
		keep, ok := result.(bool)
		if !ok {
			return fmt.Errorf("filter needs true or false, not %s", describe(result))
		}
		if keep {
			l.pass(r)
		}
		return nil
	})
}

func mapStep(l link) stage {
	return l.with(l.of, func(r record, result any) error {
		r.result = result
		l.pass(r)
		return nil
	})
}

func flatmapStep(l link) stage {
	return l.with(l.of, func(r record, result any) error {
		items, ok := elements(result)
		if !ok && result != nil {
			items = []any{result}
		}
		for _, item := range items {
			r.result = item
			l.pass(r)
		}
		return nil
	})
}

func foreachStep(l link) stage {
	return l.with(l.of, func(r record, _ any) error {
		l.pass(r)
		return nil
	})
}

func distinctStep(l link) stage {
	seen := map[string]bool{}
	return l.with(l.by, func(r record, by any) error {
		if name := identity(by); !seen[name] {
			seen[name] = true
			l.hold(len(seen))
			l.pass(r)
		}
		return nil
	})
}

func limitStep(l link) stage {
	left := l.limit
	return stage{take: func(r record) error {
		l.pass(r)
		if left--; left == 0 {
			l.chain.closed = max(l.chain.closed, l.at+1)
		}
		return nil
	}}
}

func sortStep(l link) stage {
	type ranked struct {
		record
		by any
	}
	var held []*ranked
	// Before a limit, only the best few need be kept.
	keep := maxHeld
	if later := l.chain.job.steps[l.at+1:]; len(later) > 0 && later[0].limit > 0 {
		keep = min(keep, later[0].limit)
	}
	order := func() {
		slices.SortFunc(held, func(a, b *ranked) int {
			order := compare(a.by, b.by)
			switch {
			case order == 0:
				return compare(a.key, b.key)
			case l.descending:
				return -order
			}
			return order
		})
	}
	return l.with(l.by, func(r record, by any) error {
		if held = append(held, &ranked{r, by}); len(held) > 2*keep {
			order()
			held = held[:keep]
		}
		l.hold(len(held))
		return nil
	}).then(func() {
		order()
		for _, item := range held {
			l.pass(item.record)
		}
	})
}
