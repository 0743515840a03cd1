package audit_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/store"
	"readthrough/internal/testenv"
)

func TestWarmedKeysAreHits(t *testing.T) {
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		r := newRig(t, d.URL(), everyShape)
		require.Equal(t, map[string]counts{
			"name": {"loaded": 2, "absent": 1}, "json": {"loaded": 3}, "hash": {"loaded": 3}, "array": {"loaded": 2},
			"list": {"loaded": 2}, "set": {"loaded": 2}, "zset": {"loaded": 1}, "fields": {"loaded": 3},
		}, r.counts(0, "warm", "--all"))
		require.Equal(t, counts{"matching": 3}, r.counts(0, "verify")["fields"])

		proxy := r.proxy("--binlog", "off")
		for command, want := range map[string]any{
			"GET name:1": "ann", "GET json:3": `{"id":3,"name":null}`, "HGETALL hash:3": []any{"id", "3"},
			"GET array:2": `[{"id":3,"name":null}]`, "LRANGE list:1 0 -1": []any{"1", "2"}, "SMEMBERS set:2": []any{"3"},
			"ZRANGE ranking 0 -1": []any{"1", "2", "3"}, "HGET members 2": `{"id":2,"name":"bob"}`,
		} {
			var args []any
			for word := range strings.FieldsSeq(command) {
				args = append(args, word)
			}
			require.Equal(t, want, proxy.Client.Do(t.Context(), args...).Val(), command)
		}
		require.Zero(t, proxy.Metric(t, "readthrough_mysql_queries_total"))
		require.InDelta(t, 4, proxy.Client.TTL(t.Context(), "json:1").Val().Minutes(), 1)
	})
}

func TestWarmOverwritesNothingAndKeepsItsPace(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	r := newRig(t, redis.URL(), itemRule)
	require.NoError(t, redis.Client.Set(t.Context(), "item:7", "mine", 0).Err())
	started := time.Now()
	output := r.run("warm", "item", "--rate", "2000")
	require.Greater(t, time.Since(started), time.Second)
	require.Regexp(t, `^item \(\d+\.\ds\): 2,499 loaded, 1 already cached\n$`, output.Stdout)
	require.Empty(t, output.Stderr, "no progress bar without a terminal")
	require.Equal(t, "mine", redis.Client.Get(t.Context(), "item:7").Val())
	require.EqualValues(t, items, redis.Client.DBSize(t.Context()).Val(), "no lease is left")
}

func TestWarmLosesToAWriteDuringItsLoad(t *testing.T) {
	// Strings and other types are stored by different means.
	for shape, read := range map[string][]any{"string": {"GET", "held"}, "hash": {"HGET", "held", "name"}} {
		t.Run(shape, func(t *testing.T) { testWriteDuringLoad(t, shape, read) })
	}
}

func testWriteDuringLoad(t *testing.T, shape string, read []any) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	// The SELECT reads the row, and then waits for a lock that the test holds.
	r := newRig(t, redis.URL(), `
defaults: {timeout: 60s}
rules: {held: {key: held, type: `+shape+`, table: member, where: id = 1, columns: ["CONCAT(name, GET_LOCK(DATABASE(), 60), RELEASE_LOCK(DATABASE())) as name"]}}`)
	proxy := r.proxy("--binlog", "off")
	holder, err := r.db.DB.Conn(t.Context())
	require.NoError(t, err)
	defer holder.Close()
	_, err = holder.ExecContext(t.Context(), "DO GET_LOCK(DATABASE(), 60)")
	require.NoError(t, err)

	var warming sync.WaitGroup
	var output testenv.Output
	warming.Go(func() { output = r.run("warm", "held") })
	require.Eventually(t, func() bool {
		var waiting int
		_ = r.db.DB.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'").Scan(&waiting)
		return waiting > 0 && redis.Client.Exists(t.Context(), store.NoteKey("held")).Val() == 1
	}, patience, 5*time.Millisecond)
	r.db.Exec(t, "UPDATE member SET name = 'new' WHERE id = 1")
	require.NoError(t, proxy.Client.Del(t.Context(), "held").Err())
	_, err = holder.ExecContext(t.Context(), "DO RELEASE_LOCK(DATABASE())")
	require.NoError(t, err)
	warming.Wait()
	require.Zero(t, output.Code, output.Stderr)
	require.Equal(t, "new11", redis.Client.Do(t.Context(), read...).Val())
}

func TestWarmSaysWhatItCannotDo(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	r := newRig(t, redis.URL(), `
rules:
  first:  {key: "m:1", type: string, table: member, columns: [name], where: id = 2}
  second: {key: "m:{id}", type: json, table: member, columns: [id]}
  shadow: {key: "shadow:{id}", type: json, table: member, columns: [id], mode: shadow}
  opaque: {key: "opaque:{id}", type: opaque, table: member}
  sum:    {key: "sum:{n:int}", type: string, sql: "SELECT :n + 1", depends_on: {}}
  twice:  {key: "team:{team}", type: json, table: member, columns: [id]}
`)
	require.Equal(t, map[string]counts{"first": {"loaded": 1}, "second": {"loaded": 2}, "twice": {"loaded": 1, "failed": 1}},
		r.counts(1, "warm", "--all"))
	require.Equal(t, "bob", redis.Client.Get(t.Context(), "m:1").Val(), "the first rule that matches wins")

	for rule, cause := range map[string]string{
		"shadow": "loads nothing", "opaque": "loads nothing", "sum": "cannot be listed", "twice": "rule twice", "nope": "it has: first, second",
	} {
		output := r.run("warm", rule)
		require.Equal(t, 1, output.Code)
		require.Contains(t, output.Stderr, cause)
	}
	require.Contains(t, r.run("warm").Stderr, "--all")
}

func TestWarmStopsWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{Args: []string{"--maxmemory", "1"}})
	output := newRig(t, redis.URL(), itemRule).run("warm", "item")
	require.Equal(t, 1, output.Code)
	require.Contains(t, output.Stdout, " 0 loaded")
	require.Contains(t, output.Stderr, "full or read-only")
}
