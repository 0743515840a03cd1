package proxy

import (
	"context"
	"slices"

	"readthrough/backfill"
	"readthrough/internal/command"
	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

// touch is what one or more commands do to mapped keys.
type touch struct {
	uses []store.Use
	// users has an element for each use.
	users []user
}

type user struct {
	rule *rule
	// reads says that the use counts as a lookup.
	reads bool
	// outcome is that of the last load that the use waited for.
	outcome backfill.Outcome
	// full is set if that load could not be stored for want of memory.
	full error
}

// touchOf finds the mapped keys of a well-formed call. The result is valid until the next call.
func (w *worker) touchOf(call *command.Call, db int) touch {
	if len(w.rules.rules) == 0 || !store.Concerns(call) {
		return touch{}
	}
	t := &w.touched
	t.uses, t.users = t.uses[:0], t.users[:0]
	reads := call.Access == command.Read || call.Name == "getex"
	for _, key := range w.keysOf(call) {
		name := call.Args[key.At]
		rule := w.rules.match(db, name)
		if rule == nil {
			continue
		}
		role := store.RoleOf(call, key.Use, rule.Plan)
		if role != store.Source {
			w.hot.Forget(name)
		} else if reads {
			w.reads.Note(name)
		}
		if rule.passive {
			continue
		}
		var room [1]source.Target
		for i, target := range store.AppendTargets(room[:0], call, name, rule.Plan) {
			t.uses = append(t.uses, store.Use{Plan: rule.Plan, Target: target, Role: role})
			t.users = append(t.users, user{rule: rule, reads: reads && i == 0})
		}
	}
	return *t
}

func (t *touch) clone() touch { return touch{slices.Clone(t.uses), slices.Clone(t.users)} }

func (t *touch) add(later touch) {
	t.uses, t.users = append(t.uses, later.uses...), append(t.users, later.users...)
}

func (t *touch) has(test func(store.Role) bool) bool {
	return slices.ContainsFunc(t.uses, func(use store.Use) bool { return test(use.Role) })
}

func (t *touch) onlyReplaces() bool {
	return !t.has(func(role store.Role) bool { return !role.WholeValue() })
}

// spareReplaced keeps a transaction from loading what an earlier command of its own replaces.
func (t *touch) spareReplaced() {
	replaced := map[store.Entry]bool{}
	for i := range t.uses {
		use := &t.uses[i]
		if replaced[use.Whole()] && use.Role.Loads() {
			if use.Role.Settles() {
				use.Role = store.Rebuild
			} else {
				use.KnownAbsent = true
			}
		}
		if use.Role.Overwrites() {
			replaced[use.Whole()] = true
		}
	}
}

// loadCold loads entries of the touches, together, and gives each use its outcome.
func (s *Server) loadCold(ctx context.Context, cold []store.Entry, touches ...*touch) {
	loaders := map[*source.Plan]*backfill.Loader{}
	for _, t := range touches {
		for _, user := range t.users {
			loaders[user.rule.Plan] = user.rule.loader
		}
	}
	outcomes := make(map[store.Entry]backfill.Outcome, len(cold))
	for i, outcome := range backfill.Ensure(cold, func(plan *source.Plan) *backfill.Loader { return loaders[plan] }) {
		outcomes[cold[i]] = outcome
	}
	// A load that was not stored is worth repeating if it was revoked, but not if its node is full.
	asked := map[*upstream.Node]error{}
	full := func(entry store.Entry) error {
		node := s.Topology.NodeFor(entry.Key)
		if _, known := asked[node]; !known {
			asked[node] = s.Store.Full(ctx, entry)
		}
		return asked[node]
	}
	for _, t := range touches {
		for i := range t.uses {
			if outcome, loaded := outcomes[t.uses[i].Entry]; loaded && t.uses[i].Role.Loads() && !t.uses[i].KnownAbsent {
				t.users[i].take(outcome, &t.uses[i])
				if !outcome.Cached && !outcome.Absent && outcome.Err == nil {
					t.users[i].full = full(t.uses[i].Entry)
				}
			}
		}
	}
}

func (u *user) take(outcome backfill.Outcome, use *store.Use) {
	// An absence that Redis should remember, and does not, may be that of a revoked load: it is asked for once more.
	use.KnownAbsent = outcome.Absent && (use.Plan.NotFoundTTL == 0 || u.outcome.Absent) ||
		outcome.Err != nil && use.Plan.MissOnError && use.Role == store.Source
	u.outcome = backfill.Outcome{Absent: outcome.Absent, Waited: outcome.Waited || u.outcome.Waited, Err: outcome.Err}
}

// failure gives the error of a load that the commands can't do without.
func (t *touch) failure() error {
	for i, user := range t.users {
		if user.outcome.Err != nil && !t.uses[i].KnownAbsent {
			return user.outcome.Err
		}
		if user.full != nil {
			return user.full
		}
	}
	return nil
}

func (t *touch) count() {
	for _, user := range t.users {
		if user.reads {
			user.rule.count(user.outcome)
		}
	}
}
