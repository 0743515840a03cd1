package readthrough

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const briefRules = `
defaults: {ttl: 4s}
rules:
  name:   {key: "name:{id}", type: string, table: person, columns: [name]}
  person: {key: "person:{id}", type: hash, table: person, columns: [name, email]}
  set:    {key: "set:{owner}", type: set, table: item, columns: [label]}
  fields: {key: "fields:{owner}", field: "{label}", type: string, table: item, columns: [score]}
`

func TestKeysThatAreReadAreRefreshedAhead(t *testing.T) {
	t.Parallel()
	r := newRig(t, briefRules)
	lines := []string{"GET name:1", "HGET person:2 name", "SCARD set:1", "HGET fields:1 a", "HLEN fields:2", "GET name:3"}
	r.client.do(append(lines, "GET name:4")...)
	r.db.Exec(t, `UPDATE person SET name = 'new'; DELETE FROM person WHERE id = 3;
		UPDATE item SET score = 0; INSERT INTO item VALUES (1, 'x', 0), (2, 'x', 0)`)
	want := array(bulk("new"), bulk("new"), integer(5), bulk("0"), integer(5), null)
	require.Eventually(t, func() bool { return array(r.client.pipeline(lines...)...) == want }, patience, 20*time.Millisecond)
	require.EqualValues(t, len(lines)+1, r.Metric(t, "readthrough_lookups_total", "result", "miss"), "readers that waited")
	r.direct.expect(integer(1), "HLEN fields:1")
	r.requireEveryKeyExpires(t)

	// Nobody read this one again.
	require.Eventually(t, func() bool {
		value := r.direct.do("GET name:4")
		require.NotEqual(t, bulk("new"), value)
		return value == null
	}, patience, 20*time.Millisecond)
}

func TestAClientsValueIsNotRefreshedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, briefRules)
	type written struct {
		key, read, want string
		lines           []string
	}
	tests := []written{
		{"name:1", "GET name:1", bulk("x"), []string{"SET name:1 x EX 5"}},
		{"name:2", "GET name:2", bulk("x"), []string{"SET name:2 x KEEPTTL"}},
		{"name:3", "GET name:3", bulk("x"), transaction("SET name:3 x KEEPTTL")},
		{"name:4", "GET name:4", bulk("name-4x"), []string{"APPEND name:4 x", "SETNX name:4 y"}},
		{"name:5", "GET name:5", bulk("name-5x"), []string{script("APPEND name:5 x")}},
		{"person:1", "HGET person:1 name", bulk("x"), []string{"HSET person:1 name x"}},
		{"set:1", "SCARD set:1", integer(3), []string{"SREM set:1 a"}},
		{"fields:1", "HGET fields:1 a", bulk("x"), []string{"HSET fields:1 a x"}},
		{"fields:2", "HLEN fields:2", integer(3), []string{"HDEL fields:2 b"}},
	}
	for _, test := range tests {
		r.client.do(append([]string{test.read}, test.lines...)...)
	}
	for deadline := time.Now().Add(patience); len(tests) > 0; time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "%s never expires", tests[0].key)
		var left []written
		for _, test := range tests {
			// Reads stop just short of the expiry, after the time for a refresh.
			if number(r.direct.do("PTTL "+test.key)) > 300 {
				r.client.do(test.read)
				if reply := r.direct.do(test.read); number(r.direct.do("PTTL "+test.key)) > 0 {
					require.Equal(t, test.want, reply, "%q", test.lines)
				}
				left = append(left, test)
			}
		}
		tests = left
	}
	require.Zero(t, r.Metric(t, "readthrough_refreshes_total"))
}
