package proxy

import (
	"slices"

	"readthrough/internal/command"
	"readthrough/internal/store"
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
}

// touchOf finds the mapped keys of a well-formed call.
func (w *worker) touchOf(call *command.Call, db int) (t touch) {
	if len(w.rules.rules) == 0 || !store.Concerns(call) {
		return t
	}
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
		for i, target := range store.TargetsOf(call, name, rule.Plan) {
			t.uses = append(t.uses, store.Use{Entry: store.Entry{Plan: rule.Plan, Target: target}, Role: role})
			t.users = append(t.users, user{rule: rule, reads: reads && i == 0})
		}
	}
	return t
}

func (t *touch) add(later touch) {
	t.uses, t.users = append(t.uses, later.uses...), append(t.users, later.users...)
}

func (t *touch) has(test func(store.Role) bool) bool {
	return slices.ContainsFunc(t.uses, func(use store.Use) bool { return test(use.Role) })
}

func (t *touch) onlyReplaces() bool {
	return !t.has(func(role store.Role) bool { return role != store.Replace })
}

// settling gives the uses that AfterWrite must see: not those that a later command replaced.
func (t *touch) settling() (uses []store.Use) {
	replaced := map[string]bool{}
	for _, use := range slices.Backward(t.uses) {
		if use.Role == store.Replace || use.Role == store.Swap {
			replaced[use.Key] = true
		} else if use.Role.Settles() && !replaced[use.Key] {
			uses = append(uses, use)
		}
	}
	slices.Reverse(uses)
	return uses
}
