package topology

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

// TestEveryTopology runs one suite over all four. Each case starts with an empty Redis.
func TestEveryTopology(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name string
		run  func(*stack, *testing.T)
	}{
		{"cold reads", (*stack).coldReads},
		{"cold writes", (*stack).coldWrites},
		{"hot cache", (*stack).hotCache},
		{"same replies as one Redis", (*stack).sameReplies},
		{"walks", (*stack).walks},
		{"blocking", (*stack).blocking},
		{"watch", (*stack).watch},
		{"pub/sub", (*stack).pubSub},
		{"shard channels", (*stack).shardChannels},
		{"keyspace notifications", (*stack).notifications},
		{"client tracking", (*stack).tracking},
		{"monitor", (*stack).monitor},
		{"logins", (*stack).logins},
		{"permissions", (*stack).permissions},
		{"freshness", (*stack).freshness}, // last, as it changes the rows
	}
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		s := newStack(t, d)
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				require.NoError(t, s.proxy.Client.FlushAll(t.Context()).Err())
				c.run(s, t)
			})
		}
	}, testenv.DeploymentOptions{Password: "secret"})
}

func (s *stack) coldReads(t *testing.T) {
	conn, ctx := s.conn(t), t.Context()
	before := s.proxy.Metric(t, "readthrough_mysql_queries_total", "rule", "name")
	for range 2 {
		require.Equal(t, each(100, func(i int) string { return testenv.Bulk(fmt.Sprint("n", i)) }), pipeline(t, conn, numbered("GET name:", 100)...))
		require.Equal(t, testenv.Encode(numbered("n", rows)...), conn.Must(t, append([]string{"MGET"}, numbered("name:", rows)...)...))
	}
	require.Less(t, s.proxy.Metric(t, "readthrough_mysql_queries_total", "rule", "name")-before, 50.0, "misses share queries across nodes")
	for _, key := range numbered("name:", 20) {
		require.Greater(t, s.Holder(key).Client.TTL(ctx, key).Val(), 50*time.Minute)
	}

	require.Equal(t, []string{
		testenv.Encode("id", "7", "name", "n7", "stock", "7"), testenv.Encode("n1", "n2"), testenv.Encode("0", "1", "2"),
		":3\r\n", ":30\r\n", "$-1\r\n", "*3\r\n$-1\r\n$-1\r\n" + testenv.Bulk("1"), ":0\r\n",
	}, pipeline(t, conn,
		"HGETALL item:7", "HMGET names 1 2", "LRANGE list 0 2",
		"EXISTS item:1 item:2 item:9999 item:3", "SCARD ids:{x}:1", "GET name:9999", "MGET name:9999 unmapped stock:1", "SINTERCARD 2 ids:{x}:2 ids:{x}:3"))
	require.Len(t, s.proxy.Client.SUnion(ctx, "ids:{x}:4", "ids:{x}:5").Val(), 60, "both keys are loaded")
}

func (s *stack) coldWrites(t *testing.T) {
	conn := s.conn(t)
	require.Equal(t, each(30, func(i int) string { return fmt.Sprintf(":%d\r\n", i%10+1) }), pipeline(t, conn, numbered("INCR stock:", 30)...))
	require.Equal(t, []string{":0\r\n", testenv.Encode("x", "1")}, pipeline(t, conn, "HSET item:1 name x", "HMGET item:1 name stock"))
	require.Equal(t, []string{ok, queued, queued, "*2\r\n:4\r\n" + testenv.Bulk("n2")},
		pipeline(t, conn, "MULTI", "HINCRBY item:2 stock 2", "HGET item:2 name", "EXEC"))
	require.Equal(t, testenv.Bulk("n3"), conn.Must(t, "EVAL", "return redis.call('GET', KEYS[1])", "1", "name:3"))
	require.Equal(t, []string{ok, testenv.Encode("a", "b", "c", "n7"), ":3\r\n", testenv.Encode("n4", "n5", "n6")},
		pipeline(t, conn, "MSET name:4 a name:5 b name:6 c", "MGET name:4 name:5 name:6 name:7", "DEL name:4 name:5 name:6", "MGET name:4 name:5 name:6"))
}

// heat repeats a read until the hot cache answers it.
func (s *stack) heat(t *testing.T, conn *testenv.Conn, command string) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		pipeline(t, conn, each(10, func(int) string { return command })...)
		before := s.proxy.Metric(t, "readthrough_hot_cache_hits_total")
		if pipeline(t, conn, command); s.proxy.Metric(t, "readthrough_hot_cache_hits_total") > before {
			return
		}
	}
	require.Fail(t, "never hot", command)
}

func (s *stack) hotCache(t *testing.T) {
	conn, keys := s.conn(t), numbered("name:", 6)
	mget, values := "MGET "+strings.Join(keys, " "), numbered("n", len(keys))
	s.heat(t, conn, mget)
	require.Equal(t, []string{testenv.Encode(values...)}, pipeline(t, conn, mget))
	for i, key := range keys {
		s.heat(t, conn, "GET "+key)
		values[i] = "behind the proxy"
		require.NoError(t, s.Holder(key).Client.Set(t.Context(), key, values[i], 0).Err())
		require.Equal(t, []string{testenv.Bulk(values[i]), testenv.Encode(values...)}, pipeline(t, conn, "GET "+key, mget))
	}
	s.heat(t, conn, "GET name:20")
	require.Equal(t, []string{ok, testenv.Bulk("mine")}, pipeline(t, conn, "SET name:20 mine", "GET name:20"))
}

func (s *stack) freshness(t *testing.T) {
	conn := s.conn(t)
	s.awaitNames(t, func(id int) string { return fmt.Sprint("n", id) })
	reads := []string{"HGET item:1 name", "HGET names 2", "GET name:9999", "EXISTS item:299", "LINDEX list -1"}
	pipeline(t, conn, reads...)
	s.heat(t, conn, "GET name:100")

	s.db.Exec(t, "UPDATE item SET name = CONCAT('m', id)")
	s.awaitNames(t, func(id int) string { return fmt.Sprint("m", id) })
	s.db.Exec(t, "UPDATE item SET id = 9999 WHERE id = 299")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		want := []string{testenv.Bulk("m1"), testenv.Bulk("m2"), testenv.Bulk("m299"), ":0\r\n", testenv.Bulk("9999")}
		assert.Equal(c, want, pipeline(t, conn, reads...))
	}, patience, tick)
}
