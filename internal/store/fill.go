package store

import (
	"context"
	"crypto/rand"
	"time"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
)

// Fill is a loaded value to store under a claim.
type Fill struct {
	source.Target
	Claim   Claim
	Vacancy Vacancy
	// Items are the value; with none, the row is absent.
	Items []string
	// Life is the TTL, where 0 is none; or how long an absence is remembered,
	// where 0 only gives up the claim.
	Life time.Duration
}

// Filled is the outcome of one Fill.
type Filled struct {
	// Accepted says that the claim stood, so that Redis can now answer for the entry.
	Accepted bool
	// Exact says that Redis holds the loaded value, and not something that was there.
	Exact bool
	// Expiry, unless zero, is what we gave a key that we made, by Redis's clock.
	Expiry int64
}

// Fill stores each value whose claim still stands.
func (s *Store) Fill(ctx context.Context, plan *source.Plan, fills []Fill) []Filled {
	const void, merged = 0, 2
	results, round, now := make([]Filled, len(fills)), s.newRound(len(fills)), s.clock()
	for i := range fills {
		if fill := &fills[i]; fill.createsKey(plan) {
			results[i].Expiry = now + fill.Vacancy.ahead + ceilMillis(fill.Life)
			fill.addToCreate(round.join(i, Entry{plan, fill.Target}, s.create, fill.Claim), plan, &results[i].Expiry)
		} else {
			fill.addToFill(round.join(i, Entry{plan, fill.Target}, s.fill, ""), plan)
		}
	}
	var again []Fill
	var positions []int
	for i, answer := range round.run(ctx) {
		result := &results[i]
		code, answered := answer.value.(int64)
		result.Accepted, result.Exact = code != void, code != void && code != merged
		switch {
		case code > merged:
			result.Expiry = code
		case code == void && answered && result.Expiry != 0:
			fill := fills[i]
			fill.Vacancy = Vacancy{}
			again, positions = append(again, fill), append(positions, i)
		case code == void:
			result.Expiry = 0
		}
	}
	if len(again) > 0 {
		for n, result := range s.Fill(ctx, plan, again) {
			results[positions[n]] = result
		}
	}
	return results
}

// createsKey reports whether lua/create.lua is likely to do.
func (f *Fill) createsKey(plan *source.Plan) bool {
	hasNulls := plan.Type == mapping.Hash && len(f.Items) != 2*len(plan.HashFields)
	return f.Vacancy != Vacancy{} && len(f.Items) > 0 && f.Life > 0 && !hasNulls && !f.large()
}

// large values stay out of Lua, which would copy and hash every byte.
func (f *Fill) large() bool {
	const largeBytes, largeItems = 8 << 10, 200
	size := 0
	for _, item := range f.Items {
		size += len(item)
	}
	return size >= largeBytes || len(f.Items) >= largeItems
}

func (f *Fill) addToCreate(run *invocation, plan *source.Plan, expiry *int64) {
	command := writeCommand(plan)
	if len(run.args) == 0 {
		run.args = append(run.args, command, string(f.Claim))
	}
	run.keys, run.args = append(run.keys, f.Key, f.Vacancy.note), append(run.args, expiry)
	if command != "SET" {
		run.args = append(run.args, len(f.Items))
	}
	run.args = f.appendItems(run.args)
}

func (f *Fill) addToFill(run *invocation, plan *source.Plan) {
	const stagedLife = time.Minute
	if len(run.args) == 0 {
		run.args = append(run.args, writeCommand(plan))
	}
	run.keys = append(run.keys, f.Key, NoteKey(f.Key))
	run.args = append(run.args, string(f.Claim), Entry{plan, f.Target}.want(), ceilMillis(f.Life))
	if !f.large() {
		run.args = f.appendItems(append(run.args, len(f.Items)))
		return
	}
	name := ScratchKey(f.Key) + ":" + rand.Text()
	write := f.appendItems(append(make([]any, 0, 2+len(f.Items)), writeCommand(plan), name))
	run.ahead = append(run.ahead, write, []any{"PEXPIRE", name, stagedLife.Milliseconds()})
	run.args = append(run.args, -1, name)
}

func (f *Fill) appendItems(args []any) []any {
	for i := range f.Items {
		args = append(args, &f.Items[i])
	}
	return args
}

// CachedFields lists the fields that Redis holds of a field rule's key.
func (s *Store) CachedFields(ctx context.Context, entry Entry) ([]string, error) {
	return s.topology.Client(entry.Key, entry.Plan.DB).HKeys(ctx, entry.Key).Result()
}

// writeCommand is the command whose arguments a Value's items are.
func writeCommand(plan *source.Plan) string {
	switch plan.RedisType() {
	case "hash":
		return "HSET"
	case "list":
		return "RPUSH"
	case "set":
		return "SADD"
	case "zset":
		return "ZADD"
	default:
		return "SET"
	}
}

func ceilMillis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }
