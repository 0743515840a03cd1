package audit_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

const comparisons = "readthrough_shadow_comparisons_total"

func TestShadowLeadsToTheRightFormat(t *testing.T) {
	t.Parallel()
	const (
		rule = `rules: {member: {key: "token:{id}", type: json, table: member, columns: [name, create_time], names: camel, mode: shadow%s}}`
		ours = `{"createTime":1588325400000,"name":"ann"}`
	)
	redis := testenv.NewRedis(t)
	proxy := newRig(t, redis.URL(), fmt.Sprintf(rule, "")).proxy()
	readUntil := func(result string, count float64) {
		require.Eventually(t, func() bool {
			return proxy.Client.Get(t.Context(), "token:1").Val() == ours && proxy.Metric(t, comparisons, "result", result) >= count
		}, patience, 20*time.Millisecond)
	}
	stats := func() string { return fmt.Sprint(proxy.Client.Do(t.Context(), "RT.STATS").Val()) }

	require.ErrorIs(t, proxy.Client.Get(t.Context(), "token:1").Err(), goredis.Nil, "a shadow rule loads nothing")
	require.NoError(t, proxy.Client.Set(t.Context(), "token:1", ours, 0).Err())
	readUntil("mismatch", 2)
	const difference = ".createTime: a number in Redis, a string from MySQL"
	require.Contains(t, stats(), difference)
	require.Equal(t, 1, strings.Count(proxy.Logs(), difference), "logged once")
	require.NotRegexp(t, `token:1|\bann\b|1588325400000`, proxy.Logs()+stats())
	require.Contains(t, fmt.Sprint(proxy.Client.Do(t.Context(), "RT.EXPLAIN", "token:1").Val()), difference)

	require.NoError(t, proxy.WriteMapping(fmt.Sprintf(rule, ", time_format: unix_ms, time_zone: UTC")))
	require.NoError(t, proxy.Signal(syscall.SIGHUP))
	readUntil("match", 1)
	require.NotContains(t, stats(), difference)
	require.Equal(t, time.Duration(-1), redis.Client.TTL(t.Context(), "token:1").Val(), "the app's key is untouched")
}

func TestShadowSamplesAndNeedsPermission(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{Password: "secret"})
	r := newRig(t, redis.URL(), `
defaults: {mode: shadow}
rules:
  item:   {key: "item:{id}", type: hash, table: item, columns: [id]}
  member: {key: "member:{id}", type: string, table: member, columns: [name]}
`)
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{Mapping: r.mapping, Redis: r.redisURL, MySQL: r.db.DSN, Password: "secret"})
	require.NoError(t, redis.Client.Set(t.Context(), "member:1", "ann", 0).Err())
	require.Contains(t, testenv.NewConn(t, proxy.Addr).Must(t, "GET", "member:1"), "NOAUTH")

	started := time.Now()
	require.Eventually(t, func() bool {
		_, err := proxy.Client.Pipelined(t.Context(), func(p goredis.Pipeliner) error {
			for id := range 200 {
				p.HSet(t.Context(), fmt.Sprint("item:", id), "id", id)
				p.HGet(t.Context(), fmt.Sprint("item:", id), "id")
			}
			return nil
		})
		return err == nil && proxy.Metric(t, comparisons, "result", "match") >= 20
	}, patience, 50*time.Millisecond)
	require.LessOrEqual(t, proxy.Metric(t, comparisons), 10*(time.Since(started).Seconds()+1))
	require.Zero(t, proxy.Metric(t, comparisons, "result", "mismatch"))
	require.Zero(t, proxy.Metric(t, "readthrough_mysql_queries_total", "rule", "member"), "a client without the password causes no SELECT")
}
