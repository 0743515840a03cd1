package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"readthrough/internal/testenv"
)

const jobsMapping = `
jobs:
  ratings:
    keys: "review:*"
    steps:
      - sum: int(value.rating)
  max:
    keys: "max:*"
    trigger: sync
    steps:
      - filter: int(value.n) > int(redis("GET", "outcome") ?? 0)
      - foreach: redis("SET", "outcome", value.n)
  sum:
    keys: "sum:*"
    trigger: sync
    steps:
      - foreach: redis("SET", "outcome", int(redis("GET", "outcome") ?? 0) + int(value.n))
`

const reviews = 1_000_000

func jobLoads() []load {
	return []load{
		batchJob("jobs/batch", testenv.Single),
		batchJob("jobs/batch/cluster", testenv.Cluster),
		syncJob("max", func(outcome, n int) int { return max(outcome, n) }),
		syncJob("sum", func(outcome, n int) int { return outcome + n }),
		otherKeys(1), otherKeys(16),
	}
}

func batchJob(name string, topology testenv.Topology) load {
	return load{
		name: name, about: "a hash, of a million, whose field RT.RUN sums; latencies are another client's GETs", once: true,
		prepare: func(r *rig) ([]contender, error) {
			deployment, err := testenv.StartDeployment(topology, testenv.DeploymentOptions{})
			if err != nil {
				return nil, err
			}
			r.onClose(deployment.Close)
			proxy, err := r.proxy(testenv.ProxyOptions{Mapping: jobsMapping, Redis: deployment.URL()})
			if err != nil {
				return nil, err
			}
			want := 0
			err = playOnce(proxy.Addr, tape{clients: 4, depth: 1000}, reviews, func(i int) exchange {
				want += i%5 + 1
				return exchange{testenv.Encode("HSET", fmt.Sprint("review:", i), "rating", strconv.Itoa(i%5+1), "text", "fine"), ":2\r\n"}
			})
			masters := deployment.Masters()
			timed := func(sum func() (int, error)) driver {
				return func(addr string, _ time.Duration) (sample, error) { return besideReads(addr, want, sum) }
			}
			job := timed(func() (int, error) {
				reply, err := proxy.Client.WithTimeout(time.Minute).Do(context.Background(), "RT.RUN", "ratings").Slice()
				if err != nil {
					return 0, err
				}
				var sum int
				_, err = fmt.Sscanf(fmt.Sprint(reply), "[[%d] []]", &sum)
				return sum, err
			})
			program := timed(func() (int, error) { return sumByHand(masters) })
			return []contender{
				throughProxy(job, proxy, masters...),
				{name: "go-redis", role: rival, run: program.at(proxy.Addr), redis: processes(masters)},
			}, err
		},
	}
}

// besideReads times one pass over the reviews, while a client sends a GET every millisecond.
func besideReads(addr string, want int, sum func() (int, error)) (sample, error) {
	conn, err := testenv.Dial(addr, nil)
	if err != nil {
		return sample{}, err
	}
	defer conn.Close()
	taken := sample{ops: reviews}
	var finished atomic.Bool
	var group errgroup.Group
	group.Go(func() error {
		defer finished.Store(true)
		start := time.Now()
		got, err := sum()
		if taken.elapsed = time.Since(start); err == nil && got != want {
			return fmt.Errorf("the sum is %d, not %d", got, want)
		}
		return err
	})
	group.Go(func() error {
		for ; !finished.Load(); time.Sleep(time.Millisecond) {
			start := time.Now()
			if _, err := conn.Do("GET", "other"); err != nil {
				return err
			}
			taken.latencies = append(taken.latencies, time.Since(start))
		}
		return nil
	})
	err = group.Wait()
	return taken, err
}

// sumByHand scans all masters at once, and pipelines the reads of each page. It trusts SCAN not to repeat a key.
func sumByHand(masters []*testenv.Redis) (int, error) {
	ctx := context.Background()
	var sum atomic.Int64
	var group errgroup.Group
	for _, master := range masters {
		group.Go(func() error {
			for cursor := uint64(0); ; {
				keys, next, err := master.Client.Scan(ctx, cursor, "review:*", 1000).Result()
				if err != nil {
					return err
				}
				pipeline, ratings := master.Client.Pipeline(), make([]*redis.StringCmd, len(keys))
				for i, key := range keys {
					ratings[i] = pipeline.HGet(ctx, key, "rating")
				}
				if _, err := pipeline.Exec(ctx); err != nil {
					return err
				}
				for _, rating := range ratings {
					n, _ := rating.Int64() // the caller checks the sum
					sum.Add(n)
				}
				if cursor = next; cursor == 0 {
					return nil
				}
			}
		})
	}
	err := group.Wait()
	return int(sum.Load()), err
}

// folding is a value that every write must be folded into.
type folding struct {
	prefix string
	fold   func(outcome, n int) int
}

func syncJob(name string, fold func(outcome, n int) int) load {
	return load{
		name: "jobs/sync/" + name, about: "HSET, with the " + name + " of a field kept in another key; 50 clients", share: 0.4,
		prepare: func(r *rig) ([]contender, error) {
			redis, err := r.redis(testenv.RedisOptions{})
			if err != nil {
				return nil, err
			}
			proxy, err := r.proxy(testenv.ProxyOptions{Mapping: jobsMapping, Redis: redis.URL()})
			if err != nil {
				return nil, err
			}
			f := folding{prefix: name + ":", fold: fold}
			ours := throughProxy(f.driver(func(conn *testenv.Conn, write string, _ int) error {
				_, err := converse(conn, write)
				return err
			}), proxy, redis)
			app := direct(f.driver(f.byHand), redis)
			app.name, app.role = "WATCH and MULTI", rival
			return []contender{ours, app}, nil
		},
	}
}

// driver has each client write random numbers to 10,000 keys, and checks the outcome.
func (f folding) driver(send func(conn *testenv.Conn, write string, n int) error) driver {
	return func(addr string, duration time.Duration) (taken sample, err error) {
		conns := make([]*testenv.Conn, usualClients)
		for i := range conns {
			if conns[i], err = testenv.Dial(addr, nil); err != nil {
				return sample{}, err
			}
			defer conns[i].Close()
		}
		if _, err := conns[0].Do("SET", "outcome", "0"); err != nil {
			return sample{}, err
		}
		outcomes, latencies := make([]int, len(conns)), make([][]time.Duration, len(conns))
		var group errgroup.Group
		seeds, start := seeded(), time.Now()
		for i, conn := range conns {
			n := seeds.IntN(1e9)
			group.Go(func() error {
				for began := start; began.Sub(start) < duration; began = time.Now() {
					n = (n*48271 + 1) % 1_000_000_007
					write := testenv.Encode("HSET", f.prefix+strconv.Itoa(n%usual.table.keys), "n", strconv.Itoa(n))
					if err := send(conn, write, n); err != nil {
						return err
					}
					outcomes[i], latencies[i] = f.fold(outcomes[i], n), append(latencies[i], time.Since(began))
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return sample{}, err
		}
		taken = sample{elapsed: time.Since(start), latencies: slices.Concat(latencies...)}
		taken.ops = len(taken.latencies)
		want := 0
		for _, outcome := range outcomes {
			want = f.fold(want, outcome)
		}
		if got, err := conns[0].Do("GET", "outcome"); err != nil || got != testenv.Bulk(strconv.Itoa(want)) {
			return sample{}, fmt.Errorf("the outcome is %q, not %d: %w", got, want, err)
		}
		return taken, nil
	}
}

// byHand is the app without a job, in two round trips when nothing conflicts.
func (f folding) byHand(conn *testenv.Conn, write string, n int) error {
	watch := []string{write, testenv.Encode("WATCH", "outcome"), testenv.Encode("GET", "outcome")}
	for ; ; watch = watch[len(watch)-2:] {
		reply, err := converse(conn, watch...)
		if err != nil {
			return err
		}
		_, digits, _ := strings.Cut(strings.TrimSpace(reply), "\n")
		old, err := strconv.Atoi(digits)
		if err != nil {
			return err
		}
		commit := []string{testenv.Encode("UNWATCH")}
		if next := f.fold(old, n); next != old {
			commit = []string{testenv.Encode("MULTI"), testenv.Encode("SET", "outcome", strconv.Itoa(next)), testenv.Encode("EXEC")}
		}
		if reply, err = converse(conn, commit...); err != nil || reply != "*-1\r\n" {
			return err
		}
	}
}

// converse pipelines commands and gives the last reply.
func converse(conn *testenv.Conn, commands ...string) (reply string, err error) {
	err = conn.SendRaw(strings.Join(commands, ""))
	for i := 0; i < len(commands) && err == nil; i++ {
		if reply, err = conn.Receive(); err == nil && reply[0] == '-' {
			err = fmt.Errorf("%.80q was answered %q", commands[i], reply)
		}
	}
	return reply, err
}

func otherKeys(depth int) load {
	return load{
		name:  fmt.Sprint("jobs/other-keys/p", depth),
		about: fmt.Sprint("SET of keys that no job names; 50 clients, pipeline ", depth), share: 0.3,
		prepare: func(r *rig) ([]contender, error) {
			redis, err := r.redis(testenv.RedisOptions{})
			if err != nil {
				return nil, err
			}
			drive := uniform(tape{clients: usualClients, depth: depth}, usual.table.keys, usual.set).play
			var contenders []contender
			// The trigger's keys start as the load's do, so that each one has to be compared.
			for _, mapping := range []string{strings.ReplaceAll(jobsMapping, `"max:*"`, `"items:*"`), ""} {
				proxy, err := r.proxy(testenv.ProxyOptions{Mapping: mapping, Redis: redis.URL()})
				if err != nil {
					return nil, err
				}
				contenders = append(contenders, throughProxy(drive, proxy, redis))
			}
			contenders[1].name, contenders[1].role = "readthrough without jobs", rival
			return contenders, nil
		},
	}
}
