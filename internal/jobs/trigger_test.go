package jobs

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"readthrough/internal/testenv"
	"readthrough/internal/upstream"
)

const addToTotal = `foreach: redis("SET", "total", int(redis("GET", "total") ?? 0) + int(value.n))`

// writeAtOnce has 20 clients write item:1 to item:count, through the engines in turn.
func writeAtOnce(set *Set, count int, engines ...fixture) {
	const clients = 20
	var writers sync.WaitGroup
	for client := range clients {
		f := engines[client%len(engines)]
		writers.Go(func() {
			for n := client + 1; n <= count; n += clients {
				f.trigger(f.write(set, "HSET", fmt.Sprint("item:", n), "n", fmt.Sprint(n))...)
			}
		})
	}
	writers.Wait()
}

func TestTriggersLoseNoUpdateAcrossEngines(t *testing.T) {
	t.Parallel()
	const count = 400
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		for _, c := range []struct {
			steps []string
			want  map[string]int
		}{
			{[]string{addToTotal}, map[string]int{"total": count * (count + 1) / 2}},
			{[]string{`filter: int(value.n) > int(redis("GET", "top") ?? 0)`, `foreach: redis("SET", "top", value.n)`},
				map[string]int{"top": count}},
			{[]string{`filter: redis("INCR", "seen") % 10 == 0`, `foreach: redis("INCR", "tenths")`},
				map[string]int{"seen": count, "tenths": count / 10}},
			// The counters are in several slots, and none in that of the first read.
			{[]string{`map: '(redis("GET", "prefix") ?? "by:") + string(int(value.n) % 4)'`,
				`foreach: redis("SET", result, int(redis("GET", result) ?? 0) + 1)`},
				map[string]int{"by:0": count / 4, "by:1": count / 4, "by:2": count / 4, "by:3": count / 4}},
		} {
			a, b := newFixture(t, d.URL()), newFixture(t, d.URL())
			set := mustCompile(t, "item:*", "sync", c.steps...)
			writeAtOnce(set, count, a, b)
			require.Empty(t, a.status(set).LastError+b.status(set).LastError)
			require.Equal(t, count, a.status(set).Runs+b.status(set).Runs)
			for key, want := range c.want {
				require.Equal(t, fmt.Sprint(want), a.do("GET", key), key)
			}
		}
	})
}

// A batch sends each command as it comes, so it shows what the held-back writes must amount to.
func TestRunsTogetherEqualCommandsOneByOne(t *testing.T) {
	f, model := newSingle(t), newSingle(t)
	writes := []string{
		`"SET", "s", value.n`, `"SET", "s", 7, "NX"`, `"INCRBY", "s", 2`, `"APPEND", "s", 1`, `"DEL", "s", "h"`,
		`"HSET", "h", "a", value.n`, `"HSET", "h", "b", 1, "b", 2`, `"HINCRBY", "h", "a", 1`, `"HDEL", "h", "a"`,
		`"SADD", "x", value.n`, `"SUNIONSTORE", "y", "x"`, `"SREM", "x", 1`,
	}
	reads := []string{`"GET", "s"`, `"HGET", "h", "a"`, `"HGET", "h", "b"`, `"SCARD", "y"`, `"EXISTS", "s", "h", "x"`}
	step := rapid.OneOf(
		rapid.Map(rapid.SampledFrom(writes), func(args string) string { return "foreach: redis(" + args + ")" }),
		rapid.Map(rapid.SampledFrom(append(reads, writes...)), func(args string) string {
			return `foreach: redis("RPUSH", "log", string(redis(` + args + ")))"
		}),
	)
	rapid.Check(t, func(r *rapid.T) {
		steps := rapid.SliceOfN(step, 1, 5).Draw(r, "steps")
		for _, read := range reads {
			if rapid.Bool().Draw(r, "read") {
				steps = append(steps, `foreach: redis("RPUSH", "log", string(redis(`+read+")))")
			}
		}
		f.do("FLUSHALL", "SYNC")
		model.do("FLUSHALL", "SYNC")
		model.fill(3)
		set := mustCompile(t, "item:*", "sync", steps...)
		var events []*Event
		for n := 1; n <= 3; n++ {
			key := fmt.Sprint("item:", n)
			events = append(events, f.write(set, "HSET", key, "n", fmt.Sprint(n))...)
			_, errors := model.batch(key, steps...)
			require.Empty(r, errors)
		}
		f.together(events)
		require.Empty(r, f.status(set).LastError)
		require.Equal(r, model.do("LRANGE", "log", 0, -1), f.do("LRANGE", "log", 0, -1))
		require.ElementsMatch(r, model.do("KEYS", "*"), f.do("KEYS", "*"))
	})
}

func TestWaitingRunsShareOneTransaction(t *testing.T) {
	server := testenv.NewRedis(t)
	f := newFixture(t, server.URL())
	set := mustCompile(t, "item:*", "sync", `filter: redis("GET", "off:" + key) == nil`, addToTotal)
	var events []*Event
	for n := range 50 {
		events = append(events, f.write(set, "HSET", fmt.Sprint("item:", n), "n", "2")...)
	}
	f.together(events)
	stats := server.Client.InfoMap(t.Context(), "commandstats")
	require.Contains(t, stats.Item("Commandstats", "cmdstat_exec"), "calls=1,")
	require.Contains(t, stats.Item("Commandstats", "cmdstat_watch"), "calls=2,")
	require.Equal(t, "100", f.do("GET", "total"))
}

func TestAFailedRunWritesNothingAndSparesTheOthers(t *testing.T) {
	server := testenv.NewRedis(t)
	require.NoError(t, server.Client.Do(t.Context(),
		"ACL", "SETUSER", "proxy", "on", ">pw", "+@all", "~item:*", "~total", "~seen:[0-9]", "~__rt:*").Err())
	for _, last := range []string{addToTotal, `foreach: redis("INCRBY", "total", int(value.n))`} {
		f := newFixture(t, "redis://proxy:pw@"+server.Addr)
		server.Client.FlushAll(t.Context())
		set := mustCompile(t, "item:*", "sync", `foreach: redis("SET", "seen:" + key[5:], 1)`, last)
		var events []*Event
		for _, item := range [][2]string{{"1", "1"}, {"2", "text"}, {"3", "10"}, {"forbidden", "100"}, {"5", "1000"}} {
			events = append(events, f.write(set, "HSET", "item:"+item[0], "n", item[1])...)
		}
		f.together(events)
		require.Equal(t, "1011", f.do("GET", "total"))
		require.ElementsMatch(t, []string{"seen:1", "seen:3", "seen:5"}, f.do("KEYS", "seen:*"))
		require.Equal(t, 2, f.status(set).Failures)
		require.Regexp(t, `^item:forbidden: line \d: NOPERM`, f.status(set).LastError)
	}
}

func TestATriggerRefusesWhatItCannotMakeAtomic(t *testing.T) {
	t.Parallel()
	d := testenv.NewDeployment(t, testenv.Cluster)
	f := newFixture(t, d.URL())
	for step, want := range map[string]string{
		`foreach: map(["a", "b"], redis("SET", (#), redis("GET", (#)) ?? 1))`: "in one slot or shard only",
		`foreach: redis("MSET", "a", 1, "b", 1)`:                              "not in one slot or shard",
		`foreach: redis("SET", "a", redis("SPOP", "{a}s"))`:                   "cannot use the outcome of SPOP",
		`foreach: redis("SET", "a", redis("EVAL", "return 1", 0))`:            "cannot use the outcome of EVAL",
	} {
		set := mustCompile(t, "item:*", "sync", step)
		f.trigger(f.write(set, "SET", "item:1", "v")...)
		require.Contains(t, f.status(set).LastError, want)
		require.Nil(t, f.do("GET", "a"))
	}
}

func TestTriggersFollowAMovingSlot(t *testing.T) {
	t.Parallel()
	const count = 2000
	d := testenv.NewDeployment(t, testenv.Cluster)
	f := newFixture(t, d.URL())
	f.do("SET", "total", 0)
	set := mustCompile(t, "item:*", "sync", addToTotal)
	var writers sync.WaitGroup
	writers.Go(func() { writeAtOnce(set, count, f) })
	for _, to := range d.Masters() {
		if from := d.Holder("total"); from != to {
			require.NoError(t, d.MoveSlot(upstream.Slot("total"), from, to))
		}
	}
	writers.Wait()
	require.Empty(t, f.status(set).LastError)
	require.Equal(t, fmt.Sprint(count*(count+1)/2), f.do("GET", "total"))
}

func TestARunSeesTheValueThatItsWriteLeft(t *testing.T) {
	server := testenv.NewRedis(t)
	f := newFixture(t, server.URL())
	set := mustCompile(t, "k", "sync", `foreach: redis("SET", "saw", command + " " + type + " " + string(value))`)
	for _, protocol := range []string{"2", "3"} {
		conn := testenv.NewConn(t, server.Addr)
		conn.Must(t, "HELLO", protocol)
		for write, want := range map[string]string{
			"SET k v": "set string v", "HSET k a 1": "hset hash map[a:1]", "RPUSH k a b": "rpush list [a b]",
			"SADD k a": "sadd set [a]", "ZADD k 1.5 a 2 b": "zadd zset map[a:1.5 b:2]",
			"XADD k 1-1 a b": "xadd stream [[1-1 [a b]]]",
		} {
			event := f.write(set, strings.Fields(write)...)[0]
			require.NoError(t, conn.SendRaw(string(event.Probe())))
			event.Probed([]byte(conn.Next(t)))
			f.do("DEL", "k")
			f.trigger(event)
			require.Equal(t, want, f.do("GET", "saw"))
		}
	}
	f.trigger(f.write(set, "DEL", "k")...)
	require.Equal(t, "del none <nil>", f.do("GET", "saw"))
}

func TestARemovedKeyIsNoFailure(t *testing.T) {
	f := newSingle(t)
	set := mustCompile(t, "item:*", "sync", addToTotal)
	f.fill(2)
	f.trigger(f.write(set, "DEL", "item:1")...)
	f.trigger(f.write(set, "HDEL", "item:2", "n")...)
	require.Equal(t, 2, f.status(set).Runs)
	require.Empty(t, f.status(set).LastError)
}

func TestAFullAsyncQueueMakesWritersWait(t *testing.T) {
	f := newSingle(t)
	set := mustCompile(t, "item:*", "async", `foreach: redis("INCR", "runs")`)
	event := *f.write(set, "SET", "item:1", "v")[0]
	s := f.state(event.Job)
	s.working = true // a worker that has fallen behind
	for range maxQueued {
		require.False(t, f.Trigger([]*Event{new(event)}, nil))
	}
	released := false
	require.True(t, f.Trigger([]*Event{new(event)}, func() { released = true }))
	f.work(s)
	require.True(t, released)
	require.Equal(t, fmt.Sprint(maxQueued+1), f.do("GET", "runs"))
	require.Zero(t, f.status(set).Queued)
}

func TestARunFailsWhenRedisIsGone(t *testing.T) {
	server := testenv.NewRedis(t)
	f := newFixture(t, server.URL())
	set := mustCompile(t, "item:*", "sync", addToTotal)
	events := f.write(set, "HSET", "item:1", "n", "1")
	events[0].Probed([]byte(testenv.Bulk("1")))
	server.Kill()
	f.trigger(events...)
	require.Equal(t, 1, f.status(set).Failures)
}

func TestReadsThatEveryRunMakesAreFetchedAtOnce(t *testing.T) {
	server := testenv.NewRedis(t)
	f := newFixture(t, server.URL())
	set := mustCompile(t, "item:*", "sync", `filter: redis("GET", "on") != nil`, addToTotal)
	watches := func(on bool) string {
		if f.do("DEL", "on"); on {
			f.do("SET", "on", 1)
		}
		events := append(f.write(set, "HSET", "item:1", "n", "1"), f.write(set, "HSET", "item:2", "n", "2")...)
		require.NoError(t, server.Client.ConfigResetStat(t.Context()).Err())
		f.together(events)
		calls, _, _ := strings.Cut(server.Client.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_watch"), ",")
		return calls
	}
	require.Equal(t, "calls=2", watches(true))
	require.Equal(t, "calls=1", watches(true))
	require.Equal(t, "calls=1", watches(false))
	require.Equal(t, "calls=2", watches(true), "a read that the runs stopped making is forgotten")
	require.Equal(t, "9", f.do("GET", "total"))
}

func TestRunsThatOnlyReadNeedNoWatch(t *testing.T) {
	server := testenv.NewRedis(t)
	f := newFixture(t, server.URL())
	f.do("SET", "top", 5)
	set := mustCompile(t, "item:*", "sync", `filter: int(value.n) > int(redis("GET", "top"))`, `foreach: redis("SET", "top", value.n)`)
	watched := func(first, second string) bool {
		require.NoError(t, server.Client.ConfigResetStat(t.Context()).Err())
		f.together(append(f.write(set, "HSET", "item:1", "n", first), f.write(set, "HSET", "item:2", "n", second)...))
		return strings.Contains(server.Client.Info(t.Context(), "commandstats").Val(), "cmdstat_watch")
	}
	require.True(t, watched("1", "2"))
	require.False(t, watched("3", "4"))
	require.True(t, watched("7", "6"))
	require.Equal(t, "7", f.do("GET", "top"))
}
