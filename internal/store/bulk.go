package store

import (
	"context"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/source"
	"readthrough/internal/upstream"
)

// watchedAtOnce is small because WATCH compares each key with all that the connection watches.
const watchedAtOnce = 100

// BulkLoad is a short cut for the usual case of warming: strings, none of which
// is cached. It takes the same leases as any load, but with plain commands and
// WATCH, which cost Redis half as much as the scripts. It returns the
// targets that it did not store, for whatever reason, with their leases given up.
func (s *Store) BulkLoad(ctx context.Context, plan *source.Plan, targets []source.Target) (left []source.Target) {
	if plan.RedisType() != "string" || plan.ExpiresAt != "" || s.topology.Kind() == upstream.Cluster {
		return targets
	}
	byClient := map[redis.UniversalClient][]source.Target{}
	for _, target := range targets {
		client := s.topology.Client(target.Key, plan.DB)
		byClient[client] = append(byClient[client], target)
	}
	for client, targets := range byClient {
		left = append(left, s.bulkLoadOn(ctx, client, plan, targets)...)
	}
	return left
}

func (s *Store) bulkLoadOn(ctx context.Context, client redis.UniversalClient, plan *source.Plan, targets []source.Target) []source.Target {
	keys, notes := make([]string, len(targets)), make([]string, len(targets))
	for i, target := range targets {
		keys[i], notes[i] = target.Key, NoteKey(target.Key)
	}
	if cached, err := client.Exists(ctx, keys...).Result(); err != nil || cached > 0 {
		return targets
	}
	lease := NewLease()
	var holder, life any = string(lease), plan.Timeout.Milliseconds()
	pipeline := client.Pipeline()
	for i := range notes {
		pipeline.Do(ctx, "SET", &notes[i], holder, "NX", "PX", life)
	}
	_, _ = pipeline.Exec(ctx) // storeLeased finds out which leases we hold

	results, _ := plan.Load(ctx, targets)
	var stored []bool
	for from := 0; from < len(targets); from += watchedAtOnce {
		to := min(from+watchedAtOnce, len(targets))
		stored = append(stored, storeLeased(ctx, client, plan, holder, keys[from:to], notes[from:to], results[from:to])...)
	}
	var left []source.Target
	var releases []Fill
	for i, target := range targets {
		if !stored[i] {
			left, releases = append(left, target), append(releases, Fill{Target: target, Claim: lease})
		}
	}
	s.Fill(context.WithoutCancel(ctx), plan, releases)
	return left
}

// storeLeased stores the values whose notes still hold the lease, and says which those were.
func storeLeased(ctx context.Context, client redis.UniversalClient, plan *source.Plan, lease any, keys, notes []string, results []source.Result) []bool {
	sets := make([]*redis.Cmd, len(keys))
	// An error, as when a lease is revoked before EXEC, is also that of each SET.
	_ = client.Watch(ctx, func(tx *redis.Tx) error {
		held, err := tx.MGet(ctx, notes...).Result()
		transaction, spent := tx.TxPipeline(), make([]string, 0, len(notes))
		for i, note := range held {
			if note != lease || len(results[i].Items) == 0 {
				continue
			}
			set := append(make([]any, 0, 6), "SET", &keys[i], &results[i].Items[0], "NX")
			if plan.TTL > 0 {
				set = append(set, "PX", max(plan.JitteredTTL().Milliseconds(), 1))
			}
			sets[i], spent = transaction.Do(ctx, set...), append(spent, notes[i])
		}
		if len(spent) > 0 {
			transaction.Del(ctx, spent...)
			_, err = transaction.Exec(ctx)
		}
		return err
	}, notes...)
	stored := make([]bool, len(sets))
	for i, set := range sets {
		stored[i] = set != nil && set.Val() == "OK"
	}
	return stored
}
