package store

import (
	"context"
	"strings"
	"time"
)

func electionKey(election string) string { return Prefix + "leader:" + election }

// Campaign wins or renews an election for a term, and publishes a message with it. If another candidate
// holds it, Campaign writes nothing and returns that one's message. A candidate's name has no spaces.
func (s *Store) Campaign(ctx context.Context, election, candidate, message string, term time.Duration) (won bool, holders string, err error) {
	key := electionKey(election)
	held, err := s.election.Run(ctx, s.topology.Client(key, 0), []string{key}, candidate, message, term.Milliseconds()).Text()
	_, holders, _ = strings.Cut(held, " ")
	return err == nil && held == "", holders, err
}

// Resign ends the candidate's term, so that another need not wait for it.
func (s *Store) Resign(ctx context.Context, election, candidate string) error {
	_, _, err := s.Campaign(ctx, election, candidate, "", 0)
	return err
}

// Vacant reports whether an election is known to have no holder.
func (s *Store) Vacant(ctx context.Context, election string) bool {
	key := electionKey(election)
	holders, err := s.topology.Client(key, 0).Exists(ctx, key).Result()
	return err == nil && holders == 0
}
