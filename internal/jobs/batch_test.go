package jobs

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"readthrough/internal/testenv"
)

func TestSteps(t *testing.T) {
	f := newSingle(t)
	f.do("HSET", "review:1", "rating", 5, "film", "up", "tags", "a,b")
	f.do("HSET", "review:2", "rating", 2, "film", "jaws", "tags", "b")
	f.do("HSET", "review:3", "rating", 4, "film", "up", "tags", "c,b")
	f.do("HSET", "other", "rating", 1)
	for steps, want := range map[string]string{
		"map: float(value.rating) | avg":          "[3.6666666666666665]",
		"count":                                   "[3]",
		"sum: value.rating":                       "[11]",
		"min: value.rating":                       "[2]",
		"map: value.rating | max":                 "[5]",
		"sum: 9223372036854775807":                "[27670116110564327421]",
		"flatmap: '[1e100, 1.5, -1e100]' | sum":   "[4.5]",
		"filter: false | count":                   "[0]",
		"filter: false | sum":                     "[0]",
		"filter: false | avg":                     "[]",
		"filter: false | max":                     "[]",
		`filter: value.film == "up" | sort`:       "[review:1 review:3]",
		"sort: int(value.rating)":                 "[review:2 review:3 review:1]",
		"sort: {by: value.film, order: desc}":     "[review:1 review:3 review:2]",
		"sort: '[value.film, int(value.rating)]'": "[review:2 review:3 review:1]",
		"sort: -int(value.rating) | limit: 1":     "[review:1]",
		"limit: 2 | count":                        "[2]",
		"distinct: value.film | count":            "[2]",
		"countby: value.film":                     "[[jaws 1] [up 2]]",
		"sort | groupby: value.film":              "[[jaws [review:2]] [up [review:1 review:3]]]",
		"map: value.missing ?? type | distinct":   "[hash]",
		"sort | limit: 1 | map: value":            "[[film up rating 5 tags a,b]]",

		`flatmap: split(value.tags, ",") | distinct | sort`:                                    "[a b c]",
		`flatmap: split(value.tags, ",") | countby | sort: -value | limit: 1 | map: key`:       "[b]",
		`groupby: {by: value.film, initial: 0, with: acc + int(value.rating)}`:                 "[[jaws 2] [up 9]]",
		`accumulate: (acc ?? 1) * int(value.rating)`:                                           "[40]",
		`accumulate: {initial: "[0, 0]", with: "[acc[0] + 1, acc[1] + int(value.rating)]"}`:    "[[3 11]]",
		`map: redis("HLEN", key) + 1 | sum`:                                                    "[12]",
		`foreach: redis("RPUSH", "l", [key, 1.5]) | count | map: redis("LLEN", "l") == 2 * 3 `: "[true]",
	} {
		results, errors := f.batch("review:*", strings.Split(steps, " | ")...)
		require.Empty(t, errors, steps)
		require.Equal(t, want, fmt.Sprint(results), steps)
	}
}

func TestValuesOfEveryType(t *testing.T) {
	f := newSingle(t)
	f.do("SET", "k1", "\x00\xff")
	f.do("HSET", "k2", "a", "1")
	f.do("RPUSH", "k3", "b", "a")
	f.do("SADD", "k4", "a")
	f.do("ZADD", "k5", 1.5, "a")
	f.do("XADD", "k6", "1-1", "a", "b")
	f.do("HSET", "k7", "b", "1")
	f.do("SET", "__rt:k", "ours")

	results, errors := f.batch("*", "sort", "map: '[type, value]'")
	require.Empty(t, errors)
	require.Equal(t, "[[string \x00\xff] [hash [a 1]] [list [b a]] [set [a]] [zset [a 1.5]] [stream [[1-1 [a b]]]] [hash [b 1]]]",
		fmt.Sprint(results))

	results, errors = f.batch("*", `filter: type in ["hash", "zset"]`, "sort", "map: value.a")
	require.Empty(t, errors)
	require.Equal(t, []any{"1", "1.5", nil}, results)
}

func TestBadRecordsNameTheirKeyAndTheRestCount(t *testing.T) {
	f := newSingle(t)
	f.fill(3)
	f.do("HSET", "item:text", "n", "many")
	f.do("HSET", "item:empty", "other", 1)
	f.do("SET", "item:string", 1)
	results, errors := f.batch("item:*", "map: value.n", "sum")
	require.Equal(t, []any{"6"}, results)
	require.ElementsMatch(t, []string{
		`item:text: line 7: "many" is not a number`,
		"item:empty: line 7: nil is not a number",
		`item:string: line 6: the value is not a hash, so it has no field "n"`,
	}, errors)

	for step, want := range map[string]string{
		`foreach: redis("INCR", key)`:           "WRONGTYPE",
		`map: redis("FLUSH" + "ALL")`:           "refuses FLUSHALL",
		`map: redis("GET")`:                     "wrong number of arguments for GET",
		`map: redis("SET", "k", value.nothing)`: "argument 3 of redis() is nil",
		`map: redis("DEL", "__rt:x")`:           "the proxy's own",
		`map: redis("no.such", key)`:            "it is unknown",
		`filter: value.n`:                       `filter needs true or false, not "1"`,
	} {
		_, errors := f.batch("item:1", step)
		require.Len(t, errors, 1, step)
		require.Contains(t, errors[0], "item:1: line 6: ")
		require.Contains(t, errors[0], want)
	}
}

func TestBatchIsExactOnEveryTopology(t *testing.T) {
	t.Parallel()
	const count = 10_000
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		f := newFixture(t, d.URL())
		f.fill(count)
		results, errors := f.batch("item:*", `foreach: redis("HINCRBY", key, "n", 1)`, "sum: value.n")
		require.Empty(t, errors)
		require.Equal(t, []any{fmt.Sprint(count * (count + 1) / 2)}, results)
		results, _ = f.batch("item:*", "map: int(value.n)", "sort: {order: desc}", "limit: 2")
		require.Equal(t, []any{fmt.Sprint(count + 1), fmt.Sprint(count)}, results)
	})
}

// Both ends of a moving slot can show the same key.
func TestAKeyThatScanRepeatsCountsOnce(t *testing.T) {
	t.Parallel()
	d := testenv.NewDeployment(t, testenv.Cluster)
	f := newFixture(t, d.URL())
	f.fill(1)
	holder, masters := d.Holder("item:1"), d.Masters()
	other := masters[0]
	if other == holder {
		other = masters[1]
	}
	_, err := d.StartMigration(int(holder.Client.ClusterKeySlot(t.Context(), "item:1").Val()), holder, other)
	require.NoError(t, err)
	conn := testenv.NewConn(t, other.Addr)
	conn.Must(t, "ASKING")
	require.Equal(t, ":1\r\n", conn.Must(t, "HSET", "item:1", "n", "1"))

	results, _ := f.batch("item:*", "count")
	require.Equal(t, []any{"1"}, results)
}

func TestBatchStopsEarly(t *testing.T) {
	const count = 30_000
	f := newSingle(t)
	f.fill(count)
	taken := 0
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out := Output{Result: func(any) {}, Progress: func(keys int) { taken = keys }}

	require.NoError(t, f.Run(ctx, mustCompile(t, "item:*", "", "limit: 5").jobs[0], out))
	require.Equal(t, 5, taken)

	out.Result = func(any) { cancel() }
	set := mustCompile(t, "item:*", "", "map: value.n")
	require.ErrorIs(t, f.Run(ctx, set.jobs[0], out), context.Canceled)
	require.Less(t, taken, count/2)
	require.Equal(t, 1, f.status(set).Failures)
}

func TestALostNodeFailsTheBatch(t *testing.T) {
	d := testenv.NewDeployment(t, testenv.Shards)
	f := newFixture(t, d.URL())
	f.fill(100)
	d.Servers[1].Kill()
	err := f.Run(t.Context(), mustCompile(t, "*", "", "count").jobs[0], Output{
		Result: func(any) { t.Error("a partial count was given") },
	})
	require.ErrorContains(t, err, d.Servers[1].Addr)
}

func TestLargeValuesAreReadFewAtATime(t *testing.T) {
	const count = 200
	f := newSingle(t)
	f.do("DEBUG", "POPULATE", count, "key", maxPageBytes/4)
	taken, largest := 0, 0
	require.NoError(t, f.Run(t.Context(), mustCompile(t, "*", "", "sum: len(value)").jobs[0], Output{
		Result:   func(sum any) { require.Equal(t, fmt.Sprint(count*maxPageBytes/4), sum) },
		Progress: func(keys int) { taken, largest = keys, max(largest, keys-taken) },
	}))
	require.Less(t, largest, 5*firstPageKeys)
}

func TestSeenKeysAgreeWithAMap(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		seen, model := newSeenKeys(), map[string]bool{}
		for _, keys := range rapid.SliceOf(rapid.SliceOf(rapid.StringMatching("[a-h]{0,2}"))).Draw(r, "pages") {
			want := []string{}
			for _, key := range keys {
				if !model[key] {
					want, model[key] = append(want, key), true
				}
			}
			require.Equal(r, want, append([]string{}, seen.fresh(keys)...))
		}
	})
}
