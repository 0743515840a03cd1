package topology

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"readthrough/internal/store"
	"readthrough/internal/testenv"
	"readthrough/internal/upstream"
)

// reshardedRows is how many rows the clients of the resharding use.
const reshardedRows = 6

// step is one round of a client. It fails on any error, and on any reply that
// shows a command lost, doubled or out of order.
type step func(round int) error

func expect(what string, got, want any, err error) error {
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("%s: got %v, want %v: %w", what, got, want, err)
	}
	return nil
}

// pipelinedIncrs adds 5 to each key in one pipeline. first gives a key's value before round 0.
func pipelinedIncrs(t *testing.T, client *redis.Client, prefix string, first func(id int) int) step {
	const depth = 5
	return func(round int) error {
		var incrs []*redis.IntCmd
		_ = pipelined(t, client, func(p redis.Pipeliner) {
			for i := range depth * reshardedRows {
				incrs = append(incrs, p.Incr(t.Context(), fmt.Sprint(prefix, i%reshardedRows)))
			}
		})
		for i, incr := range incrs {
			if err := expect(incr.String(), incr.Val(), first(i%reshardedRows)+round*depth+i/reshardedRows+1, incr.Err()); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *stack) reshardingSteps(t *testing.T) []step {
	ctx, client := t.Context(), s.proxy.Client
	return []step{
		pipelinedIncrs(t, client, "count:", func(int) int { return 0 }),
		pipelinedIncrs(t, client, "stock:", func(id int) int { return id % 10 }),
		func(round int) error { // a write with one key behind one with two, of which one is missing
			var got *redis.SliceCmd
			err := pipelined(t, client, func(p redis.Pipeliner) {
				p.Del(ctx, "{count:0}b")
				p.MSet(ctx, "{count:0}a", "old", "{count:0}b", round)
				p.Set(ctx, "{count:0}a", round, 0)
				got = p.MGet(ctx, "{count:0}a", "{count:0}b")
			})
			return expect("MSET then SET", got.Val(), []int{round, round}, err)
		},
		func(round int) error {
			var got *redis.IntCmd
			_, err := client.TxPipelined(ctx, func(p redis.Pipeliner) error {
				p.Incr(ctx, "{count:1}a")
				got = p.Incr(ctx, "{count:1}b")
				return nil
			})
			return expect("MULTI", got.Val(), round+1, err)
		},
		func(round int) error {
			got, err := client.Eval(ctx, "return redis.call('INCR', KEYS[1])", []string{"{count:2}script"}).Result()
			return expect("EVAL", got, round+1, err)
		},
		func(round int) error {
			client.RPush(ctx, "{count:3}queue", round)
			got, err := client.BLPop(ctx, patience, "{count:3}queue").Result()
			return expect("BLPOP", got, []string{"{count:3}queue", strconv.Itoa(round)}, err)
		},
		func(round int) error {
			return pipelined(t, client, func(p redis.Pipeliner) {
				p.MGet(ctx, numbered("name:", reshardedRows)...)
				p.HGetAll(ctx, fmt.Sprint("item:", round%reshardedRows))
			})
		},
		func(round int) error {
			return client.HSet(ctx, fmt.Sprint("item:", round%reshardedRows), "extra", round).Err()
		},
		func(round int) error {
			time.Sleep(5 * time.Millisecond) // a write gives up on a row that changes faster than it can be loaded
			_, err := s.db.DB.Exec("UPDATE item SET name = ? WHERE id = ?", fmt.Sprint("v", round), round%reshardedRows)
			return err
		},
	}
}

func TestLiveResharding(t *testing.T) {
	t.Parallel()
	s := newStack(t, testenv.NewDeployment(t, testenv.Cluster))
	added, err := s.AddMaster()
	require.NoError(t, err)

	resharding, done := context.WithCancel(t.Context())
	defer done()
	clients, running := errgroup.WithContext(resharding)
	var rounds atomic.Int64
	for _, step := range s.reshardingSteps(t) {
		clients.Go(func() (err error) {
			for round := 0; err == nil && running.Err() == nil; round++ {
				err = step(round)
				rounds.Add(1)
			}
			return err
		})
	}
	// Every slot in use goes to the new master and back, with traffic in each phase of its migration.
	awaitTraffic := func() {
		goal := rounds.Load() + 10
		require.Eventually(t, func() bool { return rounds.Load() >= goal || running.Err() != nil }, patience, tick/2)
	}
	for _, back := range []bool{false, true} {
		for _, prefix := range []string{"count:", "stock:", "name:", "item:"} {
			for _, key := range numbered(prefix, reshardedRows) {
				from, to := s.Servers[(upstream.Slot(key)*3+2)/16384], added
				if back {
					from, to = to, from
				}
				migration, err := s.StartMigration(upstream.Slot(key), from, to)
				require.NoError(t, err)
				awaitTraffic()
				require.NoError(t, migration.Move(key))
				awaitTraffic()
				require.NoError(t, migration.Finish())
			}
		}
	}
	done()
	require.NoError(t, clients.Wait())
	for _, redirection := range []string{"MOVED", "ASK", "TRYAGAIN"} {
		awaitInfo(t, "errorstat_"+redirection, s.Servers...)
	}
	s.awaitNames(t, s.namesInMySQL(t))
	for id, key := range numbered("item:", reshardedRows) {
		name := s.namesInMySQL(t)(id)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			hash, err := s.proxy.Client.HGetAll(t.Context(), key).Result()
			note := s.proxy.Client.Get(t.Context(), store.NoteKey(key)).Val()
			assert.Equal(c, name, hash["name"], "%s is %v, with the note %q and the error %v", key, hash, note, err)
		}, patience, tick)
	}
}

func (s *stack) namesInMySQL(t *testing.T) func(id int) string {
	return func(id int) (name string) {
		require.NoError(t, s.db.DB.QueryRow("SELECT name FROM item WHERE id = ?", id).Scan(&name))
		return name
	}
}

// The feed loses a master whose checkpoint is on the move, and that master then leaves for good.
func TestALeavingMasterTakesNoDropWithIt(t *testing.T) {
	t.Parallel()
	s, ctx := newStack(t, testenv.NewDeployment(t, testenv.Cluster)), t.Context()
	const key = "name:1"
	require.Equal(t, "n1", s.proxy.Client.Get(ctx, key).Val())
	slot, home := upstream.Slot(key), s.Holder(key)
	leaving, err := s.AddMaster()
	require.NoError(t, err)
	require.NoError(t, s.MoveSlot(slot, home, leaving))
	checkpoint := store.Prefix + "checkpoint:" + upstream.SlotTag(key)
	require.Eventually(t, func() bool { return leaving.Client.Exists(ctx, checkpoint).Val() == 1 }, patience, tick)

	migration, err := s.StartMigration(slot, leaving, home)
	require.NoError(t, err)
	require.NoError(t, migration.Move(checkpoint))
	require.Eventually(t, func() bool { return s.proxy.Metric(t, "readthrough_binlog_state", "state", "disconnected") == 1 }, patience, 10*tick)
	s.db.Exec(t, "UPDATE item SET name = CONCAT('m', id)")
	require.Eventually(t, func() bool { return s.proxy.Client.Get(ctx, "name:2").Val() == "m2" }, patience, tick)
	time.Sleep(1500 * time.Millisecond) // in which the other masters' checkpoints would pass the change
	require.NoError(t, migration.Finish())
	s.awaitNames(t, func(id int) string { return fmt.Sprint("m", id) })
}

// With a key and its note both in place, Redis would start a script of ours that it can't finish.
func TestALoadWaitsForItsMigratingSlot(t *testing.T) {
	t.Parallel()
	s := newStack(t, testenv.NewDeployment(t, testenv.Cluster))
	conn := s.conn(t, "HGET names 1")
	from := s.Holder("names")
	to := s.Servers[(slices.Index(s.Servers, from)+1)%3]
	migration, err := s.StartMigration(upstream.Slot("names"), from, to)
	require.NoError(t, err)
	require.Equal(t, testenv.Bulk("n1"), conn.Must(t, "HGET", "names", "1"), "a hit does not wait")

	send(t, conn, "HGET names 2", "HSETNX names 3 mine", "HGET names 3")
	awaitInfo(t, "errorstat_TRYAGAIN", from, to)
	require.NoError(t, migration.Finish())
	require.Equal(t, []string{testenv.Bulk("n2"), ":0\r\n", testenv.Bulk("n3")}, receive(t, conn, 3))
}

func TestCommandsOnAHalfMigratedSlot(t *testing.T) {
	t.Parallel()
	s := newPlainStack(t, testenv.NewDeployment(t, testenv.Cluster))
	conn, blocked := s.conn(t, "MSET {m}here 1 {m}gone 1"), s.conn(t)
	watcher := s.conn(t, "WATCH {m}gone")
	from, to := s.Holder("{m}here"), s.Servers[0]
	send(t, blocked, "BLPOP {m}queue 0")
	awaitInfo(t, "blocked_clients:1", from)
	migration, err := s.StartMigration(upstream.Slot("m"), from, to)
	require.NoError(t, err)
	require.NoError(t, migration.Move("{m}gone"))

	incr := []string{"MULTI", "INCR {m}gone", "EXEC"}
	require.Equal(t, []string{ok, queued, "*-1\r\n"}, pipeline(t, watcher, incr...), "the watched key has moved")
	require.Equal(t, []string{ok, ok, queued, "*1\r\n:2\r\n"}, pipeline(t, watcher, append([]string{"WATCH {m}gone"}, incr...)...))
	require.Equal(t, []string{ok, queued, "*1\r\n:3\r\n"}, pipeline(t, watcher, incr...))

	send(t, conn, "MSET {m}here first {m}gone first", "SET {m}here second", "MGET {m}here {m}gone")
	awaitInfo(t, "errorstat_TRYAGAIN", from, to)
	require.Equal(t, "1", s.proxy.Client.Get(t.Context(), "{m}here").Val(), "other clients don't wait, and the SET has not overtaken")
	require.NoError(t, migration.Finish())
	require.Equal(t, []string{ok, ok, testenv.Encode("second", "first")}, receive(t, conn, 3))

	require.Equal(t, ":1\r\n", conn.Must(t, "RPUSH", "{m}queue", "item"))
	require.Equal(t, testenv.Encode("{m}queue", "item"), blocked.Next(t), "a blocked client moves with its slot")
}
