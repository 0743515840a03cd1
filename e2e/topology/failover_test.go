package topology

import (
	"fmt"
	"io"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

var withReplicas = testenv.DeploymentOptions{Failover: true}

// failOver stops a master while rows change, and returns how long after the promotion its keys were served again.
func failOver(t *testing.T, topology testenv.Topology, signal syscall.Signal) time.Duration {
	s := newStack(t, testenv.NewDeployment(t, topology, withReplicas))
	s.awaitNames(t, func(id int) string { return fmt.Sprint("n", id) })
	master, key := s.Servers[0], s.keyOnEachMaster(t, "k")[0]
	cold := "name:" + fmt.Sprint(slices.IndexFunc(numbered("name:", rows), func(key string) bool { return s.Holder(key) == master }))
	s.heat(t, s.conn(t), "GET "+cold)
	subscriber := s.conn(t, "SUBSCRIBE news")
	require.Equal(t, []string{":1\r\n"}, pipeline(t, s.conn(t, "SET "+key+" 1"), "WAIT 1 0"))

	require.NoError(t, master.Signal(signal))
	s.db.Exec(t, "UPDATE item SET name = CONCAT('m', id)")
	require.NoError(t, s.AwaitPromotion(s.Replica(master)))
	promoted := time.Now()
	require.Eventually(t, func() bool {
		return pipelined(t, s.proxy.Client, func(p redis.Pipeliner) {
			p.Append(t.Context(), key, "")
			p.Del(t.Context(), cold)
			p.Get(t.Context(), cold)
		}) == nil
	}, patience, tick)
	resumed := time.Since(promoted)

	require.Equal(t, "1", s.proxy.Client.Get(t.Context(), key).Val(), "WAIT had confirmed it")
	s.awaitNames(t, func(id int) string { return fmt.Sprint("m", id) })
	require.NoError(t, subscriber.SetReadDeadline(time.Now().Add(patience)))
	_, err := io.ReadAll(subscriber)
	require.NoError(t, err, "a subscriber of the old master is disconnected, so that it subscribes again")
	return resumed
}

func TestFailover(t *testing.T) {
	t.Parallel()
	for _, topology := range []testenv.Topology{testenv.Sentinel, testenv.Cluster} {
		for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
			t.Run(string(topology)+"/"+name, func(t *testing.T) {
				t.Parallel()
				t.Log("served again", failOver(t, topology, signal), "after the promotion")
			})
		}
	}
}
