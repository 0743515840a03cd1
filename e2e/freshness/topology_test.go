package freshness

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
	"readthrough/internal/upstream"
)

func TestAPromotedReplicaIsReplayedOver(t *testing.T) {
	t.Parallel()
	for _, topology := range []testenv.Topology{testenv.Sentinel, testenv.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			d := testenv.NewDeployment(t, topology, testenv.DeploymentOptions{Failover: true})
			db, ctx := testenv.NewDatabase(t, counters), t.Context()
			p := startProxy(t, db, d.URL())
			require.Equal(t, "0", get(p, "n:1"))
			master := d.Holder("n:1")
			replica := d.Replica(master)
			require.Eventually(t, func() bool { return slices.Contains(replica.Client.Keys(ctx, "n:*").Val(), "n:1") }, patience, time.Millisecond)

			// The replica is cut off, so it keeps the value that the master drops.
			require.NoError(t, replica.Client.ConfigSet(ctx, "masteruser", "nobody").Err())
			require.NoError(t, replica.Client.ConfigSet(ctx, "masterauth", "wrong").Err())
			require.NoError(t, master.Client.ClientKillByFilter(ctx, "TYPE", "replica").Err())
			db.Exec(t, "UPDATE counter SET n = 1")
			awaitValue(t, p, "n:1", "1")
			require.Contains(t, replica.Client.Keys(ctx, "n:*").Val(), "n:1")

			master.Kill()
			require.NoError(t, d.AwaitPromotion(replica))
			awaitValue(t, p, "n:1", "1")
		})
	}
}

func TestALostShardDelaysNoOtherAndCatchesUp(t *testing.T) {
	t.Parallel()
	d, db := testenv.NewDeployment(t, testenv.Shards), testenv.NewDatabase(t, counters)
	var keys []string
	for id := 10; id < 40; id++ {
		db.Exec(t, "INSERT INTO counter VALUES (?, 0)", id)
		keys = append(keys, fmt.Sprint("n:", id))
	}
	p := startProxy(t, db, d.URL())
	require.NoError(t, p.Client.MGet(t.Context(), keys...).Err())
	lost := d.Holder(keys[0])
	elsewhere := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return d.Holder(key) == lost })
	require.NoError(t, lost.Client.Save(t.Context()).Err())
	lost.Kill()

	for _, n := range []string{"1", "2"} {
		db.Exec(t, "UPDATE counter SET n = ?", n)
		for _, key := range elsewhere {
			awaitValue(t, p, key, n)
		}
	}
	awaitState(t, p, "disconnected")
	require.NoError(t, lost.Restart())
	for _, key := range keys {
		awaitValue(t, p, key, "2")
	}
	awaitState(t, p, "following")
}

func TestKeysAreDroppedAndSweptWhileTheirSlotMigrates(t *testing.T) {
	t.Parallel()
	d, db := testenv.NewDeployment(t, testenv.Cluster), testenv.NewDatabase(t, counters)
	p := startProxy(t, db, d.URL())
	other := func(than *testenv.Redis) *testenv.Redis {
		return slices.DeleteFunc(d.Masters(), func(master *testenv.Redis) bool { return master == than })[0]
	}
	for key, change := range map[string]string{"n:1": "UPDATE counter SET n = 1 WHERE id = 1", "n:2": "ALTER TABLE counter FORCE"} {
		awaitValue(t, p, key, "0")
		from := d.Holder(key)
		to := other(from)
		migration, err := d.StartMigration(upstream.Slot(key), from, to)
		require.NoError(t, err)
		require.NoError(t, migration.Move(key))
		require.Contains(t, to.Client.Keys(t.Context(), "n:*").Val(), key)
		db.Exec(t, change)
		require.Eventually(t, func() bool { return !slices.Contains(to.Client.Keys(t.Context(), "n:*").Val(), key) }, patience, time.Millisecond)
		require.NoError(t, migration.Finish())
		awaitMetric(t, p, "readthrough_invalidated_keys_total", 1)
	}

	// Moving the slots that hold the checkpoints, while no proxy runs, loses no change.
	awaitValue(t, p, "n:1", "1")
	require.Zero(t, p.Stop())
	for _, master := range d.Masters() {
		for _, checkpoint := range master.Client.Keys(t.Context(), "__rt:checkpoint:{*").Val() {
			require.NoError(t, d.MoveSlot(upstream.Slot(checkpoint), master, other(master)))
		}
	}
	db.Exec(t, "UPDATE counter SET n = 2")
	require.NoError(t, p.Restart())
	require.Equal(t, "2", get(p, "n:1"))
}
