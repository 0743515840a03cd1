package store

import (
	"strconv"
	"time"

	"readthrough/internal/command"
	"readthrough/internal/mapping"
	"readthrough/internal/source"
)

// Concerns reports whether a well-formed call reads or writes the values of its keys.
func Concerns(call *command.Call) bool {
	return call.Access > command.Peek && (call.Access != command.Expire || deletes(call))
}

// TargetsOf gives the entries of one key that the call needs.
func TargetsOf(call *command.Call, key []byte, rule *source.Plan) []source.Target {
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

// RoleOf says what the call does to one of its keys.
func RoleOf(call *command.Call, use command.KeyUse, rule *source.Plan) Role {
	switch {
	case call.Access == command.Read || call.Access == command.Fetch:
		return Source
	case call.Access == command.Arbitrary:
		return Unknown
	case call.Access == command.Expire || call.Access == command.Replace || use == command.Overwritten:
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
