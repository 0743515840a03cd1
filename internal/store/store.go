// Package store makes every atomic change to a cache entry in Redis.
//
// Beside a mapped key there may be a note, which says what the key itself
// can't: that a load holds the lease, or what is known to be absent. A value is
// stored only while its lease stands, and deleting the note revokes it. Losing
// a note is safe: it costs a load. lua/notes.lua has the format.
//
// A Store is safe for concurrent use and keeps none of its arguments.
package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/internal/upstream"
)

// Store reaches Redis under the proxy's own identity.
type Store struct {
	topology *upstream.Topology

	ready, lease, fill, beforeWrite, afterWrite script
	drop, election                              script
}

// New makes a Store.
func New(topology *upstream.Topology) *Store {
	return &Store{
		topology:    topology,
		ready:       newScript("notes", "readiness", "ready"),
		lease:       newScript("notes", "readiness", "lease"),
		fill:        newScript("notes", "fill"),
		beforeWrite: newScript("notes", "readiness", "before_write"),
		afterWrite:  newScript("notes", "after_write"),
		drop:        newScript("drop"),
		election:    newScript("election"),
	}
}

// Entry is what one load fills: a key, or one field of a field rule's key.
type Entry struct {
	Plan *source.Plan
	source.Target
}

// want tells the scripts what must be there for the entry to count as cached.
func (e Entry) want() string {
	switch {
	case e.HasField:
		return "f" + e.Field
	case e.Plan.Field != nil:
		return "*"
	case e.Plan.Type == mapping.Hash:
		return "h" + strings.Join(e.Plan.HashFields, "\x00")
	default:
		return "k"
	}
}

// wantArg is want as an argument, with no allocation in the commonest case.
func (e Entry) wantArg() any {
	if want := e.want(); want != "k" {
		return want
	}
	return "k"
}

// maxInvocation keeps a script's keys within what Lua can pass to one command.
const maxInvocation = 1000

// invocation is one run of a script, over entries that may share it.
type invocation struct {
	client  redis.UniversalClient
	keys    []string
	args    []any
	members []int
	reply   *redis.Cmd
}

func (run *invocation) reserve(entries int) {
	const keysEach, argsEach = 2, 5
	run.keys, run.members = make([]string, 0, keysEach*entries), make([]int, 0, entries)
	run.args = slices.Grow(run.args, argsEach*entries)
}

// answer is a script's verdict on one entry.
type answer struct {
	value any
	err   error
}

// KeysMove reports whether a key can move from one master to another.
func (s *Store) KeysMove() bool { return s.topology.Kind() == upstream.Cluster }

// settled adds, on a cluster, a key that never exists, so that Redis refuses the
// script for as long as its slot is migrating. Otherwise the script would start,
// and fail midway at the first key that it finds missing.
func (s *Store) settled(keys []string) []string {
	if !s.KeysMove() {
		return keys
	}
	return append(keys, scratchPrefix+upstream.SlotTag(keys[0]))
}

// runEach runs a script that answers once for each entry, with one round trip
// for each node. describe adds entry i's keys and arguments.
func (s *Store) runEach(ctx context.Context, script script, entries []Entry, shared []any, describe func(i int, to *invocation)) []answer {
	type place struct{ db, group int }
	byPlace := map[place]*invocation{}
	byClient := map[redis.UniversalClient][]*invocation{}
	for i, entry := range entries {
		at := place{entry.Plan.DB, s.topology.Group(entry.Key)}
		run := byPlace[at]
		if run == nil || len(run.members) == maxInvocation {
			run = &invocation{client: s.topology.Client(entry.Key, at.db), args: append([]any(nil), shared...)}
			if i == 0 && s.topology.Kind() != upstream.Cluster {
				run.reserve(min(len(entries), maxInvocation))
			}
			byPlace[at], byClient[run.client] = run, append(byClient[run.client], run)
		}
		run.members = append(run.members, i)
		describe(i, run)
	}
	answers := make([]answer, len(entries))
	for client, runs := range byClient {
		for _, run := range runs {
			run.keys = s.settled(run.keys)
		}
		script.runAll(ctx, client, runs)
		for _, run := range runs {
			values, err := run.reply.Slice()
			for n, i := range run.members {
				if err != nil {
					answers[i].err = fmt.Errorf("redis: %w", err)
				} else {
					answers[i].value = values[n]
				}
			}
		}
	}
	return answers
}
