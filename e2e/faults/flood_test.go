//go:build soak

package faults

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestAMillionAbsentKeys(t *testing.T) {
	const keys, clients = 1_000_000, 4
	s := newStack(t, testenv.NewDatabase(t, schema))
	started, floods := time.Now(), make(chan error)
	for client := range clients {
		var flood strings.Builder
		for id := client; id < keys; id += clients {
			flood.WriteString(testenv.Encode("GET", fmt.Sprint("name:", 10_000+id)))
		}
		conn := testenv.NewConn(t, s.proxy.Addr)
		conn.Timeout = 5 * time.Minute
		go func() { _ = conn.SendRaw(flood.String()) }() // the reader sees any failure
		go func() {
			replies := make([]byte, keys/clients*len("$-1\r\n"))
			_, err := io.ReadFull(conn, replies)
			if err == nil && strings.Count(string(replies), "$-1\r\n") != keys/clients {
				err = fmt.Errorf("not all null: %.100q", strings.ReplaceAll(string(replies), "$-1\r\n", ""))
			}
			floods <- err
		}()
	}
	var waits []time.Duration
	for left := clients; left > 0; {
		select {
		case err := <-floods:
			require.NoError(t, err)
			left--
		case <-time.After(50 * time.Millisecond):
			key, value := s.nextCold()
			asked := time.Now()
			require.Equal(t, value, s.ask("GET", key))
			waits = append(waits, time.Since(asked))
		}
	}
	took, marks := time.Since(started), s.redis.Client.DBSize(t.Context()).Val()
	t.Logf("took %s; %d keys in Redis; %.0f MB resident; another client's slowest cold read %s",
		took, marks, s.proxy.Metric(t, "process_resident_memory_bytes")/1e6, slices.Max(waits))
	require.Less(t, marks, int64(210_000))
}

// BenchmarkGrowth gives the time, and the proxy's allocation, for each unit of a usual job and of one ten times as large.
func BenchmarkGrowth(b *testing.B) {
	redis := testenv.NewRedis(b)
	proxy := testenv.NewProxy(b, testenv.ProxyOptions{Mapping: rules, Redis: redis.URL(), MySQL: testenv.NewDatabase(b, schema).DSN})
	conn := testenv.NewConn(b, proxy.Addr)
	for _, job := range []struct {
		name  string
		usual int
		make  func(size int) (input string, replies int)
	}{
		{"pipeline", 10_000, func(n int) (string, int) { return strings.Repeat(testenv.Encode("GET", "name:1"), n), n }},
		{"value", 1 << 20, func(n int) (string, int) {
			return testenv.Encode("SET", "name:2", strings.Repeat("v", n)) + testenv.Encode("GET", "name:2"), 2
		}},
		{"arguments", 10_000, func(n int) (string, int) {
			return testenv.Encode(append([]string{"MGET"}, slices.Repeat([]string{"name:1", "unmapped"}, n/2)...)...), 1
		}},
	} {
		for _, size := range []int{job.usual, 10 * job.usual} {
			b.Run(fmt.Sprint(job.name, "/", size), func(b *testing.B) {
				input, replies := job.make(size)
				before := proxy.Metric(b, "go_memstats_alloc_bytes_total")
				for b.Loop() {
					require.NoError(b, conn.SendRaw(input))
					for range replies {
						if _, err := conn.Receive(); err != nil {
							b.Fatal(err)
						}
					}
				}
				units := float64(b.N * size)
				b.ReportMetric(float64(b.Elapsed())/units, "ns/unit")
				b.ReportMetric((proxy.Metric(b, "go_memstats_alloc_bytes_total")-before)/units, "B/unit")
			})
		}
	}
}
