package main

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestTapeCountsWhatRedisServed(t *testing.T) {
	redis := testenv.NewRedis(t)
	s := shape{kind: "string", table: table{keys: 100, size: 30_000}} // replies span several reads
	require.NoError(t, fill(redis.Addr, s))

	taken, err := reads(s, 5, 16)(redis.Addr, 50*time.Millisecond)
	require.NoError(t, err)
	require.Positive(t, taken.ops)
	require.Len(t, taken.latencies, taken.ops/16)
	require.Regexp(t, `keyspace_hits:`+strconv.Itoa(taken.ops)+`\r`, redis.Client.Info(t.Context(), "stats").Val())
}

func TestTapeRefusesOneWrongByte(t *testing.T) {
	redis := testenv.NewRedis(t)
	s := shape{kind: "string", table: table{keys: 100, size: 30_000}}
	require.NoError(t, fill(redis.Addr, s))
	require.NoError(t, redis.Client.SetRange(t.Context(), s.key(77), 29_999, "y").Err())

	err := playOnce(redis.Addr, tape{clients: 2, depth: 20}, 100, s.read)
	require.ErrorContains(t, err, "xy")
}
