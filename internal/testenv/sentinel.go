package testenv

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/redis/go-redis/v9"
)

const sentinelMaster = "main"

// SentinelProcess is a running sentinel. It has the password and certificates of the servers.
type SentinelProcess struct {
	*Process
	Addr   string
	Client *redis.SentinelClient
}

// startSentinelGroup starts one sentinel: more would only add the seconds that they take to meet and vote.
func (d *Deployment) startSentinelGroup() error {
	master, err := d.addServer()
	if err != nil {
		return err
	}
	if d.options.Failover {
		replica, err := d.addServer("--replicaof", "127.0.0.1", strconv.Itoa(master.Port))
		if err != nil {
			return err
		}
		if err := awaitReplication(master, replica); err != nil {
			return err
		}
	}
	sentinel, err := d.AddSentinel(master)
	if err != nil {
		return err
	}
	return await("the discovery of the replica", func() bool {
		replicas := sentinel.Client.Replicas(context.Background(), sentinelMaster).Val()
		return !d.options.Failover || len(replicas) > 0 && replicas[0]["master-link-status"] == "ok"
	})
}

// AddSentinel starts another sentinel, which watches master with a quorum of one.
func (d *Deployment) AddSentinel(master *Redis) (*SentinelProcess, error) {
	process, err := NewProcess()
	if err != nil {
		return nil, err
	}
	port := FreePort()
	config := fmt.Sprintf("bind 127.0.0.1\nsentinel monitor %[1]s 127.0.0.1 %[2]d 1\n"+
		"sentinel down-after-milliseconds %[1]s %[3]s\nsentinel failover-timeout %[1]s 5000\n", sentinelMaster, master.Port, d.failureTimeout())
	if certs := d.options.TLS; certs != nil {
		config += fmt.Sprintf("port 0\ntls-port %d\ntls-replication yes\ntls-cert-file %q\ntls-key-file %q\ntls-ca-cert-file %q\n",
			port, certs.ServerCert, certs.ServerKey, certs.CA)
	} else {
		config += fmt.Sprintf("port %d\n", port)
	}
	if master.Password != "" {
		config += fmt.Sprintf("requirepass %[1]q\nsentinel auth-pass %[2]s %[1]q\n", master.Password, sentinelMaster)
	}
	sentinel := &SentinelProcess{Process: process, Addr: Loopback(port)}
	sentinel.Client = redis.NewSentinelClient(clientOptions(sentinel.Addr, master.Password, master.tls))
	sentinel.Ready = func() error {
		conn, err := Dial(sentinel.Addr, nil)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	d.Sentinels = append(d.Sentinels, sentinel)
	path := process.Path("sentinel.conf")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, err
	}
	return sentinel, sentinel.Launch(master.Command[0], path, "--sentinel")
}

func (s *SentinelProcess) masterPort() string {
	if addr := s.Client.GetMasterAddrByName(context.Background(), sentinelMaster).Val(); len(addr) == 2 {
		return addr[1]
	}
	return ""
}

// Close closes Client, kills the sentinel and removes its folder.
func (s *SentinelProcess) Close() {
	s.Client.Close()
	s.Process.Close()
}
