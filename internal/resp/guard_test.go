package resp_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"readthrough/internal/resp"
)

const ping = "*1\r\n$4\r\nPING\r\n"

type guardCase struct {
	input      string
	beforeAuth bool
	verdict    resp.Verdict
	size       int
}

func guardCases() map[string]guardCase {
	return map[string]guardCase{
		"array":                    {input: ping + ping, verdict: resp.Array, size: len(ping)},
		"empty argument":           {input: "*1\r\n$0\r\n\r\n", verdict: resp.Array, size: 10},
		"line ends in a value":     {input: "*1\r\n$2\r\n\r\n\r\n", verdict: resp.Array, size: 12},
		"no arguments":             {input: "*0\r\n" + ping, verdict: resp.Empty, size: 4},
		"null array":               {input: "*-1\r\n", verdict: resp.Empty, size: 5},
		"inline":                   {input: "PING\r\nPING\r\n", verdict: resp.Inline, size: 6},
		"inline without CR":        {input: "PING\n", verdict: resp.Inline, size: 5},
		"nothing":                  {verdict: resp.Incomplete},
		"half a line":              {input: "PIN", verdict: resp.Incomplete},
		"half an array":            {input: ping[:len(ping)-1], verdict: resp.Incomplete},
		"the largest bulk":         {input: "*1\r\n$536870912\r\n", verdict: resp.Incomplete},
		"a larger bulk":            {input: "*1\r\n$536870913\r\n", verdict: resp.Foreign},
		"bulk length near 2^63":    {input: "*1\r\n$9223372036854775806\r\n", verdict: resp.Foreign},
		"array length near 2^63":   {input: "*9223372036854775806\r\n", verdict: resp.Foreign},
		"array length of 2^31":     {input: "*2147483648\r\n", verdict: resp.Foreign},
		"null argument":            {input: "*1\r\n$-1\r\n", verdict: resp.Foreign},
		"leading zero":             {input: "*01\r\n", verdict: resp.Foreign},
		"minus zero":               {input: "*-0\r\n", verdict: resp.Foreign},
		"integer argument":         {input: "*1\r\n:1\r\n", verdict: resp.Foreign},
		"bulk longer than it says": {input: "*1\r\n$1\r\nabc\r\n", verdict: resp.Foreign},
		"NUL in a line":            {input: "GET \x00\r\n", verdict: resp.Foreign},
		"11 arguments, no AUTH":    {input: "*11\r\n", beforeAuth: true, verdict: resp.Foreign},
		"16 KB + 1, no AUTH":       {input: "*1\r\n$16385\r\n", beforeAuth: true, verdict: resp.Foreign},
		"16 KB, no AUTH":           {input: "*10\r\n$16384\r\n", beforeAuth: true, verdict: resp.Incomplete},
	}
}

func TestGuard(t *testing.T) {
	cases := guardCases()
	cases["endless line"] = guardCase{input: strings.Repeat("a ", resp.MaxInline), verdict: resp.Foreign}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			guard := resp.Guard{BeforeAuth: c.beforeAuth}
			size, verdict := guard.Next([]byte(c.input))
			require.Equal(t, c.verdict, verdict)
			if verdict != resp.Foreign {
				require.Equal(t, c.size, size)
			}
		})
	}
}

func TestGuessLength(t *testing.T) {
	for _, key := range []string{"k", "", "*", "a*1", "*x"} {
		command := resp.AppendCommand(nil, "GET", key)
		for _, following := range []string{"", "*", ping} {
			require.Equal(t, len(command), resp.GuessLength([]byte(string(command)+following)), "%q, then %q", key, following)
		}
	}
}

// FuzzGuard checks that what the guard passes is canonical, that redcon's two
// parsers read it alike, and that the way input is split changes nothing.
func FuzzGuard(f *testing.F) {
	for _, c := range guardCases() {
		f.Add([]byte(c.input), uint8(0), c.beforeAuth)
	}
	f.Fuzz(func(t *testing.T, input []byte, step uint8, beforeAuth bool) {
		whole, pieces := resp.Guard{BeforeAuth: beforeAuth}, resp.Guard{BeforeAuth: beforeAuth}
		for {
			size, verdict := whole.Next(input)
			pieceSize, pieceVerdict := 0, resp.Incomplete
			for end := 0; end < len(input) && pieceVerdict == resp.Incomplete; {
				end = min(end+1+int(step), len(input))
				pieceSize, pieceVerdict = pieces.Next(input[:end:end])
			}
			require.Equal(t, verdict, pieceVerdict)
			if verdict == resp.Incomplete || verdict == resp.Foreign {
				return
			}
			require.Equal(t, size, pieceSize)
			require.Positive(t, size)
			if verdict == resp.Array {
				requireRedconReads(t, input[:size:size])
			} else if args, _ := resp.SplitInline(input[:size:size]); verdict == resp.Inline && len(args) > 0 {
				requireRedconReads(t, resp.AppendCommand(nil, args...))
			}
			input = input[size:]
		}
	})
}

func requireRedconReads(t *testing.T, raw []byte) {
	t.Helper()
	complete, args, _, rest, err := redcon.ReadNextCommand(raw, nil)
	require.NoError(t, err)
	require.True(t, complete)
	require.Empty(t, rest)
	require.Equal(t, raw, resp.AppendCommand(nil, args...))
	read, err := redcon.NewReader(bytes.NewReader(raw)).ReadCommand()
	require.NoError(t, err)
	require.Equal(t, raw, resp.AppendCommand(nil, read.Args...))
}

// FuzzGuardPassesEveryCommand is the converse: no valid command is held back.
func FuzzGuardPassesEveryCommand(f *testing.F) {
	f.Add([]byte("SET,k,\r\n$1\r\n,"))
	f.Fuzz(func(t *testing.T, joined []byte) {
		raw := resp.AppendCommand(nil, bytes.Split(joined, []byte(","))...)
		size, verdict := new(resp.Guard).Next(append(raw, joined...))
		require.Equal(t, resp.Array, verdict)
		require.Equal(t, len(raw), size)
	})
}
