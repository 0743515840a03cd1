package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/expr-lang/expr/vm/runtime"
	"github.com/redis/go-redis/v9"

	"readthrough/internal/resp"
)

// What TYPE answers.
const (
	kindNone   = "none"
	kindString = "string"
	kindHash   = "hash"
	kindList   = "list"
	kindSet    = "set"
	kindZSet   = "zset"
	kindStream = "stream"
)

// A key is read with the command for the type that it probably has, which takes
// one command. Only where that proves wrong is its type asked for.

// likelyKind is the type to try when nothing is known of a key.
func (n *needs) likelyKind() string {
	if len(n.fields) > 0 {
		return kindHash
	}
	return kindString
}

// command reads as little of a key of the given type as will do.
func (n *needs) command(kind, key string) []string {
	switch {
	case !n.value():
	case kind == kindString:
		return []string{"GET", key}
	case kind == kindHash && n.whole:
		return []string{"HGETALL", key}
	case kind == kindHash && len(n.fields) == 1:
		return []string{"HGET", key, n.fields[0]}
	case kind == kindHash:
		return append([]string{"HMGET", key}, n.fields...)
	case kind == kindList:
		return []string{"LRANGE", key, "0", "-1"}
	case kind == kindSet:
		return []string{"SMEMBERS", key}
	case kind == kindZSet:
		return []string{"ZRANGE", key, "0", "-1", "WITHSCORES"}
	case kind == kindStream:
		return []string{"XRANGE", key, "-", "+"}
	}
	return []string{"TYPE", key}
}

// decode fills r from the reply to command(r.kind). It reports false for a reply
// that fits a missing key and an existing one alike, unless the key is known to exist.
func (n *needs) decode(r *record, reply any, exists bool) bool {
	items, isList := reply.([]any)
	switch {
	case r.kind == kindHash && !n.whole && len(n.fields) == 1:
		r.value = someFields{reply}
		return exists || reply != nil
	case reply == nil || isList && len(items) == 0 && r.kind != kindStream:
		r.kind = kindNone
	case !isList && n.value() && r.kind == kindString:
		r.value = reply
	case !isList:
		asked := r.kind
		r.kind, _ = reply.(string)
		return !n.value() || r.kind == asked
	case r.kind == kindHash && !n.whole:
		r.value = someFields(items)
		return exists || slices.ContainsFunc(items, func(item any) bool { return item != nil })
	case r.kind == kindHash || r.kind == kindZSet:
		r.value = pairs(items, r.kind == kindZSet)
	default:
		r.value = items
		return exists || len(items) > 0
	}
	return true
}

// someFields stands for a hash of which only needs.fields were read, in that order.
// Expressions reach it through field alone.
type someFields []any

// field is what value.name compiles to.
func (n *needs) field(value any, name string) (any, error) {
	switch value := value.(type) {
	case someFields:
		return value[slices.Index(n.fields, name)], nil
	case nil, string, []any:
		return nil, fmt.Errorf("the value is not a hash, so it has no field %q", name)
	}
	return runtime.Fetch(value, name), nil
}

// decodeFrame gives a reply to command as go-redis would.
func decodeFrame(frame []byte) any {
	if resp.IsNull(frame) {
		return nil
	}
	if !resp.IsAggregate(frame) {
		return string(resp.Text(frame))
	}
	items := []any{}
	for _, element := range resp.Elements(frame) {
		items = append(items, decodeFrame(element))
	}
	return items
}

func pairs(items []any, scores bool) map[string]any {
	members := make(map[string]any, len(items)/2)
	for at := 0; at < len(items); at++ {
		pair, nested := items[at].([]any) // as RESP3 gives scores
		if !nested {
			pair, at = items[at:], at+1
		}
		name, _ := pair[0].(string)
		members[name] = pair[1]
		if text, ok := pair[1].(string); ok && scores {
			members[name], _ = strconv.ParseFloat(text, 64)
		}
	}
	return members
}

var errChanging = errors.New("the key's type changes while it is read")

// read fills records that have a key and a likely kind. A key that Redis refuses
// is reported to fail, and like a missing one is left with kindNone.
func (e *Engine) read(ctx context.Context, job *Job, records []*record, fail func(*record, error)) error {
	const attempts = 3
	typeOnly := &needs{kind: true}
	for attempt := 0; attempt < attempts && len(records) > 0; attempt++ {
		if attempt > 0 {
			if _, err := e.readOnce(ctx, job.DB, typeOnly, records, true, fail); err != nil {
				return err
			}
		}
		var err error
		if records, err = e.readOnce(ctx, job.DB, &job.needs, records, attempt > 0, fail); err != nil {
			return err
		}
	}
	for _, r := range records {
		r.kind = kindNone
		fail(r, errChanging)
	}
	return nil
}

func (e *Engine) readOnce(ctx context.Context, db int, n *needs, records []*record, exists bool,
	fail func(*record, error),
) (unsure []*record, err error) {
	cmds := make([]*redis.Cmd, len(records))
	var out outbox
	for i, r := range records {
		if r.kind != kindNone {
			cmds[i] = newCmd(ctx, n.command(r.kind, r.key))
			out.add(e.Topology, r.key, cmds[i])
		}
	}
	out.send(ctx, e.Topology, db)
	for i, r := range records {
		if cmds[i] == nil {
			continue
		}
		r.value = nil
		switch err := failure(cmds[i].Err()); {
		case err == nil:
			if !n.decode(r, cmds[i].Val(), exists) {
				unsure = append(unsure, r)
			}
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			unsure = append(unsure, r)
		case redis.HasErrorPrefix(err, "NOPERM"):
			r.kind = kindNone
			fail(r, err)
		default:
			return nil, err
		}
	}
	return unsure, nil
}
