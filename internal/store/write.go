package store

import (
	"context"
	"strconv"
	"strings"

	"readthrough/internal/resp"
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
	Unknown  Role = "u" // a script's key
	Push     Role = "p" // pushes onto a list that MySQL owns
	Replace  Role = "x" // writes or deletes the whole
)

// Loads reports whether the entry must be cached before the command runs.
func (r Role) Loads() bool { return r != Push && r != Replace }

// Settles reports whether AfterWrite has anything to do.
func (r Role) Settles() bool { return r != Source && r != Swap && r != Replace }

// Use is an entry and what a command does to it.
type Use struct {
	Entry
	Role Role
	// KnownAbsent says that a load has just found no row, which Redis may not have been told.
	KnownAbsent bool
}

func (u *Use) appendTo(keys, args []string) (_, _ []string) {
	role, life := string(u.Role), u.Plan.TTL.Milliseconds()
	if u.KnownAbsent {
		role = strings.ToUpper(role)
	}
	if u.Plan.OwnedByRedis {
		life = -1
	}
	return append(keys, u.Key, NoteKey(u.Key), ChangedKey(u.Key)),
		append(args, u.want(), role, strconv.FormatInt(life, 10), u.Plan.RedisType())
}

// Guarded gives the two raw commands that go before and after partial writes in
// one MULTI. While any entry is cold, the writes fail as WRONGTYPE, with no
// effect, and Cold finds the entries in the first command's reply.
func (s *Store) Guarded(uses []Use) (before, after []byte) { return s.bracket(uses, "block") }

// Bracket is Guarded for a command that can't be made to fail. It runs on a cold
// entry too, and what it makes of that is dropped.
func (s *Store) Bracket(uses []Use) (before, after []byte) { return s.bracket(uses, "") }

func (s *Store) bracket(uses []Use, mode string) (before, after []byte) {
	keys, args := []string(nil), []string{mode}
	for i := range uses {
		keys, args = uses[i].appendTo(keys, args)
	}
	keys = s.settled(keys)
	return s.beforeWrite.appendCall(nil, true, keys, args), s.afterWrite.appendCall(nil, true, keys, args)
}

// Cold gives the positions of the entries that Guarded found cold.
func Cold(reply []byte) (cold []int) {
	for i, element := range resp.Elements(reply) {
		if resp.IsBlank(element) {
			cold = append(cold, i)
		}
	}
	return cold
}

// BeforeWrite is for commands that Guarded can't go around. It gives the positions
// of the entries that must be loaded first; when there are none, it has revoked their leases.
func (s *Store) BeforeWrite(ctx context.Context, uses []Use) (cold []int, err error) {
	for i, answer := range s.runUses(ctx, s.beforeWrite, uses) {
		if answer.err != nil {
			return nil, answer.err
		}
		if answer.value == int64(0) {
			cold = append(cold, i)
		}
	}
	return cold, nil
}

// AfterWrite follows the command that BeforeWrite preceded. It remembers what was
// removed, gives new keys their TTL, and drops what may hold a change twice.
func (s *Store) AfterWrite(ctx context.Context, uses []Use) error {
	for _, answer := range s.runUses(ctx, s.afterWrite, uses) {
		if answer.err != nil {
			return answer.err
		}
	}
	return nil
}

func (s *Store) runUses(ctx context.Context, script script, uses []Use) []answer {
	entries := make([]Entry, len(uses))
	for i := range uses {
		entries[i] = uses[i].Entry
	}
	return s.runEach(ctx, script, entries, []any{""}, func(i int, to *invocation) {
		var args []string
		to.keys, args = uses[i].appendTo(to.keys, nil)
		for _, arg := range args {
			to.args = append(to.args, arg)
		}
	})
}

// AppendRevoke appends the raw command that must run before a whole-value write
// to key. A load that takes its lease later has read the row later too.
//
// A write that keeps the TTL would look like our own value to a refresh, so it
// leaves a note that says otherwise.
func AppendRevoke(raw []byte, plan *source.Plan, key string, keepsTTL bool) []byte {
	if keepsTTL && plan.TTL > 0 && plan.Field == nil {
		return resp.AppendCommand(raw, "SET", NoteKey(key), "W", "PX", strconv.FormatInt(ceilMillis(plan.TTL), 10))
	}
	return resp.AppendCommand(raw, "DEL", NoteKey(key))
}
