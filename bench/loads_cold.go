package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"readthrough/internal/testenv"
)

// coldKeys bounds a run of a cold load, which may read each key once only.
const coldKeys = 200_000

func coldLoads() []load {
	profile := shape{kind: "hash", table: table{keys: 50_000, fields: 7, size: 20}}
	sevenReads := func(id int) (reads []exchange) {
		for _, field := range profile.columns() {
			reads = append(reads, exchange{testenv.Encode("HGET", profile.key(id), field), testenv.Bulk(profile.table.cell(id, 0, field))})
		}
		return reads
	}
	return []load{
		cold("cold/get/p1", "GET of a cold key of 100 bytes", cacheAside{shape: million, clients: usualClients, depth: 1}),
		cold("cold/get/p16", "GET of a cold key of 100 bytes", cacheAside{shape: million, clients: usualClients, depth: 16}),
		cold("cold/seven-hgets", "seven HGETs of a cold hash, each a round trip",
			cacheAside{shape: profile, clients: usualClients, depth: 1, reads: sevenReads}),
		{name: "cold/warm-command", about: "a row loaded by readthrough warm, of a million", once: true, prepare: prepareWarm},
	}
}

// typeLoads read a whole value of each type, small and large, cold and warm.
func typeLoads() []load {
	type size struct {
		name, about string
		table       table
		clients     int
	}
	rows := []size{
		{"100B", "a row of 100 bytes", million.table, usualClients},
		{"100KB", "a row of 100 KB", table{keys: 1500, size: 100_000}, usualClients},
	}
	collections := []size{
		{"10", "10 members", table{keys: 20_000, members: 10, size: 20}, usualClients},
		{"100000", "100,000 members", table{keys: 4, members: 100_000, size: 20}, 4},
	}
	var loads []load
	for i, kind := range []string{"string", "json", "hash", "json_array", "list", "set", "zset"} {
		sizes := rows
		if i >= 3 {
			sizes = collections
		}
		for _, size := range sizes {
			s := shape{kind: kind, table: size.table, settings: ", timeout: 20s"}
			name, about := "type/"+kind+"/"+size.name, kind+" of "+size.about
			first := cold(name+"/cold", "a cold "+about, cacheAside{shape: s, clients: size.clients, depth: 1})
			first.share, first.chart = 0.25, false
			loads = append(loads, first, warmType(name+"/warm", "a warm "+about, s, size.clients))
		}
	}
	return loads
}

func warmType(name, about string, s shape, clients int) load {
	keys := min(s.table.keys, 100)
	return load{
		name: name, about: fmt.Sprintf("%s, of %d keys; %d clients", about, keys, clients), share: 0.2,
		prepare: func(r *rig) ([]contender, error) {
			redis, proxy, err := r.stack(s, "")
			if err != nil {
				return nil, err
			}
			t := tape{clients: clients, depth: 1, unordered: s.unordered()}
			drive := t.record(keys, s.read).play
			return []contender{throughProxy(drive, proxy, redis), direct(drive, redis)}, playOnce(proxy.Addr, t, keys, s.read)
		},
	}
}

// cold sets the proxy against an app that does the same work by hand.
func cold(name, about string, app cacheAside) load {
	return load{
		name: name, about: fmt.Sprintf("%s; %d clients, pipeline %d", about, app.clients, app.depth), chart: app.reads == nil,
		prepare: func(r *rig) ([]contender, error) {
			redis, proxy, err := r.stack(app.shape, "")
			if err != nil {
				return nil, err
			}
			r.countSelects = true
			t := tape{clients: app.clients, depth: app.depth, unordered: app.unordered(), noRepeat: true}
			keys, at := min(app.table.keys, coldKeys), app.read
			if app.reads != nil {
				t.trips = len(app.reads(0))
				keys, at = keys*t.trips, func(i int) exchange { return app.reads(i / t.trips)[i%t.trips] }
			}
			contenders := []contender{throughProxy(t.record(keys, at).play, proxy, redis)}
			apps := []cacheAside{app}
			if app.depth > 1 {
				apps = append(apps, app, app)
				apps[1].rowByRow, apps[2].batched = true, true
			}
			for _, app := range apps {
				c, err := app.contender(r, redis)
				if err != nil {
					return nil, err
				}
				contenders = append(contenders, c)
			}
			for i := range contenders {
				contenders[i].reset = func() error { return forget(redis) }
			}
			return contenders, nil
		},
	}
}

// forget makes every key cold. Unlike FLUSHALL it leaves the proxy's checkpoint.
func forget(redis *testenv.Redis) error {
	const script = `
		local cursor = '0'
		repeat
			local page = redis.call('SCAN', cursor, 'MATCH', 'item:*', 'COUNT', 1000)
			cursor = page[1]
			if #page[2] > 0 then redis.call('DEL', unpack(page[2])) end
		until cursor == '0'
		return 0`
	return redis.Client.Eval(context.Background(), script, nil).Err()
}

func prepareWarm(r *rig) ([]contender, error) {
	db, err := r.source.with(million.table)
	if err != nil {
		return nil, err
	}
	redis, err := r.redis(testenv.RedisOptions{})
	if err != nil {
		return nil, err
	}
	mapping := redis.Path("mapping.yaml")
	if err := os.WriteFile(mapping, []byte("rules:\n"+million.rule()), 0o600); err != nil {
		return nil, err
	}
	binary := r.settings.binary
	if binary == "" {
		if binary, err = testenv.ProxyBinary(); err != nil {
			return nil, err
		}
	}
	app, err := cacheAside{shape: million, clients: usualClients, depth: 1}.contender(r, redis)
	app.reset = func() error { return redis.Client.FlushAll(context.Background()).Err() }
	command := contender{name: "readthrough", role: subject, redis: app.redis, reset: app.reset}
	command.run = func(time.Duration) (sample, error) {
		taken, err := runToEnd(exec.Command(binary, "warm", "item", "--mapping", mapping, "--redis", redis.URL(), "--mysql", db.DSN))
		if err != nil {
			return sample{}, err
		}
		taken.ops = million.table.keys
		if held := redis.Client.DBSize(context.Background()).Val(); held < int64(taken.ops) {
			return sample{}, fmt.Errorf("warm left %d keys", held)
		}
		return taken, playOnce(redis.Addr, tape{clients: 1, depth: 1}, 1000, func(i int) exchange { return million.read(i * 1001) })
	}
	r.countSelects = true
	return []contender{command, app}, err
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// runToEnd times a command, and notes its peak memory. The kernel's own figure would include ours from before exec.
func runToEnd(cmd *exec.Cmd) (sample, error) {
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return sample{}, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	var peak int
	for {
		select {
		case err := <-ended:
			return sample{
				elapsed: time.Since(start), note: fmt.Sprintf("peak memory %d MB", peak>>10),
				proxyCPU: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(),
			}, err
		case <-time.After(50 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // gone once it has ended
			if match := peakMemory.FindSubmatch(status); match != nil {
				peak, _ = strconv.Atoi(string(match[1]))
			}
		}
	}
}
