package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
	"readthrough/internal/upstream"
)

const (
	patience = 30 * time.Second
	tick     = 5 * time.Millisecond
)

func open(t testing.TB, options upstream.Options) *upstream.Topology {
	t.Helper()
	topology, err := upstream.Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, topology.Close()) })
	return topology
}

func TestKeysReachTheirMasterWithPasswordAndTLS(t *testing.T) {
	t.Parallel()
	certs := testenv.NewCerts(t)
	const password = "p@ss/w,rd?%"
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		topology := open(t, upstream.Options{URL: d.URL(), TLS: certs.ClientConfig()})
		require.NoError(t, topology.Ping(t.Context()))
		require.Len(t, topology.Nodes(), len(d.Masters()))
		for i := range 30 {
			key := fmt.Sprint("key:", i)
			require.NoError(t, topology.Client(key, 0).Set(t.Context(), key, i, 0).Err())
			require.Equal(t, d.Holder(key).Addr, topology.NodeFor(key).Addr())
		}
		for _, node := range topology.Nodes() {
			require.NoError(t, node.Client(0).Set(t.Context(), "home"+node.Home(), 1, 0).Err())
		}

		for _, wrong := range []upstream.Options{{URL: d.URL()}, {URL: d.URL(), TLS: certs.ClientConfig(), Password: "wrong-secret"}} {
			err := open(t, wrong).Ping(t.Context())
			require.Regexp(t, "unknown authority|WRONGPASS", err)
			require.NotRegexp(t, "wrong-secret|w,rd", err)
		}
	}, testenv.DeploymentOptions{Password: password, TLS: certs})
}

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, testenv.RedisOptions{Password: "secret"})
	topology := open(t, upstream.Options{URL: "unix://:secret@" + server.Socket})
	require.NoError(t, topology.Client("k", 3).Set(t.Context(), "k", "v", 0).Err())
	require.Contains(t, server.Client.Info(t.Context(), "keyspace").Val(), "db3:keys=1")
}

func TestOpensWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		var processes []*testenv.Process
		for _, server := range d.Servers {
			processes = append(processes, server.Process)
		}
		for _, sentinel := range d.Sentinels {
			processes = append(processes, sentinel.Process)
		}
		for _, process := range processes {
			process.Kill()
		}
		topology := open(t, upstream.Options{URL: d.URL()})
		require.ErrorContains(t, topology.Ping(t.Context()), "connection refused")
		require.Error(t, topology.Client("k", 0).Get(t.Context(), "k").Err())

		for _, process := range processes {
			require.NoError(t, process.Restart())
		}
		require.Eventually(t, func() bool { return topology.Ping(t.Context()) == nil }, patience, tick)
		require.Len(t, topology.Nodes(), len(d.Masters()))
	})
}

func TestFollowsTheSuccessorOfAHungMaster(t *testing.T) {
	t.Parallel()
	for _, kind := range []testenv.Topology{testenv.Sentinel, testenv.Cluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testenv.NewDeployment(t, kind, testenv.DeploymentOptions{Failover: true})
			topology := open(t, upstream.Options{URL: d.URL()})
			old, replica := topology.Nodes()[0], d.Replica(d.Servers[0])
			require.Equal(t, d.Servers[0].Addr, old.Addr())
			require.NoError(t, old.Ping(t.Context()))

			require.NoError(t, d.Servers[0].Signal(syscall.SIGSTOP))
			require.ErrorContains(t, old.Ping(t.Context()), old.Addr(), "a call that hangs on the old master ends")
			require.Eventually(t, func() bool { return topology.Nodes()[0].Addr() == replica.Addr }, patience, tick)
			require.Eventually(t, old.Deposed, patience, tick)
		})
	}
}

func TestALaggingSentinelDoesNotUndoAFailover(t *testing.T) {
	t.Parallel()
	d := testenv.NewDeployment(t, testenv.Sentinel, testenv.DeploymentOptions{Failover: true})
	// This one never hears of the failover: it watches a master of its own under the same name.
	_, err := d.AddSentinel(testenv.NewRedis(t))
	require.NoError(t, err)
	topology := open(t, upstream.Options{URL: d.URL()})

	d.Servers[0].Kill()
	promoted := func() bool { return topology.Nodes()[0].Addr() == d.Servers[1].Addr }
	require.Eventually(t, promoted, patience, tick)
	require.Never(t, topology.Nodes()[0].Deposed, 600*time.Millisecond, tick)
}

func TestOwnCommandsFollowAMigration(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	d := testenv.NewDeployment(t, testenv.Cluster)
	topology := open(t, upstream.Options{URL: d.URL()})
	client := topology.Client("{m}", 0)
	require.NoError(t, client.MSet(ctx, "{m}a", 0, "{m}b", 0).Err())
	from, to := d.Holder("{m}a"), d.Servers[0]
	require.NotEqual(t, from, to)
	migration, err := d.StartMigration(upstream.Slot("m"), from, to)
	require.NoError(t, err)
	require.NoError(t, migration.Move("{m}a"))

	incrBoth := func(p redis.Pipeliner) error {
		return errors.Join(p.Incr(ctx, "{m}a").Err(), p.Incr(ctx, "{m}b").Err())
	}
	require.EqualValues(t, 1, client.Incr(ctx, "{m}a").Val(), "ASK")
	_, err = client.Pipelined(ctx, incrBoth)
	require.NoError(t, err, "ASK for one command of a pipeline")

	split := make(chan error)
	go func() {
		_, err := client.TxPipelined(ctx, incrBoth)
		split <- err
	}()
	require.Eventually(t, func() bool {
		return strings.Contains(from.Client.Info(ctx, "errorstats").Val()+to.Client.Info(ctx, "errorstats").Val(), "TRYAGAIN")
	}, patience, tick)
	require.NoError(t, migration.Finish())
	require.NoError(t, <-split, "a transaction waits until its keys are together")

	_, err = client.TxPipelined(ctx, incrBoth)
	require.NoError(t, err, "MOVED")
	require.Equal(t, []any{"4", "3"}, client.MGet(ctx, "{m}a", "{m}b").Val())
	require.Eventually(t, func() bool { return topology.NodeFor("m").Addr() == to.Addr }, patience, tick)

	t.Run("but not to a server outside the cluster", func(t *testing.T) {
		outsider := testenv.NewRedis(t)
		before := outsider.Client.InfoMap(ctx, "stats").Item("Stats", "total_connections_received")
		ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		require.Error(t, client.Eval(ctx, "return redis.error_reply(ARGV[1])", []string{"{m}a"}, "MOVED 1 "+outsider.Addr).Err())
		require.Equal(t, before, outsider.Client.InfoMap(t.Context(), "stats").Item("Stats", "total_connections_received"))
	})
}
