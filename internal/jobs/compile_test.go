package jobs

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/testenv"
)

func TestMistakesNameTheirLine(t *testing.T) {
	for step, want := range map[string]string{
		`fliter: true`:                      `unknown step "fliter"; did you mean "filter"?`,
		`map: valeu.x`:                      "unknown name valeu, at character 1",
		`map: 1 +`:                          "unexpected token EOF",
		`map: key + 1`:                      "mismatched types",
		`map`:                               "map needs an argument",
		`map: {a: 1}`:                       "put it in quotes",
		`count: 1`:                          "count takes no argument",
		`limit: 0`:                          "not a whole number above 0",
		`sort: {order: down}`:               `unknown order "down"`,
		`sort: {bye: key}`:                  `did you mean "by"?`,
		`accumulate: {initial: 0}`:          `its option "with"`,
		`groupby: {by: key, initial: 0}`:    `"initial" needs "with"`,
		`foreach: redis()`:                  "needs a command",
		`map: redis("BLPOP", key, 0)`:       "refuses BLPOP: it blocks",
		`map: redis("xread", "BLOCK", 0)`:   "refuses XREAD: it blocks",
		`map: redis("FLUSHALL")`:            "refuses FLUSHALL: it is for administration",
		`map: redis("CONFIG", "GET", "*")`:  `refuses "CONFIG"`,
		`map: redis("SELECT", 1)`:           "refuses SELECT: it changes the state",
		`map: redis("MULTI")`:               "refuses MULTI",
		`map: redis("SUBSCRIBE", "c")`:      "refuses SUBSCRIBE",
		`map: redis("SCRIPT", "FLUSH")`:     "refuses SCRIPT",
		`map: redis("RT.RUN", "j")`:         "refuses RT.RUN",
		`map: redis("KEYS", "*")`:           "refuses KEYS",
		`map: redis("COPY", key, 1, "DB")`:  "one database",
		`map: redis("CLIENT", "KILL", key)`: "refuses CLIENT",
	} {
		_, err := compileJob("*", "", "distinct", step)
		require.ErrorContains(t, err, "mapping.yaml:7: job j: ", step)
		require.ErrorContains(t, err, want, step)
		require.NotContains(t, err.Error(), "\n", step)
	}
}

func TestOnlyWhatStepsUseIsRead(t *testing.T) {
	for _, c := range []struct {
		steps []string
		want  needs
	}{
		{[]string{"count"}, needs{}},
		{[]string{`filter: type == "set"`}, needs{kind: true}},
		{[]string{`filter: value.b == value["a"]`, "map: value.b"}, needs{fields: []string{"a", "b"}}},
		{[]string{"map: value.a + value[key]"}, needs{whole: true, fields: []string{"a"}}},
		{[]string{"countby: value.a", "sort: value"}, needs{fields: []string{"a"}}},
	} {
		require.Equal(t, c.want, mustCompile(t, "*", "", c.steps...).jobs[0].needs, c.steps)
	}
}

func TestTriggersMatchKeysAsScanDoes(t *testing.T) {
	f := newSingle(t)
	alphabet := []rune(`ab-]^\*`)
	var keys []string
	for _, first := range alphabet {
		keys = append(keys, string(first))
		for _, second := range alphabet {
			keys = append(keys, string([]rune{first, second}), string([]rune{first, second, 'a', 'b'}))
		}
	}
	for _, key := range keys {
		f.do("SET", key, 1)
	}
	table := f.Commands()
	rapid.Check(t, func(r *rapid.T) {
		pattern := rapid.StringOfN(rapid.RuneFrom([]rune(`ab**?[[]^-\`)), 1, 7, -1).Draw(r, "pattern")
		set := mustCompile(t, pattern, "sync", "count")
		var matched []string
		for _, key := range keys {
			call := table.Parse(resp.AppendCommand(nil, "INCR", key))
			if len(set.Events(0, call, call.AppendKeys(nil))) > 0 {
				matched = append(matched, key)
			}
		}
		require.ElementsMatch(r, f.do("KEYS", pattern), matched)
	})
}

func TestEventsAreTheKeysThatACommandWrites(t *testing.T) {
	f := newSingle(t)
	set := mustCompile(t, "*k*", "sync", "count")
	table := f.Commands()
	events := func(db int, args ...string) (keys []string) {
		call := table.Parse(resp.AppendCommand(nil, args...))
		for _, event := range set.Events(db, call, call.AppendKeys(nil)) {
			keys = append(keys, event.key)
		}
		return keys
	}
	require.Equal(t, []string{"k1", "k2"}, events(0, "MSET", "k1", "k", "other", "k", "k2", "k", "k1", "k"))
	require.Equal(t, []string{"k1"}, events(0, "SUNIONSTORE", "k1", "k2"))
	require.Equal(t, []string{"k1"}, events(0, "EVAL", "return 1", "1", "k1", "k2"))
	require.Empty(t, events(1, "SET", "k1", "v"))
	require.Empty(t, events(0, "GET", "k1"))
	require.Empty(t, events(0, "EXPIRE", "k1", "10"))
	require.Empty(t, events(0, "SET", "__rt:k", "v"))

	call := table.Parse(resp.AppendCommand(nil, "SET", "other", "v"))
	places := call.AppendKeys(nil)
	require.Zero(t, testing.AllocsPerRun(10, func() { set.Events(0, call, places) }))
}

// Redis's own count of changes says whether each write did anything.
func TestWroteAgreesWithRedis(t *testing.T) {
	server := testenv.NewRedis(t)
	conn := testenv.NewConn(t, server.Addr)
	table, err := command.NewTable(nil)
	require.NoError(t, err)
	changes := func() string {
		return server.Client.InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save")
	}
	for i, args := range [][]string{
		{"SET", "", "v"}, {"SET", "", "v", "NX"}, {"SET", "", "v", "XX"}, {"SET", "", "v", "GET"},
		{"SET", "", "v", "NX", "GET"}, {"SET", "", "v", "XX", "GET"}, {"SETNX", "", "v"}, {"GETSET", "", "v"},
		{"HSET", "", "f", "v"}, {"HSETNX", "", "f", "v"}, {"HDEL", "", "f"}, {"DEL", ""}, {"LPOP", ""},
		{"SADD", "", "m"}, {"ZPOPMIN", ""}, {"INCRBY", "", "0"}, {"INCRBY", "", "x"},
	} {
		args[1] = fmt.Sprint("key", i)
		call := table.Parse(resp.AppendCommand(nil, args...))
		for range 2 {
			before := changes()
			reply := conn.Must(t, args...)
			require.Equal(t, changes() != before, wrote(call, []byte(reply)), "%v gave %q", args, reply)
		}
	}
}
