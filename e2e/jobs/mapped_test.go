package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/store"
	"readthrough/internal/testenv"
)

const mappedJobs = `
defaults: {timeout: 20s}
rules:
  member: {key: "member:{id}", type: hash, table: member, columns: [name, visits]}
  name: {key: "name:{id}", type: string, table: member, columns: [name]}
  stock: {key: "stock:{id}", type: string, table: member, columns: [visits], owner: redis}
jobs:
  visit:
    keys: "visit:*"
    trigger: sync
    steps:
      - foreach: redis("HINCRBY", "member:" + value, "visits", 1)
  sell:
    keys: "sale:*"
    trigger: sync
    steps:
      - filter: int(redis("GET", "stock:" + value)) > 0
      - foreach: redis("DECR", "stock:" + value)
  tally:
    keys: "member:*"
    trigger: sync
    steps:
      - foreach: redis("RPUSH", "tally", value.name, value.visits)
  rename:
    keys: "todo:*"
    steps:
      - foreach: redis("HSET", "member:" + value, "name", upper(redis("GET", "name:" + value)))
  forget:
    keys: "todo:*"
    steps:
      - foreach: redis("DEL", "name:" + value)
`

func startMapped(t *testing.T) (*testenv.Redis, *testenv.Database, *testenv.Proxy, *testenv.Conn) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	db := testenv.NewDatabase(t, `CREATE TABLE member (id INT PRIMARY KEY, name VARCHAR(20), visits INT);
		INSERT INTO member VALUES (1, 'ann', 1), (2, 'bob', 20), (3, 'cy', 30)`)
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{Mapping: mappedJobs, Redis: redis.URL(), MySQL: db.DSN, Args: []string{"--binlog", "off"}})
	return redis, db, proxy, testenv.NewConn(t, proxy.Addr)
}

func TestJobsLoadColdKeysAndLeaveNoPartialObject(t *testing.T) {
	redis, db, proxy, conn := startMapped(t)
	whole := func(key, name, visits string) {
		require.Equal(t, map[string]string{"name": name, "visits": visits}, redis.Client.HGetAll(t.Context(), key).Val())
		require.Positive(t, redis.Client.TTL(t.Context(), key).Val())
	}
	pipeline(t, conn, "SET visit:a 1 -> +OK", "SET sale:a 1 -> +OK", "SET sale:b 1 -> +OK", "GET stock:1 -> $1 0")
	whole("member:1", "ann", "2")

	pipeline(t, conn, "SET todo:a 2 -> +OK", "RT.RUN rename -> *2 *1 $6 todo:a *0")
	whole("member:2", "BOB", "20")

	conn.Must(t, "SET", "todo:a", "3")
	output := testenv.Run(t, "run", "rename", "--mapping", proxy.MappingPath, "--redis", redis.URL(), "--mysql", db.DSN)
	require.Zero(t, output.Code, output.Stderr)
	whole("member:3", "CY", "30")
	require.Zero(t, proxy.Metric(t, "readthrough_job_failures_total"))
}

func TestAFailedLoadFailsTheRunAndWritesNothing(t *testing.T) {
	redis, db, proxy, conn := startMapped(t)
	db.Exec(t, "DROP TABLE member")
	pipeline(t, conn, "SET visit:a 1 -> +OK")
	require.Equal(t, 1.0, proxy.Metric(t, "readthrough_job_failures_total", "name", "visit"))
	require.Zero(t, redis.Client.Exists(t.Context(), "member:1").Val())
}

func TestAJobsWriteDefeatsALoadInFlight(t *testing.T) {
	redis, db, proxy, conn := startMapped(t)
	lock, err := db.DB.Conn(t.Context())
	require.NoError(t, err)
	defer lock.Close()
	_, err = lock.ExecContext(t.Context(), "LOCK TABLES member WRITE")
	require.NoError(t, err)

	reader := testenv.NewConn(t, proxy.Addr)
	require.NoError(t, reader.Send("GET", "name:1"))
	require.Eventually(t, func() bool {
		return redis.Client.Exists(t.Context(), store.NoteKey("name:1")).Val() == 1
	}, 20*time.Second, time.Millisecond)
	pipeline(t, conn, "SET todo:a 1 -> +OK", "RT.RUN forget -> *2 *1 $6 todo:a *0")
	_, err = lock.ExecContext(t.Context(), "UNLOCK TABLES")
	require.NoError(t, err)

	require.Equal(t, testenv.Bulk("ann"), reader.Next(t))
	require.Zero(t, redis.Client.Exists(t.Context(), "name:1").Val())
}

func TestATriggerOnAColdKeySeesTheWholeObjectAsWritten(t *testing.T) {
	_, _, _, conn := startMapped(t)
	pipeline(t, conn,
		"HINCRBY member:1 visits 1 -> :2", "HSET member:1 visits 7 -> :0",
		"MULTI -> +OK", "HINCRBY member:2 visits 1 -> +QUEUED", "HINCRBY member:2 visits 1 -> +QUEUED", "EXEC -> *2 :21 :22",
	)
	require.Equal(t, testenv.Encode("ann", "2", "ann", "7", "bob", "21", "bob", "22"), conn.Must(t, "LRANGE", "tally", "0", "-1"))
}
