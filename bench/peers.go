package main

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"readthrough/internal/testenv"
)

// backend is the Redis that a peer stands in front of: one node, shards or a cluster.
type backend struct {
	nodes   []*testenv.Redis
	cluster bool
}

// peer is another proxy. No one setting suits every load, so each has a few to choose from.
type peer struct {
	name, program string
	optional      bool // no distribution packages it
	tunings       func() []tuning
	// configure returns the text of its configuration file, and the arguments that precede the file's name.
	configure func(addr string, b backend, t tuning) (config string, args []string)
}

type tuning struct{ threads, buffer int }

func (t tuning) String() string {
	return fmt.Sprintf("threads %d, buffer %d KB", t.threads, t.buffer>>10)
}

// oneAndAllCores tries a single thread too, which often wins where client and Redis share the machine.
func oneAndAllCores(buffer int) []tuning {
	return slices.Compact([]tuning{{1, buffer}, {runtime.NumCPU(), buffer}})
}

var twemproxy = peer{
	name: "twemproxy", program: "nutcracker",
	tunings: func() []tuning { return []tuning{{1, 1 << 10}, {1, 16 << 10}, {1, 64 << 10}} },
	configure: func(addr string, b backend, t tuning) (string, []string) {
		var config strings.Builder
		fmt.Fprintf(&config, "pool:\n  listen: %s\n  redis: true\n  preconnect: true\n  backlog: 2048\n", addr)
		if password := b.nodes[0].Password; password != "" {
			fmt.Fprintf(&config, "  redis_auth: %s\n", password)
		}
		config.WriteString("  servers:\n")
		for _, node := range b.nodes {
			fmt.Fprintf(&config, "    - %s:1\n", node.Addr)
		}
		return config.String(), []string{
			"-m", strconv.Itoa(t.buffer), "-a", "127.0.0.1", "-s", strconv.Itoa(testenv.FreePort()), "-c",
		}
	},
}

var haproxy = peer{
	name: "HAProxy", program: "haproxy",
	tunings: func() []tuning { return oneAndAllCores(64 << 10) },
	configure: func(addr string, b backend, t tuning) (string, []string) {
		return fmt.Sprintf(`global
  nbthread %d
  tune.bufsize %d
  maxconn 1100
listen redis
  mode tcp
  bind %s
  timeout connect 1m
  timeout client 1m
  timeout server 1m
  server redis %s
`, t.threads, t.buffer, addr, b.nodes[0].Addr), []string{"-db", "-f"}
	},
}

var predixy = peer{
	name: "predixy", program: "predixy", optional: true,
	tunings: func() []tuning { return append(oneAndAllCores(4<<10), tuning{1, 64 << 10}) },
	configure: func(addr string, b backend, t tuning) (string, []string) {
		first := b.nodes[0]
		config := fmt.Sprintf("Bind %s\nWorkerThreads %d\nBufSize %d\nLogInfoSample 0\nLogNoticeSample 0\n", addr, t.threads, t.buffer)
		var password string
		if first.Password != "" {
			config += fmt.Sprintf("Authority {\nAuth %q {\nMode write\n}\n}\n", first.Password)
			password = "Password " + first.Password + "\n"
		}
		if b.cluster {
			return config + fmt.Sprintf("ClusterServerPool {\n%sServers {\n+ %s\n}\n}\n", password, first.Addr), nil
		}
		return config + fmt.Sprintf("StandaloneServerPool {\n%sRefreshMethod fixed\nGroup main {\n+ %s\n}\n}\n", password, first.Addr), nil
	},
}

// peers starts the other proxies, each in all its tunings.
func (r *rig) peers(drive driver, b backend, peers ...peer) ([]contender, error) {
	var contenders []contender
	for _, p := range peers {
		program, err := testenv.Find(p.program)
		if (err != nil && p.optional) || !r.settings.targets.MatchString(p.name) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, t := range p.tunings() {
			addr := testenv.Loopback(testenv.FreePort())
			config, args := p.configure(addr, b, t)
			process, err := r.launch(addr, config, slices.Concat([]string{program}, args, []string{"config"}))
			if err != nil {
				return nil, err
			}
			contenders = append(contenders, contender{
				name: p.name, config: t.String(), role: rival, run: drive.at(addr), proxy: process, redis: processes(b.nodes),
			})
		}
	}
	return contenders, nil
}

func (r *rig) launch(addr, config string, command []string) (*testenv.Process, error) {
	process, err := testenv.NewProcess()
	if err != nil {
		return nil, err
	}
	r.onClose(process.Close)
	if err := os.WriteFile(process.Path("config"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	process.Ready = func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return process, process.Launch(command...)
}
