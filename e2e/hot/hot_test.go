package hot

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestHotRepliesAreRedisBytes(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	for _, protocol := range []string{"2", "3"} {
		s.conn.Must(t, "HELLO", protocol)
		s.direct.Must(t, "HELLO", protocol)
		for _, read := range []string{
			"GET name:1", "GET name:404", "STRLEN name:1", "GETRANGE name:1 0 1", "EXISTS name:1", "MGET name:1 name:2",
			"HGET item:1 name", "HGET item:1 note", "HGETALL item:1", "HGETALL item:2", "HMGET item:1 id note", "HLEN item:1",
			"HGET names 2", "HGETALL names", "LRANGE list 0 -1", "LINDEX list 9", "SMEMBERS set", "SISMEMBER set 9",
			"ZRANGE zset 0 -1 WITHSCORES", "ZSCORE zset two", "SINTER set set", "EXISTS name:1 name:2", "ZUNION 2 zset set",
		} {
			args := strings.Fields(read)
			hot := s.heat(t, s.conn, args...)
			require.Equal(t, s.direct.Must(t, args...), hot, read)
		}
	}
}

func TestWhatIsNotKept(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.direct.Must(t, "SET", "unmapped", "v")
	for range 50 {
		s.conn.Must(t, "GET", "never:1")
		s.conn.Must(t, "GET", "unmapped")
		s.conn.Must(t, "SRANDMEMBER", "set")
	}
	for id := range 200 { // read once
		s.conn.Must(t, "GET", fmt.Sprint("name:", id))
	}
	require.Zero(t, s.hotHits(t))
}

func TestEveryChangeIsSeenAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ read, change, want string }{
		"write":             {"GET name:1", "SET name:1 new", testenv.Bulk("new")},
		"write of absent":   {"GET name:404", "SET name:404 new", testenv.Bulk("new")},
		"one key of many":   {"MGET name:1 name:2", "SET name:2 new", "*2\r\n" + testenv.Bulk("one") + testenv.Bulk("new")},
		"second key":        {"ZINTERCARD 2 zset set", "SADD set two", ":1\r\n"},
		"field":             {"HGET item:1 note", "HSET item:1 note new", testenv.Bulk("new")},
		"flush":             {"GET name:9", "FLUSHALL", "$-1\r\n"},
		"script":            {"GET name:1", "EVAL redis.call('SET','name:1','new') 0", testenv.Bulk("new")},
		"rename over a key": {"GET name:1", "RENAME name:9 name:1", testenv.Bulk("nine")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.direct.Must(t, "SET", "name:9", "nine")
			s.heat(t, s.conn, strings.Fields(c.read)...)
			s.direct.Must(t, strings.Fields(c.change)...)
			require.Equal(t, c.want, s.conn.Must(t, strings.Fields(c.read)...))
		})
	}
}

func TestOwnWriteInPipeline(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	for _, key := range []string{"name:1", "stale:1"} {
		s.heat(t, s.conn, "GET", key)
		require.NoError(t, s.conn.SendRaw(testenv.Encode("GET", key)+testenv.Encode("SET", key, "new")+testenv.Encode("GET", key)))
		require.Equal(t, testenv.Bulk("one")+"+OK\r\n"+testenv.Bulk("new"), s.conn.Next(t)+s.conn.Next(t)+s.conn.Next(t))
	}
}

// A pipeline's hot reads share requests, which have to come apart when they are forwarded after all.
func TestAHotPipelineKeepsItsOrder(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	reads := []string{"GET name:1", "STRLEN name:3", "MGET name:1 name:2", "HGET item:2 note", "GET name:2", "GET stale:1"}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 12 {
		for _, read := range reads {
			s.heat(t, s.conn, strings.Fields(read)...)
		}
		var lines []string
		for range 1 + random.IntN(80) {
			lines = append(lines, reads[random.IntN(len(reads))])
		}
		if round == 11 {
			s.direct.Must(t, "SET", "name:2", "new")
		} else if round%2 == 1 {
			lines = append(lines, "GET unmapped")
		}
		require.NoError(t, s.conn.SendRaw(testenv.EncodeLines(lines...)))
		for _, line := range lines {
			require.Equal(t, s.direct.Must(t, strings.Fields(line)...), s.conn.Next(t), line)
		}
	}
}

func TestAHotCommandInsideAnArgumentIsNoCommand(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	inner := testenv.Encode("GET", "name:1")
	commands := [][]string{{"GET", "name:1"}, {"HGET", "item:2", inner}, {"GET", "name:1"}, {"ECHO", inner + inner}, {"GET", "name:1"}}
	s.heat(t, s.conn, commands[1]...)
	s.heat(t, s.conn, commands[0]...)
	var pipeline string
	for _, args := range commands {
		pipeline += testenv.Encode(args...)
	}
	require.NoError(t, s.conn.SendRaw(pipeline))
	for _, args := range commands {
		require.Equal(t, s.direct.Must(t, args...), s.conn.Next(t))
	}
}

func TestAFewHotReadsGoAlongWithABusyLane(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	for _, test := range []struct{ reads, hotHits int }{{2, 0}, {40, 40}} {
		require.EventuallyWithT(t, func(c *assert.CollectT) { // a pipeline may arrive in pieces
			s.heat(t, s.conn, "GET", "name:1")
			before, lines := s.hotHits(t), append(slices.Repeat([]string{"GET name:1"}, test.reads), "PING")
			require.NoError(c, s.conn.SendRaw(testenv.EncodeLines(lines...)))
			for range test.reads {
				assert.Equal(c, testenv.Bulk("one"), s.conn.Next(t))
			}
			assert.Equal(c, "+PONG\r\n", s.conn.Next(t))
			assert.InDelta(c, test.hotHits, s.hotHits(t)-before, 0)
		}, patience, time.Millisecond)
	}
}

func TestAHotReadThatIsForwardedLeavesAStalledLane(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	writer := testenv.NewConn(t, s.proxy.Addr)
	writer.Must(t, "PING")
	s.heat(t, s.conn, "GET", "name:1")
	s.direct.Must(t, "CLIENT", "PAUSE", "600000", "WRITE")
	require.NoError(t, writer.Send("SET", "unmapped", "v"))
	require.Eventually(t, func() bool { return strings.Contains(s.direct.Must(t, "INFO", "clients"), "blocked_clients:1") }, patience, time.Millisecond)
	time.Sleep(400 * time.Millisecond) // the stall is the fault
	// The loop has reviewed its lanes by the time it lets a new client in.
	testenv.NewConn(t, s.proxy.Addr).Must(t, "QUIT")
	require.NoError(t, s.conn.SendRaw(testenv.EncodeLines("GET name:1", "PING")))
	require.Equal(t, testenv.Bulk("one")+"+PONG\r\n", s.conn.Next(t)+s.conn.Next(t))
}

func TestExpiryIsEnforcedBeforeRedisAnnouncesIt(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	require.Equal(t, "+OK\r\n", s.direct.Must(t, "DEBUG", "SET-ACTIVE-EXPIRE", "0"))
	const life = 2500 * time.Millisecond
	s.direct.Must(t, "SET", "name:404", "v", "PX", fmt.Sprint(life.Milliseconds()))
	expired := time.Now().Add(life + 2*time.Millisecond)
	s.heat(t, s.conn, "GET", "name:404")
	for time.Now().Before(expired) {
		s.conn.Must(t, "GET", "name:404")
	}
	require.Equal(t, "$-1\r\n", s.conn.Must(t, "GET", "name:404"))
}

func TestFieldTTLs(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.conn.Must(t, "HGETALL", "item:2")
	s.direct.Must(t, "HSET", "item:2", "extra", "v")
	hasThem := s.direct.Must(t, "HEXPIRE", "item:2", "1000", "FIELDS", "1", "extra") == "*1\r\n:1\r\n"
	for range 200 {
		s.conn.Must(t, "HGET", "item:2", "extra")
	}
	if hasThem {
		require.Zero(t, s.hotHits(t))
	} else {
		s.heat(t, s.conn, "HGET", "item:2", "extra")
	}
}

func TestDatabasesAreKeptApart(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	second := testenv.NewConn(t, s.proxy.Addr)
	second.Must(t, "SELECT", "1")
	second.Must(t, "SET", "name:1", "in 1")
	require.Equal(t, testenv.Bulk("one"), s.heat(t, s.conn, "GET", "name:1"))
	require.Equal(t, testenv.Bulk("in 1"), second.Must(t, "GET", "name:1"))

	s.conn.Must(t, "SWAPDB", "0", "1")
	require.Equal(t, testenv.Bulk("in 1"), s.heat(t, s.conn, "GET", "name:1"))
	s.direct.Must(t, "SWAPDB", "0", "1")
	for swapped := time.Now(); time.Since(swapped) <= time.Second; {
		s.conn.Must(t, "GET", "name:1")
	}
	require.Equal(t, testenv.Bulk("one"), s.conn.Must(t, "GET", "name:1"), "a swap behind our back shows within a second")
}

func TestInvalidationOvertakesTheReply(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	relay := newRelay(t, redis.Addr)
	s := newStackOn(t, redis, "redis://"+relay.addr)
	s.heat(t, s.conn, "STRLEN", "name:1")
	calls := func() string { return s.direct.Must(t, "INFO", "commandstats") }
	s.direct.Must(t, "CONFIG", "RESETSTAT")

	relay.lanes.Lock()
	require.NoError(t, s.conn.Send("GET", "name:1"))
	require.Eventually(t, func() bool { return strings.Contains(calls(), "cmdstat_get:") }, patience, time.Millisecond)
	s.direct.Must(t, "SET", "name:1", "new")
	require.Eventually(t, func() bool { return s.proxy.Metric(t, "readthrough_hot_cache_invalidations_total") > 0 }, patience, time.Millisecond)
	relay.lanes.Unlock()

	require.Equal(t, testenv.Bulk("one"), s.conn.Next(t))
	require.Equal(t, testenv.Bulk("new"), s.conn.Must(t, "GET", "name:1"))
}

func TestLostTrackingEmptiesTheCache(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	relay := newRelay(t, redis.Addr)
	s := newStackOn(t, redis, "redis://"+relay.addr)

	s.heat(t, s.conn, "GET", "name:1")
	require.Positive(t, killTrackers(t, redis))
	s.direct.Must(t, "SET", "name:1", "after a kill")
	require.Equal(t, testenv.Bulk("after a kill"), s.conn.Must(t, "GET", "name:1"))

	s.heat(t, s.conn, "GET", "name:1")
	relay.tracking.Lock()
	defer relay.tracking.Unlock()
	s.direct.Must(t, "SET", "name:1", "in silence")
	require.Equal(t, testenv.Bulk("in silence"), s.conn.Must(t, "GET", "name:1"))
	require.Eventually(t, func() bool { return s.proxy.Metric(t, "readthrough_hot_cache_entries") == 0 }, patience, time.Millisecond)
}

func TestRefusedTrackingForwards(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.direct.Must(t, "ACL", "SETUSER", "default", "-client|tracking")
	for i := range 100 {
		s.direct.Must(t, "SET", "name:1", fmt.Sprint(i/10))
		require.Equal(t, testenv.Bulk(fmt.Sprint(i/10)), s.conn.Must(t, "GET", "name:1"))
	}
	require.Zero(t, s.hotHits(t))
}

func TestStalenessIsBounded(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	relay := newRelay(t, redis.Addr)
	s := newStackOn(t, redis, "redis://"+relay.addr)
	s.heat(t, s.conn, "GET", "stale:1")
	relay.tracking.Lock()
	defer relay.tracking.Unlock()
	s.direct.Must(t, "SET", "stale:1", "new")
	for written := time.Now(); time.Since(written) <= 200*time.Millisecond; {
		s.conn.Must(t, "GET", "stale:1")
	}
	require.Equal(t, testenv.Bulk("new"), s.conn.Must(t, "GET", "stale:1"))
}

func TestAReadPastItsStalenessWaitsForOnePING(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	require.Eventually(t, func() bool { // a health check may send one too
		s.heat(t, s.conn, "GET", "stale:1")
		time.Sleep(250 * time.Millisecond) // the rule's hot_staleness runs out
		s.direct.Must(t, "CONFIG", "RESETSTAT")
		s.conn.Must(t, "GET", "stale:1")
		return strings.Contains(s.direct.Must(t, "INFO", "commandstats"), "cmdstat_ping:calls=1,")
	}, patience, time.Millisecond)
}

func TestSizeIsBounded(t *testing.T) {
	t.Parallel()
	s := newStack(t, "--hot-cache-size", "1MiB")
	value := strings.Repeat("v", 30<<10)
	for id := range 100 {
		key := fmt.Sprint("name:", id)
		s.direct.Must(t, "SET", key, value)
		for range 8 {
			require.Equal(t, testenv.Bulk(value), s.conn.Must(t, "GET", key))
		}
		require.LessOrEqual(t, s.proxy.Metric(t, "readthrough_hot_cache_bytes"), float64(1<<20))
	}
	require.Positive(t, s.hotHits(t))
}
