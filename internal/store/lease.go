package store

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/source"
)

// State is what Lease found. The values are those of lua/lease.lua.
type State int

// The states.
const (
	Absent     State = iota // known to have no value
	Present                 // in Redis
	Granted                 // the caller holds the lease
	Unwritable              // not cached, and Redis takes no writes
	Held                    // another load holds the lease
)

// Claim is the right to fill an entry: a lease, or the right to refresh what we stored.
type Claim string

// NewLease makes a lease that no other load has.
func NewLease() Claim { return Claim("L" + rand.Text()[:16]) }

// Leased is the outcome of Lease for one entry.
type Leased struct {
	State State
	// Holder is the lease that stands, when State is Held.
	Holder Claim
	Err    error
}

// Lease takes the lease, for the given time, on each entry that needs a load.
// It must come before the SELECT.
func (s *Store) Lease(ctx context.Context, entries []Entry, lease Claim, life time.Duration) []Leased {
	answers := s.runEach(ctx, s.lease, entries, []any{string(lease), life.Milliseconds()}, func(i int, to *invocation) {
		to.keys = append(to.keys, entries[i].Key, NoteKey(entries[i].Key))
		to.args = append(to.args, entries[i].wantArg())
	})
	results := make([]Leased, len(entries))
	for i, answer := range answers {
		switch value := answer.value.(type) {
		case int64:
			results[i].State = State(value)
		case string:
			results[i] = Leased{State: Held, Holder: Claim(value)}
		default:
			results[i].Err = answer.err
		}
	}
	return results
}

// Fill is a loaded value to store under a claim.
type Fill struct {
	source.Target
	Claim Claim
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
	// Refresh, if set, lets the key be replaced for as long as nothing else touches it.
	Refresh Claim
	Err     error
}

// Fill stores each value whose claim still stands.
func (s *Store) Fill(ctx context.Context, plan *source.Plan, fills []Fill) []Filled {
	entries := make([]Entry, len(fills))
	for i, fill := range fills {
		entries[i] = Entry{plan, fill.Target}
	}
	staged := s.stage(ctx, plan, fills)
	answers := s.runEach(ctx, s.fill, entries, []any{writeCommand(plan)}, func(i int, to *invocation) {
		fill := &fills[i]
		to.keys = append(to.keys, fill.Key, NoteKey(fill.Key))
		to.args = append(to.args, (*string)(&fill.Claim), entries[i].wantArg(), ceilMillis(fill.Life))
		if name, ok := staged[i]; ok {
			to.args = append(to.args, -1, name)
			return
		}
		to.args = append(to.args, len(fill.Items))
		for n := range fill.Items {
			to.args = append(to.args, &fill.Items[n])
		}
	})
	const void, merged = 0, 2
	results := make([]Filled, len(fills))
	for i, answer := range answers {
		code, _ := answer.value.(int64)
		results[i] = Filled{Accepted: code != void, Exact: code != void && code != merged, Err: answer.err}
		if code > merged {
			results[i].Refresh = Claim(strconv.FormatInt(code, 10))
		}
	}
	return results
}

// stage writes large values under scratch names, which the fill script only has to
// rename: Lua would copy and hash every byte. It gives the names by position.
func (s *Store) stage(ctx context.Context, plan *source.Plan, fills []Fill) map[int]string {
	const largeBytes, largeItems, life = 8 << 10, 200, time.Minute
	names, pipelines := map[int]string{}, map[redis.UniversalClient]redis.Pipeliner{}
	for i, fill := range fills {
		size := 0
		for _, item := range fill.Items {
			size += len(item)
		}
		if size < largeBytes && len(fill.Items) < largeItems {
			continue
		}
		client := s.topology.Client(fill.Key, plan.DB)
		if pipelines[client] == nil {
			pipelines[client] = client.Pipeline()
		}
		names[i] = ScratchKey(fill.Key) + ":" + rand.Text()
		args := append(make([]any, 0, 2+len(fill.Items)), writeCommand(plan), names[i])
		for n := range fill.Items {
			args = append(args, &fill.Items[n])
		}
		pipelines[client].Do(ctx, args...)
		pipelines[client].PExpire(ctx, names[i], life)
	}
	for _, pipeline := range pipelines {
		_, _ = pipeline.Exec(ctx) // the script sees what is missing
	}
	return names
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
