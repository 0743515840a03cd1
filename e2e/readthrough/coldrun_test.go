package readthrough

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// runCold repeats a read of a cold key until the proxy stops forwarding it, and reports whether it did.
func (r *rig) runCold(line string) bool {
	r.t.Helper()
	args := strings.Fields(line)
	calls := regexp.MustCompile(`cmdstat_` + strings.ToLower(args[0]) + `:calls=\d+`)
	for range 200 {
		r.direct.do("DEL " + args[1])
		before := calls.FindString(r.direct.do("INFO commandstats"))
		require.NotContains(r.t, r.client.do(line), "ERR")
		if calls.FindString(r.direct.do("INFO commandstats")) == before {
			return true
		}
	}
	return false
}

func TestReadsInAColdRunAnswerAsEver(t *testing.T) {
	t.Parallel()
	p := newTwins(t, "2")
	for _, test := range []struct{ cold, before, lines string }{
		{"GET name:3", "PING", "GET name:1; GET name:0; GET name:0"},
		{"GET name:3", "PING", "GET name:0"},
		{"GET name:3", "PING", "GET name:1; GET name:2; GET name:1; STRLEN name:2; GET name:3"},
		{"GET name:3", "SET name:2 mine", "GET name:1; GET name:2; GET name:3; GET name:0; GET name:1"},
		{"GET name:3", "PING", "GET name:1; GET name:2; SET name:1 mine; GET name:1; PING; GET name:3; GET plain"},
		{"GET name:3", "SET name:1 mine", "GET name:1"},
		{"GET name:3", "PING", "SET name:1 mine; GET name:1"},
		{"GET name:3", "RPUSH name:9999 other", "GET name:9999"},
		{"HGET person:3 id", "PING", "HGET person:2 email"},
		{"HGET person:3 id", "HSET person:1 firstName mine", "HGET person:1 firstName; HGET person:1 email"},
		{"LRANGE list:3 0 1", "PING", "LRANGE list:1 x 1"},
		{"LRANGE list:3 0 1", "PING", "LRANGE list:1 +0 01"},
		{"LRANGE list:3 0 1", "PING", "LRANGE list:1 0 9223372036854775808"},
	} {
		p.reset(t)
		require.True(t, p.runCold(test.cold))
		p.direct.do(test.before)
		p.warm.do(test.before)
		p.agree(t, p.client, commandsIn(test.lines)...)
	}
}

func TestAHitInAColdRunIsAHit(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	require.True(t, r.runCold("GET name:1"))
	want := r.lookups("name")
	want[0]++
	r.costs(0, func() { r.client.expect(bulk("name-1"), "GET name:1") })
	require.Equal(t, want, r.lookups("name"))

	require.True(t, r.runCold("HGET person:1 id"))
	r.direct.do("HSET person:2 firstName mine")
	r.db.Exec(t, "DROP TABLE person")
	r.client.expect(bulk("mine"), "HGET person:2 firstName")
}

// Were a read to ask Redis late, it could show a newer state than the one behind it.
func TestAPipelineInAColdRunReachesRedisInOrder(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ name, keys, forwarded string }{
		{"all cold", "name:2 name:3 name:4", ""},
		{"from its first hit on", "name:2 name:1 name:3", "name:1 name:3"},
		{"whole, with another kind of read", "name:2 name:3 plain", "name:2 name:3 plain"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, shopRules)
			require.True(t, r.runCold("GET name:1"))
			r.direct.expect(ok, "MONITOR")
			r.client.pipeline(strings.Split("GET "+strings.ReplaceAll(test.keys, " ", ",GET "), ",")...)
			r.client.do("GET end")
			var read []string
			for !slices.Contains(read, "end") {
				if command := r.direct.next(); !strings.Contains(command, "lua]") {
					if _, key, found := strings.Cut(command, `] "GET" `); found {
						read = append(read, strings.Trim(key, "\"\r\n"))
					}
				}
			}
			require.Equal(t, strings.Fields(test.forwarded+" end"), read)
		})
	}
}

func TestAColdRunNeedsPermission(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	require.True(t, r.runCold("STRLEN name:1"))
	r.client.expect(ok, "ACL SETUSER default -strlen (+strlen ~name:1)")
	require.Contains(t, r.client.do("STRLEN name:2"), "NOPERM")
	require.False(t, r.runCold("STRLEN name:1"))
	require.Contains(t, r.client.do("STRLEN name:2"), "NOPERM")

	r.client = r.stranger()
	require.False(t, r.runCold("GET name:1"))
}
