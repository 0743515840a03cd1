package main

import (
	"fmt"
	"time"

	"readthrough/internal/testenv"
)

// topologyLoads forward unmapped reads to three nodes, against the proxy that is usual for each topology.
func topologyLoads() []load {
	gets := func() *tape { return uniform(tape{clients: usualClients, depth: 16}, usual.table.keys, usual.read) }
	mgets := func() *tape { return hundreds(usual) }
	return []load{
		spread(testenv.Cluster, predixy, "get/p16", "GET, pipeline 16", gets),
		spread(testenv.Cluster, predixy, "mget100", "MGET of 100", mgets),
		spread(testenv.Shards, twemproxy, "get/p16", "GET, pipeline 16", gets),
		spread(testenv.Shards, twemproxy, "mget100", "MGET of 100", mgets),
	}
}

func spread(topology testenv.Topology, other peer, name, about string, record func() *tape) load {
	return load{
		name: fmt.Sprint(topology, "/", name), about: about + ", of 10,000 unmapped keys on three nodes; 50 clients", share: 0.4,
		prepare: func(r *rig) ([]contender, error) {
			deployment, err := testenv.StartDeployment(topology, testenv.DeploymentOptions{})
			if err != nil {
				return nil, err
			}
			r.onClose(deployment.Close)
			proxy, err := r.proxy(testenv.ProxyOptions{Redis: deployment.URL()})
			if err != nil {
				return nil, err
			}
			// Proxies place keys on shards differently, so each stores its own.
			t, filled := record(), map[string]bool{}
			drive := func(addr string, duration time.Duration) (sample, error) {
				if !filled[addr] { // in the warm-up
					filled[addr] = true
					if err := fill(addr, usual); err != nil {
						return sample{}, err
					}
				}
				return t.play(addr, duration)
			}
			peers, err := r.peers(drive, backend{nodes: deployment.Servers, cluster: topology == testenv.Cluster}, other)
			return append([]contender{throughProxy(drive, proxy, deployment.Servers...)}, peers...), err
		},
	}
}
