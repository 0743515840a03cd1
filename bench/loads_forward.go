package main

import (
	"fmt"
	"math/rand/v2"

	"readthrough/internal/testenv"
)

// The usual load: 50 clients on 10,000 keys of 200 bytes.
const usualClients = 50

var usual = shape{kind: "string", table: table{keys: 10_000, size: 200}}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// uniform records operations on keys drawn evenly: enough that every key comes up several times.
func uniform(t tape, keys int, operation func(id int) exchange) *tape {
	random := seeded()
	return t.record(keys*5, func(int) exchange { return operation(random.IntN(keys)) })
}

// hundreds records MGETs of 100 keys drawn evenly.
func hundreds(s shape) *tape {
	random := seeded()
	return tape{clients: usualClients, depth: 1}.record(1000, func(int) exchange {
		ids := make([]int, 100)
		for i := range ids {
			ids[i] = random.IntN(s.table.keys)
		}
		return s.mget(ids)
	})
}

// fill sets every key of a string shape.
func fill(addr string, s shape) error {
	return playOnce(addr, tape{clients: 4, depth: 100}, s.table.keys, s.set)
}

func forwardLoads() []load {
	var loads []load
	for _, depth := range []int{1, 16, 64} {
		loads = append(loads, forward("get", depth, usual.read), forward("set", depth, usual.set))
	}
	return append(loads, load{
		name: "forward/auth", about: "AUTH, then GET of an unmapped key, each a round trip; 50 clients",
		share: 0.3, prepare: prepareAuth,
	})
}

func forward(command string, depth int, operation func(id int) exchange) load {
	return load{
		name:  fmt.Sprintf("forward/%s/p%d", command, depth),
		about: fmt.Sprintf("%s of 10,000 unmapped keys of 200 bytes; 50 clients, pipeline %d", command, depth),
		share: 0.3, chart: depth == 16,
		prepare: func(r *rig) ([]contender, error) {
			// The proxy has a rule, as in real use, but for other keys.
			db, err := r.source.with(usual.table)
			if err != nil {
				return nil, err
			}
			redis, err := r.redis(testenv.RedisOptions{})
			if err != nil {
				return nil, err
			}
			proxy, err := r.proxy(testenv.ProxyOptions{Mapping: "rules:\n" + usual.ruleNamed("other"), Redis: redis.URL(), MySQL: db.DSN})
			if err != nil {
				return nil, err
			}
			if err := fill(redis.Addr, usual); err != nil {
				return nil, err
			}
			return r.field(uniform(tape{clients: usualClients, depth: depth}, usual.table.keys, operation).play, proxy, redis)
		},
	}
}

func prepareAuth(r *rig) ([]contender, error) {
	redis, err := r.redis(testenv.RedisOptions{Password: "secret"})
	if err != nil {
		return nil, err
	}
	proxy, err := r.proxy(testenv.ProxyOptions{Redis: redis.URL()})
	if err != nil {
		return nil, err
	}
	afterAuth := func(operation func(id int) exchange) func(int) exchange {
		return func(i int) exchange {
			if i%2 == 0 {
				return exchange{testenv.Encode("AUTH", redis.Password), "+OK\r\n"}
			}
			return operation(i / 2)
		}
	}
	pairs := tape{clients: usualClients, depth: 1, trips: 2}
	if err := playOnce(redis.Addr, pairs, 2*usual.table.keys, afterAuth(usual.set)); err != nil {
		return nil, err
	}
	return r.field(pairs.record(2*usual.table.keys, afterAuth(usual.read)).play, proxy, redis)
}
