package jobs

import "slices"

// passTotal passes on the one record that stands for all that the step took.
func (l link) passTotal(total any) { l.pass(record{value: total, result: total}) }

func countStep(l link) stage {
	count := 0
	return stage{
		take: func(record) error { count++; return nil },
		end:  func() { l.passTotal(count) },
	}
}

func (l link) withNumber(use func(term any)) stage {
	return l.with(l.of, func(_ record, result any) error {
		term, err := number(result)
		if err == nil {
			use(term)
		}
		return err
	})
}

func sumStep(l link) stage {
	var t total
	return l.withNumber(t.add).then(func() { l.passTotal(t.sum()) })
}

func avgStep(l link) stage {
	var t total
	return l.withNumber(t.add).then(func() {
		if t.count > 0 {
			l.passTotal(t.float() / float64(t.count))
		}
	})
}

func extremeStep(direction int) func(link) stage {
	return func(l link) stage {
		var best any
		return l.withNumber(func(term any) {
			if best == nil || compare(term, best) == direction {
				best = term
			}
		}).then(func() {
			if best != nil {
				l.passTotal(best)
			}
		})
	}
}

// combine adds a record to an accumulator, which starts as the step's initial expression or nil.
func (l link) combine(r record, acc any, first bool) (_ any, err error) {
	if first && l.initial != nil {
		if acc, err = l.eval(l.initial, r, nil); err != nil {
			return nil, err
		}
	}
	return l.eval(l.combined, r, acc)
}

func accumulateStep(l link) stage {
	var acc any
	first := true
	return stage{
		take: func(r record) error {
			next, err := l.combine(r, acc, first)
			if err == nil {
				acc, first = next, false
			}
			return err
		},
		end: func() {
			if !first {
				l.passTotal(acc)
			}
		},
	}
}

func groupbyStep(l link) stage {
	if l.combined != nil {
		return l.grouping(l.combine)
	}
	collected := 0
	return l.grouping(func(r record, acc any, _ bool) (any, error) {
		collected++
		l.hold(collected)
		list, _ := acc.([]any)
		return append(list, r.result), nil
	})
}

func countbyStep(l link) stage {
	return l.grouping(func(_ record, acc any, _ bool) (any, error) {
		count, _ := acc.(int)
		return count + 1, nil
	})
}

// grouping keeps an accumulator for each group, and passes the groups on in order.
func (l link) grouping(combine func(r record, acc any, first bool) (any, error)) stage {
	type group struct{ by, acc any }
	named := map[string]int{}
	var groups []group
	return l.with(l.by, func(r record, by any) error {
		name := identity(by)
		at, known := named[name]
		var acc any
		if known {
			acc = groups[at].acc
		}
		acc, err := combine(r, acc, !known)
		switch {
		case err != nil:
			return err
		case known:
			groups[at].acc = acc
		default:
			named[name] = len(groups)
			groups = append(groups, group{by, acc})
			l.hold(len(groups))
		}
		return nil
	}).then(func() {
		slices.SortFunc(groups, func(a, b group) int { return compare(a.by, b.by) })
		for _, g := range groups {
			name, _ := plain(g.by).(string)
			l.pass(record{key: name, value: g.acc, result: []any{g.by, g.acc}})
		}
	})
}
