package topology

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestWhatNeedsOneNodeIsRefused(t *testing.T) {
	t.Parallel()
	for _, topology := range []testenv.Topology{testenv.Cluster, testenv.Shards} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			s := newStack(t, testenv.NewDeployment(t, topology))
			const crossSlot = "-CROSSSLOT Keys in request don't hash to the same slot\r\n"
			conn, keys := s.conn(t), s.keyOnEachMaster(t, "k")
			words := strings.NewReplacer("<a>", keys[0], "<b>", keys[1])
			for _, command := range []string{"RENAME <a> <b>", "MSETNX <a> 1 <b> 2", "SUNION <a> <b>", "EVAL return(1) 2 <a> <b>", "BLPOP <a> <b> 0", "WATCH <a> <b>"} {
				require.Equal(t, []string{crossSlot}, pipeline(t, conn, words.Replace(command)), command)
			}
			stocks := s.keyOnEachMaster(t, "stock:")
			require.Equal(t, crossSlot, conn.Must(t, "COPY", stocks[0], stocks[1]), "mapped keys too")

			for _, second := range []string{"SET " + keys[1] + " 1", "FLUSHALL"} {
				replies := pipeline(t, conn, "MULTI", "SET "+keys[0]+" 1", second, "EXEC", "EXISTS "+keys[0])
				require.Equal(t, []string{ok, queued, crossSlot, "-EXECABORT Transaction discarded because of previous errors.\r\n", ":0\r\n"}, replies)
			}
			require.Contains(t, conn.Must(t, "SHUTDOWN"), "several Redis nodes")
			for name, command := range map[string]string{
				"cluster|migration": "CLUSTER MIGRATION CANCEL ALL", "trimslots": "TRIMSLOTS RANGES 1 0 0", "cluster|flushslot": "CLUSTER FLUSHSLOT 0",
				"cluster|migrateslots": "CLUSTER MIGRATESLOTS SLOTSRANGE 0 0 NODE x", "cluster|cancelslotmigrations": "CLUSTER CANCELSLOTMIGRATIONS",
			} {
				want := "several Redis nodes"
				if !slices.Contains(s.Servers[0].Client.CommandList(t.Context(), nil).Val(), name) {
					want = "unknown|disabled"
				}
				require.Regexp(t, want, pipeline(t, conn, command)[0], command)
			}
			require.Contains(t, conn.Must(t, "CLIENT", "TRACKING", "ON", "REDIRECT", "1"), "needs a single Redis")

			require.NoError(t, conn.SendRaw("PING\r\n*1\r\n:1\r\nPING\r\n"))
			rest, err := io.ReadAll(conn)
			require.NoError(t, err)
			require.Regexp(t, "^.PONG\r\n-ERR Protocol error.*\r\n$", string(rest))
		})
	}
}

func TestClusterScanHidesTheProxysKeys(t *testing.T) {
	t.Parallel()
	s := newStack(t, testenv.NewDeployment(t, testenv.Cluster))
	conn := s.conn(t, "GET name:1", "GET name:9999")
	if reply := testenv.NewConn(t, s.Servers[0].Addr).Must(t, "CLUSTERSCAN", "0"); strings.Contains(reply, "unknown command") {
		require.Equal(t, reply, conn.Must(t, "CLUSTERSCAN", "0"))
		return
	}
	var keys []any
	for cursor, first := any("0"), true; first || cursor != "0"; first = false {
		page, err := s.proxy.Client.Do(t.Context(), "CLUSTERSCAN", cursor).Slice()
		require.NoError(t, err)
		cursor, keys = page[0], append(keys, page[1].([]any)...)
	}
	require.Equal(t, []any{"name:1"}, keys)
}

func TestAClusterClientStaysOnTheProxy(t *testing.T) {
	t.Parallel()
	s, ctx := newStack(t, testenv.NewDeployment(t, testenv.Cluster)), t.Context()
	for _, protocol := range []int{2, 3} {
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.proxy.Addr}, Protocol: protocol})
		defer client.Close()
		for id := protocol * 20; id < protocol*20+20; id++ {
			require.Equal(t, fmt.Sprint("n", id), client.Get(ctx, fmt.Sprint("name:", id)).Val(), "only the proxy can load it")
		}
		shards, err := client.ClusterShards(ctx).Result()
		require.NoError(t, err)
		require.Len(t, shards, 1)
		require.Equal(t, []redis.SlotRange{{Start: 0, End: 16383}}, shards[0].Slots)
		require.Equal(t, s.proxy.Addr, fmt.Sprint(shards[0].Nodes[0].Endpoint, ":", shards[0].Nodes[0].Port))
	}
	slot := int(s.proxy.Client.ClusterKeySlot(ctx, "name:40").Val())
	require.Contains(t, s.proxy.Client.ClusterGetKeysInSlot(ctx, slot, 10).Val(), "name:40")

	announcing := newPlainStack(t, s.Deployment, "--cluster-announce", "cache.example:7000")
	require.Regexp(t, `^\w{40} cache.example:7000@0 myself,master - 0 0 1 connected 0-16383\n$`, announcing.proxy.Client.ClusterNodes(ctx).Val())
}

func TestADeadShardFailsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	s := newPlainStack(t, testenv.NewDeployment(t, testenv.Shards))
	keys, conn, dead := s.keyOnEachMaster(t, "k"), s.conn(t), s.Servers[0]
	dead.Kill()
	require.Eventually(t, func() bool { return s.proxy.Metric(t, "readthrough_redis_up", "node", dead.Addr) == 0 }, patience, tick)
	require.EqualValues(t, 2, s.proxy.Metric(t, "readthrough_redis_up"))

	unreachable := "-ERR readthrough: redis at " + dead.Addr + " is unreachable\r\n"
	for _, conn := range []*testenv.Conn{conn, s.conn(t)} {
		require.Equal(t, []string{unreachable, ok, unreachable, "+PONG\r\n", ok, queued, "*1\r\n" + ok}, pipeline(t, conn,
			"SET "+keys[0]+" 1", "SET "+keys[1]+" 1", "MGET "+strings.Join(keys, " "), "PING", "MULTI", "SET "+keys[2]+" 1", "EXEC"))
	}
	subscriber := s.conn(t, "SUBSCRIBE news")
	require.Equal(t, ":1\r\n", conn.Must(t, "PUBLISH", "news", "x"))
	require.Equal(t, testenv.Encode("message", "news", "x"), subscriber.Next(t))

	require.NoError(t, dead.Restart())
	_, err := subscriber.Receive()
	require.ErrorIs(t, err, io.EOF, "it must subscribe again to hear the shard that is back")
	require.Equal(t, ok, conn.Must(t, "SET", keys[0], "1"))
}

func TestAFrozenShardCostsTheOthersNoConnections(t *testing.T) {
	t.Parallel()
	s := newPlainStack(t, testenv.NewDeployment(t, testenv.Shards))
	keys := s.keyOnEachMaster(t, "k")
	require.NoError(t, s.Servers[2].Signal(syscall.SIGSTOP))
	// Each of these leaves one lane stuck, and later clients get new lanes.
	for range 3 {
		conn := s.conn(t)
		send(t, conn, "GET "+keys[1], "GET "+keys[2])
		require.Equal(t, "$-1\r\n", conn.Next(t))
		require.Eventually(t, func() bool {
			return !strings.Contains(s.Servers[1].Client.ClientList(t.Context()).Val(), "cmd=get")
		}, patience, tick)
	}
}

func TestShardsKeepAClientsDatabase(t *testing.T) {
	t.Parallel()
	s := newPlainStack(t, testenv.NewDeployment(t, testenv.Shards))
	keys := s.keyOnEachMaster(t, "k")
	mset := "MSET " + strings.Join(keys, " 1 ") + " 1"
	s.conn(t, "SELECT 1", mset, "CLIENT ID", "GET "+keys[0], "SELECT 2", mset, "MULTI", "SELECT 3", "GET "+keys[1], "EXEC", mset)
	for _, server := range s.Servers {
		require.Regexp(t, `Keyspace\s+db1:keys=1,.*\s+db2:keys=1,.*\s+db3:keys=1,`, server.Client.Info(t.Context(), "keyspace").Val())
	}
}

func TestAShardWithoutAPasswordLetsNobodyIn(t *testing.T) {
	t.Parallel()
	s := newPlainStack(t, testenv.NewDeployment(t, testenv.Shards, testenv.DeploymentOptions{Password: "secret"}))
	key := s.keyOnEachMaster(t, "k")[2]
	require.NoError(t, s.Servers[2].Client.ConfigSet(t.Context(), "requirepass", "").Err())
	require.Contains(t, testenv.NewConn(t, s.proxy.Addr).Must(t, "SET", key, "1"), "-NOAUTH")
}
