package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"readthrough/internal/testenv"
)

// stockLoads repeat the headline loads with redis-benchmark, as a check on our own generator that anyone can make.
func stockLoads() []load {
	return []load{stock(usual, 1), stock(usual, 16), stock(tenFields, 16)}
}

func stock(s shape, depth int) load {
	s.table.padded = true
	command := s.command("item:__rand_int__")
	name := fmt.Sprintf("%s/p%d", strings.ToLower(command[0]), depth)
	return load{
		name: "redis-benchmark/" + name, about: "as hot/" + name + ", sent by redis-benchmark", share: 0.4,
		prepare: func(r *rig) ([]contender, error) {
			program, err := testenv.Find("redis-benchmark", "valkey-benchmark")
			if err != nil {
				return nil, err
			}
			// It sends a number of requests and has no time limit, so that number follows each server's last rate.
			rates := map[string]float64{}
			return r.warmField(s, func(addr string, duration time.Duration) (sample, error) {
				requests := max(usualClients*depth*20, int(rates[addr]*duration.Seconds()))
				taken, err := redisBenchmark(program, addr, requests, depth, s.table.keys, command)
				rates[addr] = taken.rate()
				return taken, err
			})
		},
	}
}

// redisBenchmark fails on an error reply, which is all the checking that the program does.
func redisBenchmark(program, addr string, requests, depth, keys int, command []string) (sample, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return sample{}, err
	}
	flags := fmt.Sprintf("-h %s -p %s -c %d -n %d -P %d -r %d --csv", host, port, usualClients, requests, depth, keys)
	var stderr bytes.Buffer
	cmd := exec.Command(program, append(strings.Fields(flags), command...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return sample{}, fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	records, err := csv.NewReader(bytes.NewReader(out)).ReadAll()
	if err != nil || len(records) != 2 {
		return sample{}, fmt.Errorf("%s printed %q", cmd, out)
	}
	figures := map[string]float64{}
	for i, name := range records[0][1:] {
		if figures[name], err = strconv.ParseFloat(records[1][i+1], 64); err != nil {
			return sample{}, err
		}
	}
	milliseconds := func(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }
	return sample{
		ops: requests, elapsed: milliseconds(1000 * float64(requests) / figures["rps"]),
		p50: milliseconds(figures["p50_latency_ms"]), p99: milliseconds(figures["p99_latency_ms"]),
		clientCPU: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(),
	}, nil
}
