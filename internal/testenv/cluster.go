package testenv

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
)

const clusterSlots = 16384

func (d *Deployment) startCluster() error {
	const masters = 3
	ctx := context.Background()
	for i := range masters {
		master, err := d.addClusterNode()
		if err != nil {
			return err
		}
		if err := errors.Join(
			master.Client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err(),
			master.Client.ClusterAddSlotsRange(ctx, i*clusterSlots/masters, (i+1)*clusterSlots/masters-1).Err(),
		); err != nil {
			return err
		}
	}
	for d.options.Failover && len(d.Servers) < 2*masters {
		if _, err := d.addClusterNode(); err != nil {
			return err
		}
	}
	if err := d.meet(); err != nil {
		return err
	}
	for i, replica := range d.Servers[masters:] {
		if err := replica.Client.ClusterReplicate(ctx, d.Servers[i].clusterID()).Err(); err != nil {
			return err
		}
	}
	for i, replica := range d.Servers[masters:] {
		if err := awaitReplication(d.Servers[i], replica); err != nil {
			return err
		}
	}
	return d.awaitCluster(func(table string) bool { return strings.Count(table, "slave ") == len(d.Servers)-masters })
}

// AddMaster adds a master without slots to a cluster.
func (d *Deployment) AddMaster() (*Redis, error) {
	master, err := d.addClusterNode()
	if err != nil {
		return nil, err
	}
	return master, d.meet()
}

func (d *Deployment) addClusterNode() (*Redis, error) {
	return d.addServer("--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(FreePort()),
		"--cluster-node-timeout", d.failureTimeout(), "--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no")
}

// meet introduces every pair of nodes, which is quicker than gossip.
func (d *Deployment) meet() error {
	for i, server := range d.Servers {
		bus := server.Command[slices.Index(server.Command, "--cluster-port")+1]
		for _, other := range d.Servers[:i] {
			if err := other.Client.Do(context.Background(), "CLUSTER", "MEET", "127.0.0.1", server.Port, bus).Err(); err != nil {
				return err
			}
		}
	}
	return d.awaitCluster(func(table string) bool {
		return strings.Count(table, " connected") == len(d.Servers) && !strings.Contains(table, "handshake")
	})
}

// awaitCluster returns once every node serves, and has a CLUSTER NODES table that is settled.
func (d *Deployment) awaitCluster(settled func(table string) bool) error {
	ctx := context.Background()
	return await("the cluster's agreement", func() bool {
		return !slices.ContainsFunc(d.Servers, func(server *Redis) bool {
			return !strings.Contains(server.Client.ClusterInfo(ctx).Val(), "cluster_state:ok") || !settled(server.Client.ClusterNodes(ctx).Val())
		})
	})
}

func (r *Redis) clusterID() string { return r.Client.ClusterMyID(context.Background()).Val() }

// Migration is a cluster slot on its way from one master to another.
type Migration struct {
	Slot     int
	From, To *Redis

	deployment *Deployment
}

// StartMigration marks a slot as migrating, and moves no key yet.
func (d *Deployment) StartMigration(slot int, from, to *Redis) (*Migration, error) {
	m := &Migration{Slot: slot, From: from, To: to, deployment: d}
	return m, errors.Join(m.setSlot(to, "IMPORTING", from), m.setSlot(from, "MIGRATING", to))
}

// MoveSlot takes the steps of redis-cli --cluster reshard for one slot.
func (d *Deployment) MoveSlot(slot int, from, to *Redis) error {
	m, err := d.StartMigration(slot, from, to)
	if err != nil {
		return err
	}
	return m.Finish()
}

// Move moves some keys of the slot.
func (m *Migration) Move(keys ...string) error {
	args := []any{"MIGRATE", "127.0.0.1", m.To.Port, "", 0, patience.Milliseconds()}
	if m.To.Password != "" {
		args = append(args, "AUTH", m.To.Password)
	}
	args = append(args, "KEYS")
	for _, key := range keys {
		args = append(args, key)
	}
	return m.From.Client.Do(context.Background(), args...).Err()
}

// Finish moves the remaining keys and hands the slot over.
func (m *Migration) Finish() error {
	for {
		keys, err := m.From.Client.ClusterGetKeysInSlot(context.Background(), m.Slot, 10).Result()
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			break
		}
		if err := m.Move(keys...); err != nil {
			return err
		}
	}
	errs := []error{m.setSlot(m.To, "NODE", m.To), m.setSlot(m.From, "NODE", m.To)}
	for _, master := range m.deployment.Masters() {
		if master != m.To && master != m.From {
			errs = append(errs, m.setSlot(master, "NODE", m.To))
		}
	}
	return errors.Join(errs...)
}

func (m *Migration) setSlot(on *Redis, state string, other *Redis) error {
	return on.Client.Do(context.Background(), "CLUSTER", "SETSLOT", m.Slot, state, other.clusterID()).Err()
}
