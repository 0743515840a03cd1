package backfill

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/internal/store"
)

func TestAKeyThatIsStoredOftenIsScheduledOnce(t *testing.T) {
	const keys, ticks, storesEach, ttl = 200, 2000, 10, time.Hour
	r, random := newRefresher(), rand.New(rand.NewPCG(1, 2))
	var loaders [2]*Loader
	for db := range loaders {
		loaders[db] = &Loader{plan: &source.Plan{Rule: &mapping.Rule{TTL: ttl, DB: db}}}
	}
	latest, now, expiry := map[string]int64{}, r.started, int64(0)
	for range ticks {
		now = now.Add(refreshInterval)
		db := random.IntN(len(loaders))
		var fills []store.Fill
		var stored []store.Filled
		for _, id := range random.Perm(keys / len(loaders))[:storesEach] {
			expiry++
			fills, stored = append(fills, store.Fill{Key: fmt.Sprint("k", id), Life: ttl}), append(stored, store.Filled{Expiry: expiry})
			latest[fmt.Sprint(db, "k", id)] = expiry
		}
		r.schedule(loaders[db], now, fills, stored)
		r.startDue(t.Context(), now)
	}
	require.Less(t, r.bytes, 2*keys*cohortOverhead)

	due, count := map[string]int64{}, 0
	for _, c := range r.takeDue(now.Add(ttl)) {
		for m := range c.members() {
			due[fmt.Sprint(c.loader.plan.DB, string(m.key))] = m.expiry
			count++
		}
	}
	// Two keys may share a slot, and then an outdated member may come due as well.
	require.Less(t, count, keys+ticks/10)
	require.Equal(t, latest, due)
	require.Zero(t, r.bytes)
}
