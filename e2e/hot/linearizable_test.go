package hot

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"readthrough/internal/testenv"
)

var trackerID = regexp.MustCompile(`(?m)^id=(\d+) .* flags=t `)

func killTrackers(t *testing.T, redis *testenv.Redis) (killed int64) {
	t.Helper()
	for _, match := range trackerID.FindAllStringSubmatch(redis.Client.ClientList(t.Context()).Val(), -1) {
		killed += redis.Client.ClientKillByFilter(t.Context(), "ID", match[1]).Val()
	}
	return killed
}

// access is a GET, or a SET of value.
type access struct{ key, value string }

var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) (partitions [][]porcupine.Operation) {
		byKey := map[string][]porcupine.Operation{}
		for _, operation := range history {
			key := operation.Input.(access).key
			byKey[key] = append(byKey[key], operation)
		}
		for _, operations := range byKey {
			partitions = append(partitions, operations)
		}
		return partitions
	},
	Init: func() any { return testenv.Bulk("first") },
	Step: func(state, input, output any) (bool, any) {
		if value := input.(access).value; value != "" {
			return output == "+OK\r\n", testenv.Bulk(value)
		}
		return output == state, state
	},
}

// checkHistory has clients of two proxies, and of Redis itself, read and write a few
// keys while tracking connections are killed and their invalidations are delayed.
func checkHistory(t *testing.T, binary string) (linearizable bool) {
	t.Helper()
	const keys, hotHitsWanted = 6, 1500
	redis, db := testenv.NewRedis(t), testenv.NewDatabase(t, schema)
	relay := newRelay(t, redis.Addr)
	for id := range keys {
		require.NoError(t, redis.Client.Set(t.Context(), fmt.Sprint("name:", id), "first", 0).Err())
	}
	var proxies []*testenv.Proxy
	for _, addr := range []string{redis.Addr, relay.addr} {
		proxies = append(proxies, testenv.NewProxy(t, testenv.ProxyOptions{
			Mapping: rules, Redis: "redis://" + addr, MySQL: db.DSN, Args: []string{"--binlog", "off"}, Binary: binary,
		}))
	}
	addrs := []string{proxies[0].Addr, proxies[0].Addr, proxies[1].Addr, proxies[1].Addr, redis.Addr}
	histories, started, done := make([][]porcupine.Operation, len(addrs)), time.Now(), make(chan struct{})
	var clients errgroup.Group
	for client, addr := range addrs {
		conn, random := testenv.NewConn(t, addr), rand.New(rand.NewPCG(1, uint64(client)))
		clients.Go(func() error {
			for n := 0; ; n++ {
				input := access{key: fmt.Sprint("name:", random.IntN(keys))}
				args := []string{"GET", input.key}
				if random.IntN(200) == 0 {
					input.value = fmt.Sprint(client, "-", n)
					args = []string{"SET", input.key, input.value}
				}
				call := time.Since(started)
				output, err := conn.Do(args...)
				histories[client] = append(histories[client], porcupine.Operation{
					ClientId: client, Input: input, Output: output, Call: int64(call), Return: int64(time.Since(started)),
				})
				select {
				case <-done:
					return err
				case <-time.After(100 * time.Microsecond):
				}
			}
		})
	}
	hotHits := func(p *testenv.Proxy) float64 { return p.Metric(t, "readthrough_hot_cache_hits_total") }
	for round := 1.0; round <= 3; round++ {
		for min(hotHits(proxies[0]), hotHits(proxies[1])) < round*hotHitsWanted/3 {
			require.Less(t, time.Since(started), 6*patience, "too few hot hits")
			for range 5 { // the delays are the fault
				relay.tracking.Lock()
				time.Sleep(5 * time.Millisecond)
				relay.tracking.Unlock()
				time.Sleep(15 * time.Millisecond)
			}
		}
		killTrackers(t, redis)
	}
	close(done)
	require.NoError(t, clients.Wait())
	history := slices.Concat(histories...)
	t.Logf("%d operations, %.0f from the hot cache", len(history), hotHits(proxies[0])+hotHits(proxies[1]))
	return porcupine.CheckOperations(registers, history)
}

func TestLinearizable(t *testing.T) {
	t.Parallel()
	require.True(t, checkHistory(t, ""))
}
