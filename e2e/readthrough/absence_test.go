package readthrough

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAbsenceIsRemembered(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	for _, test := range []struct{ first, read, want string }{
		{"GET name:0", "GET name:0", null},
		{"GET email:2", "GET email:2", null},
		{"HGET person:2 id", "HGET person:2 email", null},
		{"HGETALL person:0", "HGET person:0 id", null},
		{"SCARD set:0", "SMEMBERS set:0", array()},
		{"HGET fields:1 z", "HGET fields:1 z", null},
		{"HLEN fields:1", "HGET fields:1 y", null},
		{"HDEL person:1 email", "HMGET person:1 email id", array(null, bulk("1"))},
		{"HDEL person:1 id firstName email visits", "HGETALL person:1", array()},
		{"HDEL fields:1 a", "HGET fields:1 a", null},
		{"SREM set:1 a b c d", "EXISTS set:1", integer(0)},
		{"LTRIM list:1 1 0", "LLEN list:1", integer(0)},
		{"ZPOPMIN zset:1 9", "ZCARD zset:1", integer(0)},
	} {
		r.direct.do("FLUSHALL")
		r.costs(1, func() {
			r.client.do(test.first)
			for range 3 {
				r.client.expect(test.want, test.read)
			}
		})
		r.requireEveryKeyExpires(t)
	}
}

func TestAbsenceEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules+`
  brief: {key: "brief:{id}", type: string, table: person, columns: [visits], not_found_ttl: 100ms}
  never: {key: "never:{id}", type: string, table: person, columns: [visits], not_found_ttl: 0s}`)
	r.client.expect(array(null, null, null), "MGET visits:0 brief:0 never:0")
	r.client.expect(integer(1), "INCR never:-1")
	r.requireTTL("never:-1")
	r.db.Exec(t, "INSERT INTO person VALUES (0, 'new', NULL, 7)")
	r.client.expect(array(null, bulk("7")), "MGET visits:0 never:0")
	r.client.expect(bulk("7"), "DEL visits:0", "GET visits:0")
	require.Eventually(t, func() bool { return r.client.do("GET brief:0") == bulk("7") }, patience, 10*time.Millisecond)
}

func TestAnInsertedRowIsFoundThroughTheBinlog(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	c := dial(t, r.startProxy(shopRules, "--binlog", "required").Addr)
	c.expect(null, "GET name:0")
	r.db.Exec(t, "INSERT INTO person VALUES (0, 'new', NULL, 7)")
	require.Eventually(t, func() bool { return c.do("GET name:0") == bulk("new") }, patience, time.Millisecond)
}

func TestOnlyTheExactKeyNamesARow(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules+`
  nick: {key: "nick:{name}", type: string, table: nick, columns: [note]}`, `
		CREATE TABLE nick (name VARCHAR(10) CHARACTER SET latin1 PRIMARY KEY, note VARCHAR(10));
		INSERT INTO nick VALUES ('Bob', 'found'), ('a', NULL), ('b', ''), ('c', 'null')`)
	require.Equal(t, array(bulk("found"), null, null, null, null, null, null, bulk(""), bulk("null")),
		r.client.Must(t, "MGET", "nick:Bob", "nick:bob", "nick:Bob ", "nick:🙂", "name:01", "name:1x", "nick:a", "nick:b", "nick:c"))
	r.costs(0, func() { r.client.expect(bulk(""), "GET nick:b") })
}

func TestAPartialHashIsCompleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	r.direct.do("HSET person:1 firstName mine extra kept", "HSET person:2 firstName mine", "HSET fields:1 a mine z kept")
	r.costs(0, func() { r.client.expect(bulk("mine"), "HGET person:1 firstName") })
	r.costs(3, func() {
		for range 2 {
			r.client.expect(words("mine 1@example.com kept"), "HMGET person:1 firstName email extra")
			r.client.expect(words("firstName mine id 2 visits 200"), "HGETALL person:2")
			r.client.expect(words("a mine z kept b 11 c 12 d 13"), "HGETALL fields:1")
		}
	})
	r.requireTTL("person:1")
}

func TestAFieldRuleLoadsTheFieldsAskedFor(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	r.costs(1, func() { r.client.expect(array(bulk("10"), null, bulk("12")), "HMGET fields:1 a z c") })
	r.direct.expect(integer(2), "HLEN fields:1")
	r.requireTTL("fields:1")
	r.costs(1, func() { r.client.expect(integer(12), "HINCRBY fields:1 b 1") })
	r.client.expect(integer(1), "HDEL fields:1 c")
	r.costs(1, func() { r.client.expect(words("10 12 13"), "HVALS fields:1") })
	r.costs(0, func() { r.client.expect(integer(3), "HGET fields:1 c", "HGET fields:1 y", "HLEN fields:1") })
}

func TestFailedLoads(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
defaults: {ttl: 1h}
rules:
  strict:  {key: "strict:{id}", type: string, table: person, columns: [visits]}
  lenient: {key: "lenient:{id}", type: string, table: person, columns: [visits], on_error: miss}
  slow:    {key: "slow:{id}", type: string, table: person, columns: [name], timeout: 50ms}
  several: {key: "several:{owner}", type: string, table: item, columns: [label]}
  capped:  {key: "capped:{owner}", type: list, table: item, columns: [label], max_rows: 3}
`)
	fails := func(lines ...string) string {
		t.Helper()
		reply := r.client.do(lines...)
		require.True(t, strings.HasPrefix(reply, "-ERR readthrough: "), "%q gave %q", lines, reply)
		return reply
	}
	require.Contains(t, fails("GET several:1"), "several")
	require.Contains(t, fails("LRANGE capped:1 0 0"), "max_rows")
	r.relay.hold(t, "name-1")
	fails("GET slow:1")

	r.db.Exec(t, "RENAME TABLE person TO gone")
	for _, lines := range [][]string{
		{"GET strict:1"}, {"MGET plain strict:1"}, {"EXISTS plain strict:1"}, {"GETEX strict:1"},
		transaction("SET plain 1", "GET strict:1"), {"INCR strict:1"}, {"INCR lenient:1"}, {"WATCH strict:1"}, {script("GET strict:1")},
	} {
		fails(lines...)
	}
	require.Equal(t, [3]int{0, 0, 5}, r.lookups("strict"))
	r.client.expect(null, "GET lenient:1")
	r.client.expect(array(null, integer(0)), transaction("GET lenient:1", "STRLEN lenient:2")...)
	require.Equal(t, [3]int{0, 0, 3}, r.lookups("lenient"))
	r.client.expect(array(), "KEYS *")
	require.Equal(t, integer(1), r.client.do("INCR strict:1", "INCR plain"), "the rest of a pipeline goes on")

	r.db.Exec(t, "RENAME TABLE gone TO person")
	r.client.expect(words("100 100"), "MGET strict:1 lenient:1")

	r.relay.down.Store(true)
	fails("GET strict:2")
	r.client.expect(bulk("100"), "GET strict:1")
	r.relay.down.Store(false)
	require.Eventually(t, func() bool { return r.client.do("GET strict:2") == bulk("200") }, patience, 10*time.Millisecond)
}

func TestAFullRedis(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	r.client.do("SCARD set:1", "HLEN person:2")
	r.direct.expect(ok, "CONFIG SET maxmemory 1")
	r.client.expect(bulk("name-1"), "GET name:1")
	r.client.expect(words("id 1 firstName name-1 email 1@example.com visits 100"), "HGETALL person:1")
	r.client.expect(words("id 2 firstName name-2 visits 200"), "HGETALL person:2")
	r.client.expect(words("a b c d"), "LRANGE list:1 0 -1")
	replies := r.client.pipeline("SADD set:1 z", "SREM set:1 a", "DEL plain", "SCARD set:1", "INCR visits:1")
	require.Equal(t, []string{integer(1), integer(0), integer(3)}, replies[1:4])
	require.Contains(t, replies[0], "-OOM")
	require.Contains(t, replies[4], "-OOM")
}

func TestOurKeysAreHidden(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules)
	r.client.do("MGET name:0 name:-1 name:-2 email:2 email:4", "RPUSH list:1 x")
	require.Contains(t, r.direct.do("KEYS *"), "__rt:")
	look := []string{"KEYS *", "SCAN 0 COUNT 1000", "RANDOMKEY"}
	require.Equal(t, []string{array(), array(bulk("0"), array()), null}, r.client.pipeline(look...))
	r.client.do("GET name:1")
	want := []string{words("name:1"), array(bulk("0"), words("name:1")), bulk("name:1")}
	require.Equal(t, slices.Repeat(want, 20), r.client.pipeline(slices.Repeat(look, 20)...))
	r.client.expect(array(want...), transaction(look...)...)
}

func TestRuleSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules+`
  other: {key: "name:{id}", db: 3, type: string, table: person, columns: [visits]}
  lasting: {key: "lasting:{id}", type: string, table: person, columns: [visits], ttl: none}
  offer: {key: "offer:{id}", type: string, table: offer, columns: [id], expires_at: ends}`, `
		CREATE TABLE offer (id INT PRIMARY KEY, ends TIMESTAMP NULL);
		INSERT INTO offer VALUES (1, NOW() + INTERVAL 5 MINUTE), (2, NOW() - INTERVAL 1 MINUTE), (3, NULL)`)
	r.client.expect(array(bulk("1"), null, bulk("3")), "MGET offer:1 offer:2 offer:3")
	require.InDelta(t, 250, number(r.client.do("TTL offer:1")), 51)
	require.InDelta(t, 3400, number(r.client.do("TTL offer:3")), 200)

	r.client.expect(integer(-1), "INCR lasting:1", "INCR lasting:1", "TTL lasting:1")
	r.client.expect(bulk("102"), "GET lasting:1")

	r.client.expect(bulk("100"), "SELECT 3", "GET name:1")
	r.client.expect(integer(201), "INCR name:2")
	r.client.expect(null, "GET email:1")
	r.client.expect(array(bulk("300"), ok, bulk("name-3")), transaction("GET name:3", "SELECT 0", "GET name:3")...)
	r.client.expect(bulk("name-1"), "GET name:1")
}
