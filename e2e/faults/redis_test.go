package faults

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

// answersLoadedRows checks that cold keys of each kind are answered, stored or not.
func (s *stack) answersLoadedRows(t *testing.T) {
	t.Helper()
	for _, reply := range s.missAtOnce() {
		require.Regexp(t, `^\$\d+\r\nv\d+\r\n$`, reply)
	}
	require.Equal(t, testenv.Bulk("v7"), s.ask("HGET", "item:7", "name"))
	require.Equal(t, testenv.Encode("id", "8", "name", "v8"), s.ask("HGETALL", "item:8"))
	require.Equal(t, testenv.Encode("0", "1", "2"), s.ask("LRANGE", "ids", "0", "-1"))
	require.Equal(t, "*2\r\n"+testenv.Bulk("v1998")+"$-1\r\n", s.ask("MGET", "name:1998", "name:5000"))
}

func TestRedisFaults(t *testing.T) {
	t.Parallel()
	do := func(t *testing.T, s *stack, command string) {
		t.Helper()
		require.Regexp(t, `^\+OK`, testenv.NewConn(t, s.redis.Addr).Must(t, strings.Fields(command)...))
	}
	refusesWrites := func(t *testing.T, s *stack, code string) {
		t.Helper()
		s.answersLoadedRows(t)
		require.Regexp(t, code, s.ask("SET", "name:1", "v"))
		require.Regexp(t, code, s.ask("SET", "unmapped", "v"))
		require.Regexp(t, code, s.ask("HSET", "item:1", "name", "v"))
	}
	for name, fault := range map[string]func(*testing.T, *stack){
		"restarted": func(t *testing.T, s *stack) {
			waiting := testenv.NewConn(t, s.proxy.Addr)
			defer waiting.Close()
			waiting.Must(t, "SUBSCRIBE", "news")
			s.redis.Kill()
			_, err := waiting.Receive()
			require.Error(t, err)
			for _, reply := range s.missAtOnce() {
				require.NotRegexp(t, `^\$`, reply, "neither a value nor a miss")
			}
			s.awaitMetric(t, "readthrough_redis_up", 0)
			_, err = s.proxy.Get("/readyz")
			require.Error(t, err)
			require.NoError(t, s.redis.Restart())
		},
		"frozen": func(t *testing.T, s *stack) {
			conn := testenv.NewConn(t, s.proxy.Addr)
			defer conn.Close()
			conn.Must(t, "PING")
			require.NoError(t, s.redis.Signal(syscall.SIGSTOP))
			require.NoError(t, conn.Send("INCR", "once"))
			for range 100 { // clients that give up
				impatient, err := testenv.Dial(s.proxy.Addr, nil)
				require.NoError(t, err)
				require.NoError(t, impatient.Send("GET", "name:1"))
				impatient.Close()
			}
			s.awaitMetric(t, "readthrough_redis_up", 0)
			require.NoError(t, s.redis.Signal(syscall.SIGCONT))
			require.Equal(t, ":1\r\n", conn.Next(t))
			require.Equal(t, testenv.Bulk("1"), conn.Must(t, "GET", "once"))
		},
		"full": func(t *testing.T, s *stack) {
			do(t, s, "CONFIG SET maxmemory 1")
			refusesWrites(t, s, "^-OOM")
			require.Equal(t, ":1\r\n", s.ask("DEL", "name:1"))
			do(t, s, "CONFIG SET maxmemory 0")
		},
		"read-only": func(t *testing.T, s *stack) {
			do(t, s, fmt.Sprint("REPLICAOF 127.0.0.1 ", testenv.FreePort()))
			refusesWrites(t, s, "^-READONLY")
			do(t, s, "REPLICAOF NO ONE")
		},
		"evicting": func(t *testing.T, s *stack) {
			do(t, s, "CONFIG SET maxmemory 5mb maxmemory-policy allkeys-random")
			for i := range 5 {
				for n := range 100 {
					require.NoError(t, s.redis.Client.Set(t.Context(), fmt.Sprint("filler", i, n), strings.Repeat("x", 30<<10), 0).Err())
				}
				s.answersLoadedRows(t)
			}
			require.NotContains(t, s.redis.Client.Info(t.Context(), "stats").Val(), "evicted_keys:0\r")
		},
		"flushed": func(t *testing.T, s *stack) { do(t, s, "FLUSHALL") },
		"without its scripts": func(t *testing.T, s *stack) {
			for id := range 3 {
				do(t, s, "SCRIPT FLUSH")
				require.Equal(t, fmt.Sprintf(":%d\r\n", 101+id), s.ask("HINCRBY", fmt.Sprint("item:", 100+id), "id", "1"))
				do(t, s, "SCRIPT FLUSH")
				require.Equal(t, ":2\r\n", s.ask("HLEN", fmt.Sprint("item:", 200+id)))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, testenv.NewDatabase(t, schema))
			fault(t, s)
			s.awaitLoads(t)
			s.answersLoadedRows(t)
			s.awaitFreshness(t)
			require.Eventually(t, func() bool { _, err := s.proxy.Get("/readyz"); return err == nil }, patience, 20*time.Millisecond)
		})
	}
}

func TestRedisDownAtStart(t *testing.T) {
	t.Parallel()
	s := &stack{redis: testenv.NewRedis(t), db: testenv.NewDatabase(t, schema)}
	s.redis.Kill()
	s.proxy = testenv.NewProxy(t, testenv.ProxyOptions{Mapping: rules, Redis: s.redis.URL(), MySQL: s.db.DSN, NoWait: true})
	require.Eventually(t, func() bool { _, err := s.proxy.Get("/healthz"); return err == nil }, patience, 20*time.Millisecond)
	require.NoError(t, s.redis.Restart())
	s.awaitLoads(t)
}
