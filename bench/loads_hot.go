package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"readthrough/internal/testenv"
)

var (
	tenFields = shape{kind: "hash", table: table{keys: 10_000, fields: 10, size: 20}}
	million   = shape{kind: "string", table: table{keys: 1_000_000, size: 100}}
)

func hotLoads() []load {
	var loads []load
	for _, depth := range []int{1, 16, 64} {
		for _, l := range []load{
			hot(fmt.Sprint("get/p", depth), "GET of 10,000 keys of 200 bytes", usual, usualClients, depth),
			hot(fmt.Sprint("hgetall/p", depth), "HGETALL of 10,000 hashes of 10 fields", tenFields, usualClients, depth),
		} {
			l.chart = true
			loads = append(loads, l)
		}
	}
	more := []load{
		hot("4KB", "GET of 1,000 keys of 4 KB", shape{kind: "string", table: table{keys: 1000, size: 4 << 10}}, usualClients, 1),
		hot("1MB", "GET of 20 keys of 1 MB", shape{kind: "string", table: table{keys: 20, size: 1 << 20}}, usualClients, 1),
		hot("1000-clients", "GET of 10,000 keys of 200 bytes", usual, 1000, 1),
		{name: "hot/mget100", about: "MGET of 100 of 10,000 keys of 200 bytes; 50 clients", prepare: func(r *rig) ([]contender, error) {
			return r.warmField(usual, hundreds(usual).play)
		}},
		{name: "hot/staleness", about: "GET of 100 keys with hot_staleness: 10ms; 1 client", prepare: prepareStaleness},
		zipf(1), zipf(16),
	}
	for i := range more {
		more[i].share = 0.5
	}
	return slices.Concat(loads, more, []load{
		{name: "hot/1000-rules", about: "as hot/get/p16, with its rule the last of 1,000", prepare: prepareManyRules},
	})
}

func hot(name, about string, s shape, clients, depth int) load {
	return load{
		name: "hot/" + name, about: fmt.Sprintf("%s; %d clients, pipeline %d", about, clients, depth),
		prepare: func(r *rig) ([]contender, error) { return r.warmField(s, reads(s, clients, depth)) },
	}
}

func reads(s shape, clients, depth int) driver {
	return uniform(tape{clients: clients, depth: depth, unordered: s.unordered()}, s.table.keys, s.read).play
}

// warmStack is a stack whose every key has been read through once.
func (r *rig) warmStack(s shape, otherRules string) (*testenv.Redis, *testenv.Proxy, error) {
	s.settings += ", ttl: 1d" // the rivals load nothing, and many rounds outlast the default
	redis, proxy, err := r.stack(s, otherRules)
	if err != nil {
		return nil, nil, err
	}
	once := tape{clients: min(usualClients, 1+s.table.keys/10), depth: 1, unordered: s.unordered()}
	return redis, proxy, playOnce(proxy.Addr, once, s.table.keys, s.read)
}

func (r *rig) warmField(s shape, drive driver) ([]contender, error) {
	redis, proxy, err := r.warmStack(s, "")
	if err != nil {
		return nil, err
	}
	return r.field(drive, proxy, redis)
}

func zipf(depth int) load {
	return load{
		name:  fmt.Sprint("hot/zipf/p", depth),
		about: fmt.Sprint("95% GET, 5% SET, Zipf (s = 1) over a million keys of 100 bytes; 50 clients, pipeline ", depth),
		prepare: func(r *rig) ([]contender, error) {
			redis, proxy, err := r.stack(million, "")
			if err != nil {
				return nil, err
			}
			if err := fill(redis.Addr, million); err != nil {
				return nil, err
			}
			random := seeded()
			t := tape{clients: usualClients, depth: depth}.record(million.table.keys, func(int) exchange {
				id := int(math.Pow(float64(million.table.keys), random.Float64())) - 1 // the chance of rank k is about 1/k
				if random.IntN(20) == 0 {
					return million.set(id)
				}
				return million.read(id)
			})
			return r.field(t.play, proxy, redis)
		},
	}
}

func prepareStaleness(r *rig) ([]contender, error) {
	exact := shape{kind: "string", table: table{keys: 100, size: 200}}
	stale := exact
	stale.settings = ", hot_staleness: 10ms"
	drive := reads(exact, 1, 1)
	contenders, err := r.warmField(stale, drive)
	if err != nil {
		return nil, err
	}
	redis, proxy, err := r.warmStack(exact, "")
	if err != nil {
		return nil, err
	}
	standard := throughProxy(drive, proxy, redis)
	standard.name, standard.role = "readthrough, no staleness", reference
	return append(contenders, standard), nil
}

func prepareManyRules(r *rig) ([]contender, error) {
	var others strings.Builder
	for i := range 999 {
		others.WriteString(usual.ruleNamed(fmt.Sprint("item", i)))
	}
	drive := reads(usual, usualClients, 16)
	var contenders []contender
	for _, otherRules := range []string{others.String(), ""} {
		redis, proxy, err := r.warmStack(usual, otherRules)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, throughProxy(drive, proxy, redis))
	}
	contenders[1].name, contenders[1].role = "readthrough, 1 rule", rival
	return contenders, nil
}
