package command

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/resp"
	"readthrough/internal/testenv"
)

func learnFrom(t testing.TB, server *testenv.Redis) (*Table, []any) {
	t.Helper()
	described, err := server.Client.Do(context.Background(), "COMMAND").Slice()
	require.NoError(t, err)
	table, err := NewTable(described)
	require.NoError(t, err)
	return table, described
}

func (t *Table) call(line string) *Call {
	return t.Parse(resp.AppendCommand(nil, strings.Split(line, " ")...))
}

func keyNames(call *Call) (names []string) {
	for _, key := range call.AppendKeys(nil) {
		names = append(names, string(call.Args[key.At]))
	}
	return names
}

var movableKeys = []string{
	"EVAL s 0", "EVAL s 2 a b c", "FCALL_RO f 1 a b", "ZUNIONSTORE d 2 a b WEIGHTS 1 2", "ZDIFF 2 a b WITHSCORES", "SINTERCARD 2 a b LIMIT 1",
	"LMPOP 2 a b LEFT", "BLMPOP 0 1 a LEFT", "BZMPOP 0 2 a b MIN", "XREAD COUNT 1 STREAMS a b 0 0", "XREAD streams streams 0",
	"XREADGROUP GROUP streams c STREAMS a >", "GEORADIUS a 0 0 1 km", "GEORADIUS a 0 0 1 km STORE b", "GEORADIUSBYMEMBER a store 1 km STOREDIST b",
	"SORT a", "SORT store", "SORT a LIMIT 0 1 store b", "SORT a BY store GET store", "SORT a STORE b STORE c",
	"SORT a GET store STORE b", "SORT_RO a BY b", "MIGRATE h 1 a 0 1", "MIGRATE h 1  0 1 COPY KEYS a b",
}

func TestKeysAreThoseThatRedisFinds(t *testing.T) {
	server := testenv.NewRedis(t)
	table, described := learnFrom(t, server)
	lines := slices.Clone(movableKeys)
	var addFixed func([]any)
	addFixed = func(described []any) {
		for _, item := range described {
			parts := as[[]any](item)
			addFixed(as[[]any](parts[describedSubcommands]))
			name, arity := as[string](parts[describedName]), int(as[int64](parts[describedArity]))
			specs := as[[]any](parts[describedKeySpecs])
			if len(specs) == 0 || slices.Contains(as[[]any](parts[describedFlags]), "movablekeys") ||
				slices.Contains(as[[]any](member(specs[0], "flags")), "not_key") {
				continue
			}
			words := append(strings.Split(name, "|"), strings.Split("abcdefghijklmnop", "")...)
			lines = append(lines, strings.Join(words[:max(arity, -arity)], " "))
			if arity < 0 {
				lines = append(lines, strings.Join(words[:2-arity], " "))
			}
		}
	}
	addFixed(described)
	require.Greater(t, len(lines), 200)

	for _, line := range lines {
		call, args := table.call(line), []any{"COMMAND", "GETKEYS"}
		for _, arg := range call.Args {
			args = append(args, arg)
		}
		want, _ := server.Client.Do(t.Context(), args...).StringSlice() // having no keys is an error
		if line == "pfmerge a" {                                        // Redis 7.0 finds no key without a source, and writes one
			want = []string{"a"}
		}
		got := keyNames(call)
		if first, has := call.FirstKey(); has {
			require.Equal(t, got[0], string(first), line)
		}
		require.ElementsMatch(t, want, slices.DeleteFunc(got, func(key string) bool { return key == "" }), line)
	}
}

// What the table promises of a lane must not contradict the server.
func TestFactsAgreeWithTheServersFlags(t *testing.T) {
	table, described := learnFrom(t, testenv.NewRedis(t))
	for _, item := range described {
		parts := as[[]any](item)
		info := table.call(as[string](parts[describedName])).Info
		has := func(flag string) bool { return slices.Contains(as[[]any](parts[describedFlags]), any(flag)) }
		if has("write") && info.Kind != Unannounced {
			require.GreaterOrEqual(t, info.Access, Fetch, info.Name)
		}
		if info.Kind == Shared {
			require.False(t, has("admin"), info.Name)
			require.Equal(t, has("blocking"), table.call(info.Name+" BLOCK").Blocks(), info.Name)
		}
	}
}

func TestEachCommandHasOneFact(t *testing.T) {
	seen := map[string]bool{}
	for _, fact := range facts() {
		for name := range strings.FieldsSeq(fact.names) {
			require.False(t, seen[name], name)
			seen[name] = true
		}
	}
}

func TestLookup(t *testing.T) {
	table, _ := learnFrom(t, testenv.NewRedis(t))
	for line, want := range map[string]Kind{
		"gEt k": Shared, "CLIENT SetName x": Label, "CLIENT FUTURE": Pinning, "CONFIG GET x": Alone, "NO.SUCH": Alone, "": Alone,
		strings.Repeat("long", 20): Alone, "SELECT\x00x 1": Tunnel, "SCRIPT DEBUG\x00x YES": Tunnel,
	} {
		require.Equal(t, want, table.call(line).Kind, "%q", line)
	}
	require.True(t, table.call("XREAD block\x00x 0 STREAMS s $").Blocks())
	require.False(t, table.call("XREAD STREAMS blocks 0").Blocks())
	require.False(t, table.call("GET a b").WellFormed())
	require.Equal(t, []string{"a", "c"}, keyNames(table.call("GEORADIUS a 0 0 1 km STORE b STORE c")))
	require.True(t, table.call("BITFIELD k").Has(Varying))
}

func TestHashFields(t *testing.T) {
	table, _ := NewTable(nil)
	for line, want := range map[string]string{
		"HGET k a": "a", "HDEL k a b": "a b", "HSET k a 1 b 2": "a b", "HGETALL k": "",
		"HGETEX fields EX 5 fields 2 fields b": "fields b", "HSETEX k FIELDS 2 a 1 b 2 EX 5": "a b", "HEXPIRE k 0 FIELDS 1 a NX": "a",
		"HGETDEL k FIELDS 2 a": "", "HGETDEL k FIELDS -1 a": "", "HGETDEL k FIELDS": "", "HGETDEL k 1 a": "",
		"HSETEX k FIELDS 1 a": "", "HSETEX k FIELDS 4611686018427387904 a b": "",
	} {
		require.Equal(t, want, string(bytes.Join(table.call(line).HashFields(), []byte(" "))), line)
	}
}

// No server that the tests run on need have these.
func TestCommandsOfRedis810(t *testing.T) {
	table, _ := learnFrom(t, testenv.NewRedis(t))
	for name, like := range map[string]string{
		"HIMPORT PREPARE": "READONLY", "SUNIONCARD": "SINTERCARD", "SDIFFCARD": "SINTERCARD", "LMOVEM": "LMOVE", "BLMOVEM": "BLMOVE",
	} {
		got, want := table.call(name), table.call(like)
		require.Equal(t, []any{want.Kind, want.Access, want.traits}, []any{got.Kind, got.Access, got.traits}, name)
	}
}

// Known commands stand in, under other names, for those of a newer Redis.
func TestUnknownWriteIsPartialIfItsKeysSaySo(t *testing.T) {
	_, described := learnFrom(t, testenv.NewRedis(t))
	for _, item := range described {
		parts := as[[]any](item)
		parts[describedName] = "new" + as[string](parts[describedName])
	}
	table, err := NewTable(described)
	require.NoError(t, err)
	for name, want := range map[string]Info{
		"newlmove": {Kind: Alone, Access: Modify}, "newblmove": {Kind: Blocking, Access: Modify},
		"newmset": {Kind: Alone, Access: Replace}, "newdel": {Kind: Alone, Access: Replace},
		"newsunionstore": {Kind: Alone, Access: Replace}, "newget": {Kind: Alone, Access: Unrelated},
	} {
		call := table.call(name)
		require.Equal(t, want.Kind, call.Kind, name)
		require.Equal(t, want.Access, call.Access, name)
		require.Equal(t, want.Access == Modify, call.Has(Relative), name)
	}
}

func TestOldRedisIsRefused(t *testing.T) {
	_, err := NewTable([]any{[]any{"get", int64(2), []any{"readonly"}, int64(1), int64(1), int64(1), []any{}}})
	require.ErrorIs(t, err, ErrOldRedis)
}

func FuzzKeysLieAmongTheArguments(f *testing.F) {
	table, _ := learnFrom(f, testenv.NewRedis(f))
	for _, line := range append(movableKeys, "EVAL s 9223372036854775807", "EVAL s -1 a", "XREAD STREAMS", "SORT a STORE", "HSET k f", "MSET a",
		"HSETEX k FIELDS 2 a b") {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		call := table.call(line)
		for _, key := range call.AppendKeys(nil) {
			require.Positive(t, key.At)
			require.Less(t, key.At, len(call.Args))
		}
		if call.WellFormed() && table.Supports(call.Name) {
			require.LessOrEqual(t, len(call.HashFields()), len(call.Args))
		}
	})
}

func TestAReusedCallKeepsNothingOfTheCommandBefore(t *testing.T) {
	table, _ := learnFrom(t, testenv.NewRedis(t))
	lines := []string{
		"GET a", "get b", "SET a b", "GETX a", "GE", "\x07ET a", "GET\x00 a", "unknown", "nosuch",
		"CLIENT", "CLIENT ID", "client setname a", "client|id", "ID", "OBJECT FREQ a", "OBJECT",
	}
	var reused Call
	for _, before := range lines {
		for _, line := range lines {
			table.ParseInto(&reused, table.call(before).Raw)
			require.Equal(t, table.call(line), table.ParseInto(&reused, table.call(line).Raw), "%q after %q", line, before)
		}
	}
}
