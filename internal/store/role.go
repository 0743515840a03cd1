package store

import (
	"slices"
	"strconv"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/mapping"
	"readthrough/internal/source"
)

// Role is what a client's command does to an entry. The values are the scripts'.
type Role string

// The roles. Those that load come first.
const (
	Source   Role = "s" // only reads it
	Modify   Role = "m" // writes a part
	Relative Role = "r" // writes a part, in a way that must not be done twice
	Swap     Role = "g" // reads it, then replaces it
	Bid      Role = "b" // is like Swap, but may leave the value or its TTL as it was
	Unknown  Role = "u" // a script's key
	Push     Role = "p" // pushes onto a list that MySQL owns
	Rebuild  Role = "n" // writes a part of what its transaction has just replaced
	Replace  Role = "x" // writes or deletes the whole
	Offer    Role = "o" // is like Replace, but may leave the value or its TTL as it was
)

// Loads reports whether the entry must be cached before the command runs.
func (r Role) Loads() bool { return r != Push && r != Rebuild && !r.WholeValue() }

// Settles reports whether AfterWrite has anything to do.
func (r Role) Settles() bool { return r != Source && r != Swap && r != Bid && !r.WholeValue() }

// WholeValue reports whether AppendRevoke is all that the command needs.
func (r Role) WholeValue() bool { return r == Replace || r == Offer }

// Overwrites reports whether nothing of the entry is left after the command.
func (r Role) Overwrites() bool { return r == Replace || r == Swap }

// Concerns reports whether a well-formed call reads or writes the values of its keys.
func Concerns(call *command.Call) bool {
	return call.Access > command.Peek && (call.Access != command.Expire || deletes(call))
}

// AppendTargets appends the entries of one key that the call needs.
func AppendTargets(targets []source.Target, call *command.Call, key []byte, rule *source.Plan) []source.Target {
	whole := source.Target{Key: string(key)}
	if rule.Field == nil || call.HashFields() == nil {
		return append(targets, whole)
	}
	for _, field := range call.HashFields() {
		targets = append(targets, source.Target{Key: whole.Key, Field: string(field), HasField: true})
	}
	return targets
}

// FirstTarget is the first of AppendTargets.
func FirstTarget(call *command.Call, key []byte, rule *source.Plan) source.Target {
	var room [1]source.Target
	return AppendTargets(room[:0], call, key, rule)[0]
}

// RoleOf says what the call does to one of its keys.
func RoleOf(call *command.Call, use command.KeyUse, rule *source.Plan) Role {
	switch {
	case call.Access == command.Read || call.Access == command.Fetch:
		return Source
	case call.Access == command.Arbitrary:
		return Unknown
	case comparesValue(call):
		return Bid
	case call.Name == "set" && call.Mentions(3, "get"):
		if mayKeep(call) {
			return Bid
		}
		return Swap
	case call.Access == command.Expire && call.Has(command.Counted): // removes fields
		return Modify
	case call.Access == command.Expire || call.Access == command.Replace || use == command.Overwritten:
		if mayKeep(call) {
			return Offer
		}
		return Replace
	case call.Access == command.Swap:
		return Swap
	case use == command.Consulted:
		return Source
	case call.Access == command.Push && rule.Type == mapping.List && !rule.OwnedByRedis:
		return Push
	case call.Has(command.Relative) || call.Name == "zadd" && call.Mentions(2, "incr"):
		return Relative
	}
	return Modify
}

// comparesValue reports whether a whole-value write has a condition on the old value.
func comparesValue(call *command.Call) bool {
	switch call.Name {
	case "set":
		return setHas(call, "ifeq", "ifne", "ifdeq", "ifdne")
	case "delex", "delifeq":
		return len(call.Args) > 2
	}
	return false
}

func setHas(call *command.Call, options ...string) bool {
	return len(call.Args) > 3 && slices.ContainsFunc(options, func(option string) bool { return call.Mentions(3, option) })
}

// mayKeep reports whether a whole-value write has another condition, or keeps the TTL.
func mayKeep(call *command.Call) bool {
	switch call.Name {
	case "set":
		return setHas(call, "nx", "xx", "keepttl")
	case "setnx", "msetnx", "msetex", "renamenx", "copy", "restore":
		return true
	}
	return call.Access == command.Expire && len(call.Args) > 3
}

// deletes reports whether a command that sets a TTL sets one that is already over.
func deletes(call *command.Call) bool {
	var now int64
	switch call.Name {
	case "expire", "pexpire", "hexpire", "hpexpire":
	case "expireat", "hexpireat":
		now = time.Now().Unix()
	case "pexpireat", "hpexpireat":
		now = time.Now().UnixMilli()
	default:
		return false
	}
	if len(call.Args) < 3 { // a server that lacks the command has no arity for it
		return false
	}
	when, err := strconv.ParseInt(string(call.Args[2]), 10, 64)
	return err == nil && when <= now
}
