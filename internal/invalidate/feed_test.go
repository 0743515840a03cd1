package invalidate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/internal/store"
	"readthrough/internal/testenv"
	"readthrough/metrics"
)

const hashRule = "member: {key: 'm:{id}', type: hash, table: member, columns: [id, name]}"

func (f *running) awaitState(want string) {
	f.t.Helper()
	require.Eventually(f.t, func() bool {
		state, _ := f.State()
		return state == want
	}, patience, time.Millisecond, "never %s", want)
}

func TestAFirstStartAdoptsAndALaterOneCatchesUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	r.plant("m:1", "m:2", "n:ann", "n:bob")
	r.settle(memberRule + "\n" + nameRule)
	require.Len(t, r.keys(), 4)

	// A rule that is away for a while keeps its own place in the log.
	r.Exec(t, "DELETE FROM member WHERE id = 1")
	r.settle(memberRule)
	require.ElementsMatch(t, []string{"m:2", "n:ann", "n:bob"}, r.keys())
	r.settle(nameRule)
	require.ElementsMatch(t, []string{"m:2", "n:bob"}, r.keys())
}

func TestAChangedRuleIsSwept(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{ModeRequired, ModeOff} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, members)
			f := r.start(memberRule+"\n"+nameRule, mode)
			r.plant("m:1", "n:ann")
			f.reload(hashRule + "\n" + strings.Replace(nameRule, "}'", "}', ttl: 1h", 1))
			r.awaitKeys("n:ann")
			require.NoError(t, f.stop())

			r.do("HSET", "m:1", "id", "1")
			r.start(memberRule+"\n"+nameRule, mode)
			require.Equal(t, []string{"n:ann"}, r.keys())
		})
	}
}

func TestTurningTheBinlogOnSweepsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	require.NoError(t, r.start(memberRule, ModeOff).stop())
	r.plant("m:1")
	r.settle(memberRule)
	require.Empty(t, r.keys())
	r.plant("m:1")
	r.settle(memberRule)
	require.Len(t, r.keys(), 1)
}

func TestProxiesWithDifferentMappingsAllStayCurrent(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	old, otherTeam, updated := r.start(memberRule), r.start(nameRule), r.start(hashRule)
	r.plant("m:1", "m:2", "n:ann", "n:bob")
	r.do("HSET", "m:3", "id", "3")
	r.Exec(t, "DELETE FROM member WHERE id <> 2")
	r.awaitKeys("m:2", "n:bob")
	require.Never(t, func() bool { return len(r.keys()) < 2 }, 2*tick, 50*time.Millisecond, "they sweep each other's keys")

	require.NoError(t, old.stop())
	r.awaitKeys("n:bob") // what the old mapping stored goes with its last proxy
	require.Eventually(t, func() bool { return updated.count("sweeps_total") == 2 }, patience, time.Millisecond)
	require.Never(t, func() bool { return updated.count("sweeps_total") > 2 }, 2*tick, 50*time.Millisecond)
	require.Zero(t, otherTeam.count("sweeps_total"))
}

func TestAStandbyBindsToTheChangedSchema(t *testing.T) {
	t.Parallel()
	const rule = "member: {key: 'm:{id}', type: hash, table: member, columns: '*'}"
	r := newRig(t, members)
	r.start(rule).awaitState(Following)
	standby := r.start(rule)
	standby.awaitState(Standby)
	r.Exec(t, "ALTER TABLE member ADD email TEXT")
	require.Eventually(t, func() bool { return standby.count("sweeps_total") == 1 }, patience, time.Millisecond)
	require.Contains(t, standby.Catalog().Plans[0].HashFields, "email")
}

func TestARestoredSnapshotIsReplayedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	r.start(memberRule)
	r.plant("m:1", "m:2")
	r.do("SAVE")
	r.Exec(t, "DELETE FROM member WHERE id = 1")
	r.awaitKeys("m:2")
	require.NoError(t, r.redis.Restart())
	r.awaitKeys("m:2")
}

func TestARedisThatComesBackEmptyMissesNoChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	f := r.start(memberRule)
	// Clients are back before the feed is: it lacks the password for now.
	r.do("CONFIG", "SET", "requirepass", "not yet")
	r.do("CLIENT", "KILL", "TYPE", "normal")
	r.do("FLUSHALL")
	r.plant("m:1", "m:2")
	f.awaitState(Disconnected)
	r.Exec(t, "DELETE FROM member WHERE id = 1")
	require.Eventually(t, func() bool { return f.lag() > 3*tick }, patience, 10*time.Millisecond)
	r.do("CONFIG", "SET", "requirepass", "")
	r.awaitKeys("m:2")
}

func TestAFlushLosesNoChange(t *testing.T) {
	t.Parallel()
	const rule = "member: {key: 'm:{id}', type: json, table: member, columns: [id], db: 1}"
	r := newRig(t, members)
	f := r.start(rule)
	options := r.redis.Options()
	options.DB = 1
	other := redis.NewClient(options)
	defer other.Close()
	r.do("FLUSHALL")
	require.Eventually(t, func() bool { return other.DBSize(t.Context()).Val() == 1 }, patience, time.Millisecond, "no new checkpoint")
	require.NoError(t, other.MSet(t.Context(), "m:1", "x", "m:2", "x").Err())
	require.NoError(t, f.stop())

	r.do("FLUSHDB") // of another database than the rule's
	r.Exec(t, "DELETE FROM member WHERE id = 1")
	r.settle(rule)
	require.Equal(t, []string{"m:2"}, other.Keys(t.Context(), "m:*").Val())
}

func TestAFullRedisStillDrops(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	r.do("HSET", "m:1", "id", "1")
	r.do("CONFIG", "SET", "maxmemory", "1")
	r.start(hashRule)
	r.Exec(t, "DELETE FROM member")
	r.awaitKeys()
}

func TestABusyTableMergesItsSweeps(t *testing.T) {
	t.Parallel()
	const rule = "all: {key: 'a:{n:int}', type: json_array, sql: 'SELECT name FROM member WHERE team > :n', depends_on: {member: all}}"
	r := newRig(t, members)
	f := r.start(rule)
	began := time.Now()
	for range 500 {
		r.Exec(t, "UPDATE member SET team = team + 1")
	}
	r.plant("a:1")
	r.Exec(t, "UPDATE member SET team = team + 1")
	r.awaitKeys()
	require.LessOrEqual(t, f.count("sweeps_total"), sweepBurst+time.Since(began).Seconds())
}

func TestChangesWithoutMarksAreSweptAgainEvenByTheNextProxy(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	f := r.start(hashRule)
	r.do("HSET", "m:1", "id", "1")
	r.Exec(t, "SET binlog_format = STATEMENT; UPDATE member SET name = 'amy'")
	r.awaitKeys()
	r.settle(hashRule)
	r.do("HSET", "m:1", "name", "an echo that no mark catches")
	require.NoError(t, f.stop())
	r.settle(hashRule)
	require.Empty(t, r.keys())
}

func TestAnXATransactionPreparedBeforeTheStart(t *testing.T) {
	t.Parallel()
	// Its commit sweeps the rules of every feed on the server.
	r := &rig{Database: testenv.NewMySQL(t).NewDatabase(t, members), t: t, redis: testenv.NewRedis(t)}
	conn, err := r.DB.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.ExecContext(t.Context(), "XA START 'x'; DELETE FROM member WHERE id = 1; XA END 'x'; XA PREPARE 'x'")
	require.NoError(t, err)
	r.start(memberRule)
	r.plant("m:1")
	_, err = conn.ExecContext(t.Context(), "XA COMMIT 'x'")
	require.NoError(t, err)
	r.awaitKeys()
}

func TestOutagesAndGapsOfMySQL(t *testing.T) {
	t.Parallel()
	server := testenv.NewMySQL(t)
	r := &rig{Database: server.NewDatabase(t, members), t: t, redis: testenv.NewRedis(t)}
	f := r.start(memberRule)
	r.plant("m:1", "m:2")

	// A crash in the middle of a transaction loses nothing, and TTLs are short while it lasts.
	open, err := r.DB.Begin()
	require.NoError(t, err)
	_, err = open.Exec("DELETE FROM member WHERE id = 2")
	require.NoError(t, err)
	require.Zero(t, f.TTLCap())
	server.Kill()
	_ = open.Rollback()
	f.awaitState(Disconnected)
	require.Eventually(t, func() bool { return f.TTLCap() == lateTTL }, patience, 10*time.Millisecond)
	require.NoError(t, server.Restart())
	r.Exec(t, "DELETE FROM member WHERE id = 1")
	r.awaitKeys("m:2")
	require.Eventually(t, func() bool { return f.TTLCap() == 0 }, patience, 10*time.Millisecond)
	require.Zero(t, f.count("sweeps_total"))
	require.NoError(t, f.stop())

	reset := "RESET BINARY LOGS AND GTIDS"
	if server.MariaDB {
		reset = "RESET MASTER"
	}
	r.Exec(t, "DELETE FROM member;"+reset)
	f = r.start(memberRule)
	require.Empty(t, r.keys())
	require.EqualValues(t, 1, f.count("binlog_gaps_total"))
	require.NoError(t, f.stop())

	// Another server's positions say nothing of this one's.
	r.plant("m:1")
	r.Database, err = testenv.SharedMySQL(t).CreateDatabase(r.Name, members)
	require.NoError(t, err)
	defer r.DB.Close()
	r.settle(memberRule)
	require.Empty(t, r.keys())
}

func TestWithoutTheGrants(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	r.connectWith("SELECT ON member")
	f := r.start(memberRule, ModeAuto)
	f.awaitState(Off)
	require.Zero(t, f.TTLCap())

	required := New(Options{DB: f.DB, Store: f.Store, Mode: ModeRequired, Catalog: f.Catalog, Metrics: metrics.New("test"), Log: f.Log})
	require.ErrorContains(t, required.Run(t.Context()), "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.*")
	require.False(t, required.Ready())
}

func TestWithoutRulesNothingIsWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	r.settle("{}")
	require.EqualValues(t, 0, r.do("DBSIZE"))
}

func TestSweepCountsWhatItDrops(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	f := r.start("odd: {key: '[*]{id}', type: json, table: member, columns: [id]}", ModeOff)
	for i := range 2500 {
		r.plant(fmt.Sprint("[*]", i))
	}
	r.plant("*1", "[*]x")
	r.do("SET", store.NoteKey("[*]1"), "L")
	dropped, err := f.Sweep(t.Context(), f.Catalog().Plans[0])
	require.NoError(t, err)
	require.Equal(t, 2500, dropped)
	require.ElementsMatch(t, []string{"*1", "[*]x"}, r.keys())
	require.EqualValues(t, 0, r.do("EXISTS", store.NoteKey("[*]1")))
}
