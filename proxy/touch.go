package proxy

import (
	"slices"
	"strconv"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/mapping"
	"readthrough/internal/source"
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
	if len(w.rules.rules) == 0 || call.Access <= command.Peek || call.Access == command.Expire && !deletes(call) {
		return t
	}
	reads := call.Access == command.Read || call.Name == "getex"
	for _, key := range w.keysOf(call) {
		name := call.Args[key.At]
		rule := w.rules.match(db, name)
		if rule == nil {
			continue
		}
		role := roleOf(call, key.Use, rule)
		if role != store.Source {
			w.hot.Forget(name)
		} else if reads {
			w.server.Filler.NoteRead(name)
		}
		if rule.passive {
			continue
		}
		for i, target := range targetsOf(call, name, rule) {
			t.uses = append(t.uses, store.Use{Entry: store.Entry{Plan: rule.Plan, Target: target}, Role: role})
			t.users = append(t.users, user{rule: rule, reads: reads && i == 0})
		}
	}
	return t
}

// targetsOf gives the entries of one key that the call needs.
func targetsOf(call *command.Call, key []byte, rule *rule) []source.Target {
	whole := source.Target{Key: string(key)}
	if rule.Field == nil || call.HashFields() == nil {
		return []source.Target{whole}
	}
	var targets []source.Target
	for _, field := range call.HashFields() {
		targets = append(targets, source.Target{Key: whole.Key, Field: string(field), HasField: true})
	}
	return targets
}

func roleOf(call *command.Call, use command.KeyUse, rule *rule) store.Role {
	switch {
	case call.Access == command.Read || call.Access == command.Fetch:
		return store.Source
	case call.Access == command.Arbitrary:
		return store.Unknown
	case call.Access == command.Expire || call.Access == command.Replace || use == command.Overwritten:
		return store.Replace
	case call.Access == command.Swap:
		return store.Swap
	case use == command.Consulted:
		return store.Source
	case call.Access == command.Push && rule.Type == mapping.List && !rule.OwnedByRedis:
		return store.Push
	case call.Has(command.Relative) || call.Name == "zadd" && call.Mentions(2, "incr"):
		return store.Relative
	}
	return store.Modify
}

// deletes reports whether a command that sets a TTL sets one that is already over.
func deletes(call *command.Call) bool {
	var now int64
	switch call.Name {
	case "expire", "pexpire":
	case "expireat":
		now = time.Now().Unix()
	case "pexpireat":
		now = time.Now().UnixMilli()
	default:
		return false
	}
	when, err := strconv.ParseInt(string(call.Args[2]), 10, 64)
	return err == nil && when <= now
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
