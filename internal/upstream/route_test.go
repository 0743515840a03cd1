//go:build !race

package upstream

import (
	"bytes"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"readthrough/internal/command"
	"readthrough/internal/netloop"
	"readthrough/internal/resp"
	"readthrough/internal/testenv"
)

// The race detector makes pools forget, so this file is built without it. The
// loop does not run: the test hands each lane the replies that it waits for.
func TestRoutingDoesNotAllocate(t *testing.T) {
	for _, kind := range []testenv.Topology{testenv.Single, testenv.Cluster, testenv.Shards} {
		d := testenv.NewDeployment(t, kind)
		topology, err := Open(t.Context(), Options{URL: d.URL()})
		require.NoError(t, err)
		require.NoError(t, topology.Close()) // its refreshes would be counted
		described, err := d.Servers[0].Client.Do(t.Context(), "COMMAND").Slice()
		require.NoError(t, err)
		table, err := command.NewTable(described)
		require.NoError(t, err)
		loop, err := netloop.New()
		require.NoError(t, err)
		gauge := prometheus.NewGauge(prometheus.GaugeOpts{})
		route := NewLanes(loop, topology, gauge, gauge).Route(Identity{}, Commands)

		for _, args := range [][]string{{"GET", "a"}, {"MGET", "a", "b", "c", "d"}, {"DEL", "a", "b", "c", "d"}} {
			call, answered := table.Parse(resp.AppendCommand(nil, args...)), 0
			reply := []byte(":1\r\n")
			if args[0] == "MGET" {
				reply = resp.Join(bytes.SplitAfter([]byte(":1\r\n:2\r\n:3\r\n:4\r\n"), []byte("\n"))[:4])
			}
			var to Receiver = ReplyFunc(func([]byte) { answered++ })
			allocations := testing.AllocsPerRun(1000, func() {
				route.Send(call, to)
				for _, lane := range route.set.pipes {
					for lane.waiting.len() > 0 {
						lane.Receive(reply)
					}
				}
			})
			require.Zero(t, allocations, "%s %s", kind, args[0])
			require.Equal(t, 1001, answered)
		}
	}
}
