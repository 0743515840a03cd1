package audit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/mapping"
	"readthrough/internal/sleep"
	"readthrough/internal/source"
	"readthrough/internal/store"
)

// maxExamples is how many differing keys a pass keeps for its report.
const maxExamples = 20

// Verified is the outcome of verifying one rule. On a field rule it counts fields.
type Verified struct {
	Matching  int       `json:"matching"`
	Differing int       `json:"differing"`
	Fixed     int       `json:"fixed"`
	OtherType int       `json:"other_type"` // keys that fit the pattern but not the Redis type, and so are not the rule's
	Examples  []Example `json:"examples,omitempty"`
	Failures
}

// Example is a key that differs. Unlike a Comparison, it is not for the log.
type Example struct {
	Key         string   `json:"key"`
	Field       *string  `json:"field,omitempty"`
	Differences []string `json:"differences"`
}

// Verifiable says why a rule cannot be verified, or returns nil.
func Verifiable(plan *source.Plan) error {
	switch {
	case plan.OwnedByRedis:
		return errors.New("with owner: redis, its values run ahead of MySQL")
	case plan.Type == mapping.Opaque:
		return ErrOpaque
	}
	return nil
}

// Verify compares every cached key of a verifiable rule with MySQL. With fix it
// drops those that differ, unless the rule is a shadow, so that their next read
// loads them. progress is told how many more keys are done.
func (t *Tool) Verify(ctx context.Context, plan *source.Plan, fix bool, progress func(keys int)) (Verified, error) {
	v := &verification{Tool: t, plan: plan, fix: fix && !plan.Shadow, progress: progress, suspects: map[source.Target]bool{}}
	err := t.store.ScanRule(ctx, t.catalog, plan, func(keys []string) error {
		if plan.Field != nil {
			return v.fields(ctx, keys)
		}
		slices.Sort(keys)
		var targets []source.Target
		for _, key := range slices.Compact(keys) {
			targets = append(targets, source.Target{Key: key})
		}
		return v.check(ctx, targets)
	})
	if err == nil {
		err = v.confirm(ctx)
	}
	return v.Verified, err
}

// Keys is how many keys Verify will compare, or 0 if that is not known.
func (t *Tool) Keys(ctx context.Context, plan *source.Plan) (count int) {
	if plan.Field == nil {
		_ = t.store.ScanRule(ctx, t.catalog, plan, func(keys []string) error { count += len(keys); return nil })
	}
	return count
}

type verification struct {
	*Tool
	Verified
	plan     *source.Plan
	fix      bool
	progress func(keys int)
	// suspects differed once. They are gathered so that one wait for changes under way serves many.
	suspects map[source.Target]bool
}

// fields checks the hashes of a field rule a page at a time, as one may hold a whole table.
func (v *verification) fields(ctx context.Context, keys []string) error {
	for _, key := range keys {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			page, next, err := v.topology.Client(key, v.plan.DB).HScan(ctx, key, cursor, "", maxBatch).Result()
			if redis.HasErrorPrefix(err, "WRONGTYPE") {
				v.OtherType++
			} else if err != nil {
				return err
			}
			var targets []source.Target
			for field := range pairs(page) {
				targets = append(targets, source.Target{Key: key, Field: field, HasField: true})
			}
			if err := v.check(ctx, targets); err != nil {
				return err
			}
			cursor = next
		}
	}
	return nil
}

func (v *verification) check(ctx context.Context, targets []source.Target) error {
	const suspectsPerWait = 20 * maxBatch
	err := v.compare(ctx, targets, func(differing []source.Target, _ []Comparison) error {
		for _, target := range differing {
			v.suspects[target] = true
		}
		return nil
	})
	v.progress(len(targets))
	if err == nil && len(v.suspects) >= suspectsPerWait {
		return v.confirm(ctx)
	}
	return err
}

// confirm compares the suspects again, and reports and fixes those that still differ.
func (v *verification) confirm(ctx context.Context) error {
	if len(v.suspects) == 0 {
		return nil
	}
	suspects := slices.SortedFunc(maps.Keys(v.suspects), func(a, b source.Target) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Field, b.Field))
	})
	clear(v.suspects)
	sleep.For(ctx, settleTime)
	return v.compare(ctx, suspects, func(differing []source.Target, comparisons []Comparison) error {
		entries := make([]store.Entry, len(differing))
		for i, target := range differing {
			entries[i] = store.Entry{Plan: v.plan, Target: target}
			v.report(target, comparisons[i])
		}
		if !v.fix {
			return nil
		}
		_, err := v.store.Drop(ctx, entries, false)
		if err == nil {
			v.Fixed += len(entries)
		}
		return err
	})
}

func (v *verification) report(target source.Target, c Comparison) {
	if v.Differing++; len(v.Examples) < maxExamples {
		example := Example{Key: target.Key, Differences: c.Differences}
		if target.HasField {
			example.Field = &target.Field
		}
		v.Examples = append(v.Examples, example)
	}
}

// compare counts every outcome but a difference, which it leaves to differ.
func (v *verification) compare(ctx context.Context, targets []source.Target, differ func([]source.Target, []Comparison) error) error {
	return v.paced(ctx, v.plan, targets, func(batch []source.Target) error {
		var differing []source.Target
		var how []Comparison
		var errs []error
		comparisons, _ := compareOnce(ctx, v.topology, v.plan, batch)
		for i, c := range comparisons {
			switch {
			case c.Err != nil:
				errs = append(errs, c.Err)
			case c.OtherType:
				v.OtherType++
			case c.Differs():
				differing, how = append(differing, batch[i]), append(how, c)
			case c.Cached:
				v.Matching++
			}
		}
		if err := v.add(errs, len(batch)); err != nil || len(differing) == 0 {
			return err
		}
		return differ(differing, how)
	})
}
