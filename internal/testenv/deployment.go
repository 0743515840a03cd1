package testenv

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Topology is a way to deploy Redis.
type Topology string

// The topologies. A cluster and a set of shards have three masters.
const (
	Single   Topology = "single"
	Sentinel Topology = "sentinel"
	Cluster  Topology = "cluster"
	Shards   Topology = "shards"
)

// DeploymentOptions configures every server of a deployment.
type DeploymentOptions struct {
	RedisOptions
	// Failover gives each master of a cluster or Sentinel group a replica, which takes over about a second
	// after the master stops answering. Without it no time-out is short enough for a busy machine to cause one.
	Failover bool
}

// Deployment is a running Redis of any topology.
type Deployment struct {
	Topology Topology
	// Servers holds the first masters, then their replicas in the same order.
	Servers   []*Redis
	Sentinels []*SentinelProcess

	options DeploymentOptions
}

// StartDeployment returns when the deployment serves every key.
func StartDeployment(topology Topology, options DeploymentOptions) (*Deployment, error) {
	d := &Deployment{Topology: topology, options: options}
	var err error
	switch topology {
	case Single:
		_, err = d.addServer()
	case Sentinel:
		err = d.startSentinelGroup()
	case Cluster:
		err = d.startCluster()
	case Shards:
		for len(d.Servers) < 3 && err == nil {
			_, err = d.addServer()
		}
	default:
		err = fmt.Errorf("unknown topology %q", topology)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// NewDeployment starts a deployment for one test, with at most one set of options.
func NewDeployment(t testing.TB, topology Topology, options ...DeploymentOptions) *Deployment {
	t.Helper()
	d, err := StartDeployment(topology, optional(options))
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

// EachTopology runs test as a parallel subtest on a new deployment of each topology. A cluster takes two
// seconds to start, so it pays to put several cases in one test.
func EachTopology(t *testing.T, test func(*testing.T, *Deployment), options ...DeploymentOptions) {
	t.Helper()
	for _, topology := range []Topology{Cluster, Sentinel, Shards, Single} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			test(t, NewDeployment(t, topology, options...))
		})
	}
}

func (d *Deployment) addServer(args ...string) (*Redis, error) {
	options := d.options.RedisOptions
	if options.Password != "" {
		args = append(args, "--masterauth", options.Password)
	}
	if options.TLS != nil {
		args = append(args, "--tls-replication", "yes", "--tls-cluster", "yes")
	}
	options.Args = append(args, options.Args...)
	server, err := StartRedis(options)
	if err == nil {
		d.Servers = append(d.Servers, server)
	}
	return server, err
}

// failureTimeout is how long, in milliseconds, a master may be silent before it counts as failed.
func (d *Deployment) failureTimeout() string {
	if d.options.Failover {
		return "1000"
	}
	return strconv.FormatInt(patience.Milliseconds(), 10)
}

// URL is the deployment as the proxy's --redis flag takes it.
func (d *Deployment) URL() string {
	u, _ := url.Parse(d.Servers[0].URL())
	var addrs []string
	for _, server := range d.Servers {
		addrs = append(addrs, server.Addr)
	}
	if d.Topology == Sentinel {
		addrs, u.Path = nil, "/"+sentinelMaster
		for _, sentinel := range d.Sentinels {
			addrs = append(addrs, sentinel.Addr)
		}
	}
	if d.Topology != Single {
		u.Scheme += "+" + string(d.Topology)
	}
	u.Host = strings.Join(addrs, ",")
	return u.String()
}

// Masters returns the running servers that are masters now. It must not be called while one is frozen.
func (d *Deployment) Masters() []*Redis {
	return slices.DeleteFunc(slices.Clone(d.Servers), func(server *Redis) bool {
		return !server.Running() || server.info("replication", "role") != "master"
	})
}

// Holder returns the master that has key in database 0, or nil. It asks the servers, not the proxy.
func (d *Deployment) Holder(key string) *Redis {
	for _, master := range d.Masters() {
		if master.Client.Exists(context.Background(), key).Val() == 1 {
			return master
		}
	}
	return nil
}

// Replica returns the server that started as the replica of one of the first masters.
func (d *Deployment) Replica(master *Redis) *Redis {
	return d.Servers[slices.Index(d.Servers, master)+len(d.Servers)/2]
}

// AwaitPromotion returns once the deployment announces replica as a master.
func (d *Deployment) AwaitPromotion(replica *Redis) error {
	return await("the promotion of "+replica.Addr, func() bool {
		if d.Topology == Sentinel {
			return slices.ContainsFunc(d.Sentinels, func(s *SentinelProcess) bool { return s.masterPort() == strconv.Itoa(replica.Port) })
		}
		return replica.info("replication", "role") == "master"
	})
}

// Close kills every process and removes its folder.
func (d *Deployment) Close() {
	for _, sentinel := range d.Sentinels {
		sentinel.Close()
	}
	for _, server := range d.Servers {
		server.Close()
	}
}

// info is one value of INFO, or empty if the server does not answer.
func (r *Redis) info(section, name string) string {
	for _, values := range r.Client.InfoMap(context.Background(), section).Val() {
		return values[name]
	}
	return ""
}

// awaitReplication returns once replica has its master's data and is sent each write as it happens.
func awaitReplication(master, replica *Redis) error {
	return await("the replication to "+replica.Addr, func() bool {
		master.Client.FlushAll(context.Background()) // a write that a cluster takes without a key
		return replica.info("replication", "master_link_status") == "up" && replica.info("commandstats", "cmdstat_flushall") != ""
	})
}

func await(what string, done func() bool) error {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%s did not happen in %s", what, patience)
		}
	}
	return nil
}
