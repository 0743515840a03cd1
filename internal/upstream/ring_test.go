package upstream

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func ringOf(t testing.TB, query string) *ring {
	t.Helper()
	settings, err := url.ParseQuery(query)
	require.NoError(t, err)
	r, err := newRing(3, settings)
	require.NoError(t, err)
	return r
}

// The digits are ShardedJedis's own choices. make test-clients compares 100,000 keys with the real jars.
func TestRingPlacesKeysAsJedisDid(t *testing.T) {
	for query, want := range map[string]string{
		"":              "0202200100221000111021001020102220121010",
		"weights=1,4,2": "1221201102211110111121211010102110111011",
		"tags=true":     "1111222211220011220022220000000011110011",
		"weights=3,1,12&names=east,,north&jedis=2.9.0":  "0222022202022222121020222222022222200220",
		"weights=3,1,12&names=east,,north&jedis=2.10.0": "2222222222022202222222022222222222222202",
	} {
		r, got := ringOf(t, query), ""
		for i := range len(want) {
			got += strconv.Itoa(r.shard(fmt.Sprintf("{%d}member:%d", i/2, i)))
		}
		require.Equal(t, want, got, query)
	}
}

func TestJedisKeyTagIsThePatternsGroup(t *testing.T) {
	pattern := regexp.MustCompile(`\{([^\n\r\x{85}\x{2028}\x{2029}]+?)\}`)
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringOf(rapid.SampledFrom([]rune("{{}}aé\n\r\u0085\u2029"))).Draw(t, "key")
		want := key
		if match := pattern.FindStringSubmatch(key); match != nil {
			want = match[1]
		}
		require.Equal(t, want, jedisKeyTag(key))
	})
}
