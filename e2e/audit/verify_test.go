package audit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestVerifyFindsAndFixesEveryShape(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	r := newRig(t, redis.URL(), everyShape)
	r.counts(0, "warm", "--all")
	require.NoError(t, redis.Client.Set(t.Context(), "json:1", `{ "name": "\u0061nn", "id": 1.0 }`, 0).Err())
	require.NoError(t, redis.Client.RPush(t.Context(), "json:9", "a queue of the app's").Err())
	r.counts(0, "verify")

	r.db.Exec(t, "UPDATE member SET name = 'rob', score = 2.5, team = 3 WHERE id = 2")
	keys := redis.Client.DBSize(t.Context()).Val()
	require.Equal(t, map[string]counts{
		"name": {"matching": 1, "differing": 1}, "json": {"matching": 2, "differing": 1, "other_type": 1},
		"hash": {"matching": 2, "differing": 1}, "array": {"matching": 1, "differing": 1}, "list": {"matching": 1, "differing": 1},
		"set": {"matching": 1, "differing": 1}, "zset": {"differing": 1}, "fields": {"matching": 2, "differing": 1},
	}, r.counts(1, "verify"))
	output := r.run("verify", "json", "fields")
	require.Contains(t, output.Stdout, `"json:2": .name: the value differs`)
	require.Contains(t, output.Stdout, `"members" field "2": .name: the value differs`)
	require.NotRegexp(t, "bob|rob", output.Stdout+output.Stderr)
	require.LessOrEqual(t, keys-redis.Client.DBSize(t.Context()).Val(), int64(1), "nothing is dropped, though one absence may expire")

	for rule, result := range r.counts(0, "verify", "--fix") {
		require.EqualValues(t, 1, result["fixed"], rule)
	}
	r.counts(0, "verify")
	require.ElementsMatch(t, []string{"json:1", "json:3", "json:9"}, redis.Client.Keys(t.Context(), "json:*").Val())
	require.ElementsMatch(t, []string{"1", "3"}, redis.Client.HKeys(t.Context(), "members").Val())
	require.Equal(t, `{"id":2,"name":"rob"}`, r.proxy().Client.HGet(t.Context(), "members", "2").Val())
}

func TestVerifyCountsEveryKeyAndShowsAFew(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.NewRedis(t).URL(), itemRule)
	r.counts(0, "warm", "item")
	r.db.Exec(t, "DELETE FROM item WHERE id >= 1000")
	output := r.run("verify")
	require.Equal(t, 1, output.Code)
	require.Contains(t, output.Stdout, "1,000 matching, 1,500 differing\n")
	require.Contains(t, output.Stdout, "MySQL has no such row\n  and 1480 more\n")
}

func TestVerifyDropsNothingThatIsNotMySQLs(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	r := newRig(t, redis.URL(), `
rules:
  stock:  {key: "stock:{id}", type: string, table: member, columns: [team], owner: redis}
  opaque: {key: "opaque:{id}", type: opaque, table: member}
  shadow: {key: "shadow:{id}", type: json, table: member, columns: [id], mode: shadow}
`)
	require.NoError(t, redis.Client.MSet(t.Context(), "stock:1", 99, "opaque:1", "bytes", "shadow:1", "{}").Err())
	require.Equal(t, map[string]counts{"shadow": {"differing": 1}}, r.counts(1, "verify", "--fix"))
	require.Contains(t, r.run("verify", "stock", "--fix").Stderr, "ahead of MySQL")
	require.EqualValues(t, 3, redis.Client.DBSize(t.Context()).Val())
}
