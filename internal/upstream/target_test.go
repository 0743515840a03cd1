package upstream

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestURLForms(t *testing.T) {
	type meaning struct {
		kind                   Kind
		addrs                  []string
		user, password, master string
		tls                    bool
	}
	for url, want := range map[string]meaning{
		"redis://cache":                     {kind: Single, addrs: []string{"cache:6379"}},
		"rediss://app:p%2F@w@[::1]:7000/0":  {kind: Single, addrs: []string{"[::1]:7000"}, user: "app", password: "p/@w", tls: true},
		"unix://:pw@/run/redis@main.sock":   {kind: Single, addrs: []string{"/run/redis@main.sock"}, password: "pw"},
		"redis+sentinel://:pw@a,b:5000/one": {kind: Sentinel, addrs: []string{"a:26379", "b:5000"}, password: "pw", master: "one"},
		"rediss+cluster://a:1,[::1]":        {kind: Cluster, addrs: []string{"a:1", "[::1]:6379"}, tls: true},
		"redis+shards://a,b?weights=1,2":    {kind: Shards, addrs: []string{"a:6379", "b:6379"}},
	} {
		got, err := parseTarget(Options{URL: url})
		require.NoError(t, err, url)
		require.Equal(t, want, meaning{got.kind, got.addrs, got.user, got.password, got.master, got.tls != nil}, url)
	}
}

func TestWrongURLsNameTheCauseAndNoPassword(t *testing.T) {
	for url, cause := range map[string]string{
		":secret@127.0.0.1":                           "must start with",
		"redis+ring://:secret@127.0.0.1":              "must start with",
		"redis://:sec/ret@127.0.0.1":                  "%2F",
		"redis://:secret%@127.0.0.1":                  "%25",
		"redis://:s?ecret@127.0.0.1":                  "%3F",
		"redis://app:secret":                          "address 1 is not",
		"redis://127.0.0.1:70000":                     "between 1 and 65535",
		"redis://127.0.0.1/3":                         "takes no database",
		"redis://127.0.0.1:1,127.0.0.1:2":             "several addresses",
		"redis://127.0.0.1?password=secret":           `unknown setting "password"`,
		"unix://redis.sock":                           "absolute",
		"redis+sentinel://:secret@127.0.0.1:1":        "master's name",
		"redis+cluster://127.0.0.1:1,":                "address 2 is not",
		"redis+shards://127.0.0.1:1,127.0.0.1:1":      "listed twice",
		"redis+shards://127.0.0.1:1?weight=2":         "takes weights, names",
		"redis+shards://127.0.0.1:1?weights=1,2":      "2 values for 1 shards",
		"redis+shards://127.0.0.1:1?weights=0":        "from 1 to 1000",
		"redis+shards://127.0.0.1:1?names=a":          "Jedis version",
		"redis+shards://127.0.0.1:1?tags=%5C%7B(.+)}": "true or false",
	} {
		_, err := Open(t.Context(), Options{URL: url})
		require.ErrorContains(t, err, cause, url)
		require.NotContains(t, err.Error(), "ret", url)
	}
}
