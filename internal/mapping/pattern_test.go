package mapping

import (
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func split(p *Pattern, key string) (values [][]byte, ok bool) {
	var spans Spans
	if !p.Split([]byte(key), &spans) {
		return nil, false
	}
	for _, span := range spans[:len(p.Placeholders)] {
		values = append(values, []byte(key[span.Start:span.End]))
	}
	return values, true
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, key, values, glob string }{
		{"mlist", "mlist", "", "mlist"},
		{"mlist", "mlist2", "no", "mlist"},
		{"{id}", "a:b", "a:b", "*"},
		{"{a}:{b}", "x:y:z", "x|y:z", "*:*"},
		{"{a}::{b}:end", "x:y::z:end:end", "x:y|z:end", "*::*:end"},
		{"ab{x}ba", "aba", "no", "ab*ba"},
		{"cart:{{{id}}}", "cart:{7}", "7", "cart:{*}"},
		{`a*[b]?\{ id : int }`, `a*[b]?\1`, "1", `a\*\[b\]\?\\*`},
	} {
		p, err := ParsePattern(c.pattern)
		require.NoError(t, err)
		got := "no"
		if values, ok := split(p, c.key); ok {
			var texts []string
			for _, value := range values {
				texts = append(texts, string(value))
			}
			got = strings.Join(texts, "|")
		}
		assert.Equal(t, c.values, got, c.pattern)
		assert.Equal(t, c.glob, p.Glob())
	}
}

func FuzzPattern(f *testing.F) {
	for _, seed := range [][2]string{
		{"{a}:{b}", "x:y:z"}, {"{{{id}}}", "{1}"}, {"a{x}a", "a"}, {"{", ""}, {"{a}\xff{b}", "\xff\xff"},
		{"{n}", "-9223372036854775809"}, {"{n}", "18446744073709551615"}, {"{n}", "-0"}, {"{n}", "+1"}, {"{n}", "-"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, key string) {
		n, isNumber := new(big.Int).SetString(key, 10)
		require.Equal(t, isNumber && n.String() == key && (n.IsInt64() || n.IsUint64()), IsInteger([]byte(key)))
		p, err := ParsePattern(pattern)
		if err != nil {
			return
		}
		if values, ok := split(p, key); ok {
			require.Equal(t, key, string(p.Append(nil, values)))
			require.True(t, strings.HasPrefix(key, p.Prefix()) && strings.HasSuffix(key, p.Suffix()))
		}
	})
}
