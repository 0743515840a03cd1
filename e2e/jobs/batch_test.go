package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

const batchJobs = `
  total:
    keys: "key:*"
    steps:
      - sum: value
  lengths:
    keys: "key:*"
    steps:
      - countby: len(value)
  visit:
    keys: "key:*"
    steps:
      - map: redis("INCR", "visited")
      - count
`

func TestRunGivesResultsThenErrors(t *testing.T) {
	_, proxy, conn := start(t, batchJobs)
	pipeline(t, conn,
		"MSET key:1 1 key:2 20 key:3 x -> +OK",
		`RT.RUN total -> *2 *1 $2 21 *1 $34 key:3: line 5: "x" is not a number`,
		"rt.run lengths -> *2 *2 *2 $1 1 $1 2 *2 $1 2 $1 1 *0",
		"RT.RUN visit -> *2 *1 $1 3 *0", "GET visited -> $1 3",
		`RT.RUN totl -> -ERR readthrough: unknown job "totl"; did you mean "total"?`,
		"RT.RUN -> -ERR wrong number of arguments...",
	)
	require.Equal(t, 3.0, proxy.Metric(t, "readthrough_job_runs_total"))
	require.Equal(t, 1.0, proxy.Metric(t, "readthrough_job_failures_total", "name", "total"))
}

func TestRunLimitsItsErrors(t *testing.T) {
	redis, proxy, _ := start(t, batchJobs)
	require.NoError(t, redis.Client.Do(t.Context(), "DEBUG", "POPULATE", 1500).Err())
	reply, err := proxy.Client.Do(t.Context(), "RT.RUN", "total").Slice()
	require.NoError(t, err)
	require.Len(t, reply[1], 1001)
	require.Equal(t, "500 more errors were left out", reply[1].([]any)[1000])
}

func TestJobsNeedThePermissionForFlushDB(t *testing.T) {
	redis, _, conn := start(t, batchJobs)
	require.NoError(t, redis.Client.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">pw", "+@all", "-flushdb", "~*").Err())
	pipeline(t, conn, "SET key:secret x -> +OK", "RT.RUN total -> *2...",
		"AUTH app pw -> +OK", "RT.RUN visit -> -NOPERM...", "GET visited -> $-1")
	require.NotContains(t, conn.Must(t, "RT.JOBS"), "secret")
}

func TestRunStopsWhenItsCallerLeavesAndOthersStayServed(t *testing.T) {
	const keys = 300_000
	redis, proxy, conn := start(t, batchJobs)
	require.NoError(t, redis.Client.Do(t.Context(), "DEBUG", "POPULATE", keys).Err())
	caller := testenv.NewConn(t, proxy.Addr)
	require.NoError(t, caller.Send("RT.RUN", "visit"))
	eventually(t, conn, ":1\r\n", "EXISTS", "visited")
	require.NoError(t, caller.Close())

	require.Eventually(t, func() bool { return proxy.Metric(t, "readthrough_job_runs_total") == 1 }, 20*time.Second, 5*time.Millisecond)
	visited, err := redis.Client.Get(t.Context(), "visited").Int()
	require.NoError(t, err)
	require.Less(t, visited, keys)
}

func TestRunSubcommand(t *testing.T) {
	redis, proxy, conn := start(t, batchJobs)
	run := func(job string) testenv.Output {
		return testenv.Run(t, "run", job, "--mapping", proxy.MappingPath, "--redis", redis.URL())
	}
	conn.Must(t, "MSET", "key:1", "1", "key:2", "20")
	require.Equal(t, testenv.Output{Stdout: "21\n"}, run("total"))
	require.Equal(t, testenv.Output{Stdout: `["1","1"]` + "\n" + `["2","1"]` + "\n"}, run("lengths"))

	conn.Must(t, "SET", "key:3", "x")
	output := run("total")
	require.Equal(t, "21\n", output.Stdout)
	require.Contains(t, output.Stderr, `key:3: line 5: "x" is not a number`)
	require.Equal(t, 1, output.Code)

	require.Contains(t, run("totl").Stderr, `did you mean "total"?`)
}

func TestAMistakeInAStepStopsEverySubcommand(t *testing.T) {
	redis, proxy, _ := start(t, batchJobs)
	require.NoError(t, proxy.WriteMapping("jobs:"+strings.Replace(batchJobs, `"INCR"`, `"BLPOP"`, 1)))
	for _, args := range [][]string{
		{"check"}, {"run", "total"},
		{"serve", "--listen", testenv.Loopback(testenv.FreePort()), "--metrics", testenv.Loopback(testenv.FreePort())},
	} {
		output := testenv.Run(t, append(args, "--mapping", proxy.MappingPath, "--redis", redis.URL())...)
		require.Equal(t, 1, output.Code, args)
		require.Contains(t, output.Stdout+output.Stderr, fmt.Sprint(proxy.MappingPath, ":13: job visit: map: redis() refuses BLPOP"), args)
	}
}
