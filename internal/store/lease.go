package store

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"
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

// RefreshClaim lets a key with the Expiry that we gave it be replaced, for as long as nothing else touches it.
func RefreshClaim(expiry int64) Claim { return Claim(strconv.FormatInt(expiry, 10)) }

// NewLease makes a lease that no other load has.
func NewLease() Claim { return Claim("L" + rand.Text()[:16]) }

// Leased is the outcome of Lease for one entry.
type Leased struct {
	State State
	// Holder is the lease that stands, when State is Held.
	Holder Claim
	// Vacancy is to be passed on to Fill.
	Vacancy Vacancy
	Err     error
}

// Vacancy, unless zero, says that a lease found neither key nor note.
type Vacancy struct {
	note string
	// ahead is how far that Redis's clock is ahead of the Store's, in milliseconds.
	ahead int64
}

func (s *Store) clock() int64 { return time.Since(s.started).Milliseconds() }

// Lease takes the lease, for the given time, on each entry that needs a load.
// The entries are of one rule. It must come before the SELECT.
func (s *Store) Lease(ctx context.Context, entries []Entry, lease Claim, life time.Duration) []Leased {
	results, round := make([]Leased, len(entries)), s.newRound(len(entries))
	for i, entry := range entries {
		run := round.join(i, entry, s.lease, "")
		results[i].Vacancy.note = NoteKey(entry.Key)
		run.keys = append(run.keys, entry.Key, results[i].Vacancy.note)
		if len(run.args) == 0 {
			run.args = append(run.args, string(lease), life.Milliseconds(), entry.want())
		} else if entry.Plan.Field != nil {
			run.args = append(run.args, entry.want())
		}
	}
	answers, now := round.run(ctx), s.clock()
	for i, answer := range answers {
		switch value := answer.value.(type) {
		case int64:
			if value > int64(Held) {
				results[i].State, results[i].Vacancy.ahead = Granted, value-now
			} else {
				results[i] = Leased{State: State(value)}
			}
		case string:
			results[i] = Leased{State: Held, Holder: Claim(value)}
		default:
			results[i] = Leased{Err: answer.err}
		}
	}
	return results
}
