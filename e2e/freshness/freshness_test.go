package freshness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestAHeldCommitLeavesNoStaleKey(t *testing.T) {
	t.Parallel()
	mysql := newHolder(t)
	db := mysql.NewDatabase(t, counters, "CREATE TABLE keyless (id INT, n INT); INSERT INTO keyless VALUES (1, 0)")
	redis := testenv.NewRedis(t)
	p := testenv.NewProxy(t, testenv.ProxyOptions{
		Mapping: counterRules + `  keyless: {key: "k:{id}", type: string, table: keyless, columns: [n]}`, Redis: redis.URL(), MySQL: db.DSN,
	})
	writer, err := db.DB.Conn(t.Context())
	require.NoError(t, err)
	defer writer.Close()

	for _, test := range []struct {
		name, before, held, key, old, fresh string
		outlast                             time.Duration // of the hold, beyond the reload of the old row
	}{
		{"update", "DO 1", "UPDATE counter SET n = 1 WHERE id = 1", "n:1", "0", "1", 0},
		{"delete", "DO 1", "DELETE FROM counter WHERE id = 2", "n:2", "0", "", 0},
		{"insert", "DO 1", "INSERT INTO counter VALUES (3, 7)", "n:3", "", "7", 0},
		{"XA", "XA START 'x'; UPDATE counter SET n = 2 WHERE id = 1; XA END 'x'; XA PREPARE 'x'", "XA COMMIT 'x'", "n:1", "1", "2", 0},
		{"no row to lock", "DO 1", "UPDATE keyless SET n = 1", "k:1", "0", "1", 1500 * time.Millisecond},
		{"longer than a lock is waited for", "DO 1", "UPDATE counter SET n = 3 WHERE id = 1", "n:1", "2", "3", 1500 * time.Millisecond},
	} {
		_, err := writer.ExecContext(t.Context(), test.before)
		require.NoError(t, err)
		cached := func() bool { return len(redis.Client.Keys(t.Context(), "*"+test.key).Val()) > 0 } // the value, or its absence
		require.Equal(t, test.old, get(p, test.key), test.name)
		rows := p.Metric(t, "readthrough_mysql_queries_total")
		require.True(t, cached(), test.name)

		require.NoError(t, mysql.holdCommits(true))
		committed := make(chan error, 1)
		go func() {
			_, err := writer.ExecContext(t.Context(), test.held)
			committed <- err
		}()
		// The event has dropped the key, and a reader has put the old row back.
		require.Eventually(t, func() bool {
			return get(p, test.key) == test.old && p.Metric(t, "readthrough_mysql_queries_total") > rows
		}, patience, 2*time.Millisecond, test.name)
		for end := time.Now().Add(test.outlast); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			require.Equal(t, test.old, get(p, test.key), test.name)
		}
		require.Empty(t, committed, test.name)

		require.NoError(t, mysql.holdCommits(false))
		require.NoError(t, <-committed)
		awaitValue(t, p, test.key, test.fresh)
	}
}

func TestEveryKindOfKeyFollowsItsRow(t *testing.T) {
	t.Parallel()
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		db := testenv.NewDatabase(t, counters)
		p := startProxy(t, db, d.URL())
		ctx := t.Context()
		ids := func() string { return strings.Join(p.Client.LRange(ctx, "ids", 0, -1).Val(), " ") }
		require.Empty(t, get(p, "n:3"))
		require.Equal(t, "1 2", ids())
		require.NoError(t, p.Client.Set(ctx, "app:3", "pickled", 0).Err())

		db.Exec(t, "INSERT INTO counter VALUES (3, 5)")
		awaitValue(t, p, "n:3", "5")
		awaitValue(t, p, "app:3", "")
		require.Eventually(t, func() bool { return ids() == "1 2 3" }, patience, time.Millisecond)

		// An app that repeats its UPDATE on the key, after a reader has loaded the new row.
		db.Exec(t, "UPDATE counter SET n = n + 1 WHERE id = 3")
		require.Eventually(t, func() bool { return p.Client.HGet(ctx, "h:3", "n").Val() == "6" }, patience, time.Millisecond)
		require.NoError(t, p.Client.HIncrBy(ctx, "h:3", "n", 1).Err())
		require.Equal(t, "6", p.Client.HGet(ctx, "h:3", "n").Val())

		// What changes while no proxy runs is applied before the next is ready, after a crash too.
		for n, end := range []func(){func() { require.Zero(t, p.Stop()) }, p.Kill} {
			require.NotEmpty(t, get(p, "n:1"))
			require.Equal(t, "0", get(p, "n:2"))
			end()
			db.Exec(t, "INSERT INTO unmapped VALUES ()"+strings.Repeat(", ()", 5000))
			db.Exec(t, fmt.Sprintf("UPDATE counter SET n = %d WHERE id = 1", n+1))
			require.NoError(t, p.Restart())
			require.Equal(t, fmt.Sprint(n+1), get(p, "n:1"))
			require.NotNil(t, d.Holder("n:2"), "an unchanged key was dropped")
		}
	})
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	db, redis := testenv.NewDatabase(t, counters), testenv.NewRedis(t)
	leader, standby := startProxy(t, db, redis.URL()), startProxy(t, db, redis.URL())
	awaitState(t, leader, "following")
	awaitState(t, standby, "standby")
	require.Equal(t, "0", get(standby, "n:1"))

	leader.Kill()
	died := time.Now()
	elections := redis.Client.Keys(t.Context(), "__rt:leader:*").Val()
	for _, election := range elections { // the bound on the takeover, without timing a busy machine
		require.LessOrEqual(t, redis.Client.PTTL(t.Context(), election).Val(), 3*time.Second)
	}
	db.Exec(t, "UPDATE counter SET n = 1")
	awaitValue(t, standby, "n:1", "1")
	t.Log("fresh again", time.Since(died), "after the leader died")
	awaitState(t, standby, "following")
}

func TestUnmappedTablesCostOnlyCheckpoints(t *testing.T) {
	t.Parallel()
	db, redis := testenv.NewDatabase(t, counters), testenv.NewRedis(t)
	p := startProxy(t, db, redis.URL())
	monitor := testenv.NewConn(t, redis.Addr)
	monitor.Must(t, "MONITOR")
	began := time.Now()
	for range 1000 {
		db.Exec(t, "INSERT INTO unmapped VALUES ()")
	}
	db.Exec(t, "UPDATE unmapped SET id = -id; ALTER TABLE unmapped ADD counter INT; TRUNCATE unmapped")
	db.Exec(t, "INSERT INTO counter VALUES (77, 0)") // its drop ends the record

	bookkeeping := 0
	for line := monitor.Next(t); !strings.Contains(line, "n:77"); line = monitor.Next(t) {
		if strings.Contains(line, `"__rt:leader:`) || strings.Contains(line, `"__rt:checkpoint:`) {
			bookkeeping++
			continue
		}
		require.Regexp(t, `(?i)\] "(ping|hello|client|command|info|config|select|acl)"`, line, "neither a checkpoint nor a health check")
	}
	require.LessOrEqual(t, float64(bookkeeping), 6*(time.Since(began).Seconds()+2))
	require.EqualValues(t, 1, p.Metric(t, "readthrough_binlog_rows_total"))
}

func TestWithoutTheBinlogTheStartSaysWhy(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, counters)
	db.Exec(t, fmt.Sprintf("CREATE USER %s IDENTIFIED BY 'pw'; GRANT SELECT ON counter TO %[1]s", db.Name))
	config := db.Server.Config(db.Name)
	config.User, config.Passwd = db.Name, "pw"
	options := testenv.ProxyOptions{Mapping: counterRules, Redis: testenv.NewRedis(t).URL(), MySQL: config.FormatDSN()}
	const remedy = "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO"

	p := testenv.NewProxy(t, options)
	require.Contains(t, p.Logs(), remedy)
	require.True(t, inState(p, "off"))
	require.Equal(t, "0", get(p, "n:1"))
	db.Exec(t, "UPDATE counter SET n = 1")
	require.NoError(t, p.Client.Del(t.Context(), "n:1").Err())
	require.Equal(t, "1", get(p, "n:1"))

	options.Args = []string{"--binlog", "required"}
	_, err := testenv.StartProxy(options)
	require.ErrorContains(t, err, remedy)
}
