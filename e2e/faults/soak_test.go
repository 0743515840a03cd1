//go:build soak

package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

var (
	soakTime = flag.Duration("soak", 20*time.Minute, "how long to soak")
	soakSeed = flag.Uint64("seed", 1, "seed of the load and the faults")
)

const (
	soakRows  = 2000
	soakRules = `
defaults: {ttl: 2h, not_found_ttl: 2h}
rules:
  name:  {key: "name:{id}", type: string, table: item, columns: [name]}
  item:  {key: "item:{id}", type: hash, table: item, columns: [id, name]}
  names: {key: names, field: "{id}", type: string, table: item, columns: [name]}
  stock: {key: "stock:{id}", type: string, table: item, columns: [id], owner: redis, db: 1}
`
)

// soak has writers count up each row's version, as "v<id>.<version>". Counters live
// in database 1, which is never flushed, and Redis keeps them over a kill.
type soak struct {
	t       *testing.T
	redis   *testenv.Redis
	db      *testenv.Database
	proxies []*testenv.Proxy
	// begun is the last version that a writer has started to write.
	begun             [soakRows]atomic.Int64
	answered, refused atomic.Int64
}

func TestSoak(t *testing.T) {
	s := &soak{t: t, db: testenv.NewMySQL(t).NewDatabase(t, schema, "UPDATE item SET name = CONCAT(name, '.0')")}
	s.redis = testenv.NewRedis(t, testenv.RedisOptions{Args: []string{"--appendonly", "yes"}})
	for range 2 {
		s.proxies = append(s.proxies, testenv.NewProxy(t, testenv.ProxyOptions{
			Mapping: soakRules, Redis: s.redis.URL(), MySQL: s.db.DSN, Args: []string{"--binlog", "required"},
		}))
	}
	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	defer stop()
	var load sync.WaitGroup
	for i, work := range []func(int, *rand.Rand) func(){s.writer, s.reader, s.reader, s.reader, s.reader, s.counter, s.counter, s.counter, s.counter} {
		step := work(i, rand.New(rand.NewPCG(*soakSeed, uint64(i))))
		load.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				step()
				time.Sleep(5 * time.Millisecond) // the load's pace
			}
		})
	}
	faults, resident := s.breakThings(ctx)
	load.Wait()

	require.False(t, t.Failed())
	require.EventuallyWithT(t, s.compareEveryKey, 2*patience, time.Second)
	quarter := len(resident) / 4
	early, late := slices.Max(resident[quarter:2*quarter]), slices.Max(resident[3*quarter:])
	t.Logf("%d faults; %d replies checked, %d requests failed; resident %.0f MB in the second quarter, %.0f MB in the last",
		faults, s.answered.Load(), s.refused.Load(), early/1e6, late/1e6)
	require.Less(t, late, 1.1*early)
	require.Zero(t, s.proxies[0].Metric(t, "readthrough_panics_total"))
}

func (s *soak) client(proxy, db int) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.proxies[proxy%2].Addr, DB: db, Protocol: 2 + proxy/2%2, MaxRetries: -1, ReadTimeout: patience})
	s.t.Cleanup(func() { client.Close() })
	return client
}

// skewed makes some rows hot, and leaves most cold.
func skewed(random *rand.Rand) int { return random.IntN(1 + random.IntN(1+random.IntN(soakRows))) }

func (s *soak) writer(_ int, random *rand.Rand) func() {
	return func() {
		id := skewed(random)
		_, _ = s.db.DB.Exec("UPDATE item SET name = ? WHERE id = ?", fmt.Sprintf("v%d.%d", id, s.begun[id].Add(1)), id) // MySQL may be down
	}
}

func (s *soak) reader(number int, random *rand.Rand) func() {
	client, ctx := s.client(number, 0), s.t.Context()
	return func() {
		pipeline, ids := client.Pipeline(), make([]int, 1+random.IntN(16))
		transaction := random.IntN(8) == 0
		if transaction {
			pipeline = client.TxPipeline()
		}
		var reads []*redis.StringCmd
		for i := range ids {
			ids[i] = skewed(random)
			if random.IntN(50) == 0 && !transaction { // in one, the read would rightly find nothing
				pipeline.Del(ctx, fmt.Sprint("name:", ids[i]), fmt.Sprint("item:", ids[i]))
			}
			reads = append(reads, readName(ctx, pipeline, ids[i], random.IntN(3)))
		}
		_, _ = pipeline.Exec(ctx) // each read has its own error
		for i, read := range reads {
			if !assert.NotErrorIs(s.t, read.Err(), redis.Nil, "a miss for a row that exists: %s, in a transaction: %t", read, transaction) || !s.count(read.Err()) {
				continue
			}
			version, err := strconv.ParseInt(strings.TrimPrefix(read.Val(), fmt.Sprintf("v%d.", ids[i])), 10, 64)
			assert.True(s.t, err == nil && version <= s.begun[ids[i]].Load(), "wrong reply: %s", read)
		}
	}
}

func readName(ctx context.Context, client redis.Cmdable, id, rule int) *redis.StringCmd {
	switch rule {
	case 0:
		return client.Get(ctx, fmt.Sprint("name:", id))
	case 1:
		return client.HGet(ctx, fmt.Sprint("item:", id), "name")
	}
	return client.HGet(ctx, "names", strconv.Itoa(id))
}

// counter increments a key of its own, mapped or not. A failed INCR may have run, once.
func (s *soak) counter(number int, _ *rand.Rand) func() {
	client, key, least := s.client(number, 1), fmt.Sprint("counter:", number), int64(0)
	if number/2%2 == 0 {
		key, least = fmt.Sprint("stock:", number), int64(number)
	}
	most, failed := least, time.Time{}
	return func() {
		value, err := client.Incr(s.t.Context(), key).Result()
		if most++; s.count(err) {
			assert.True(s.t, least < value && value <= most, "%s is %d, not above %d and at most %d", key, value, least, most)
			// One that failed may still be on its way, in a frozen proxy or Redis.
			if least = value; time.Since(failed) > 10*time.Second {
				most = value
			}
		} else {
			failed = time.Now()
		}
	}
}

func (s *soak) count(err error) (answered bool) {
	if err != nil {
		s.refused.Add(1)
	} else {
		s.answered.Add(1)
	}
	return err == nil
}

// breakThings never kills the first proxy, whose memory it samples.
func (s *soak) breakThings(ctx context.Context) (count int, resident []float64) {
	random, mysql := rand.New(rand.NewPCG(*soakSeed, 0xfa)), s.db.Server
	awhile := func() { time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond) }
	restart := func(p *testenv.Process) func() {
		return func() { p.Kill(); awhile(); require.NoError(s.t, p.Restart()) }
	}
	freeze := func(p *testenv.Process) func() {
		return func() {
			require.NoError(s.t, p.Signal(syscall.SIGSTOP))
			awhile()
			require.NoError(s.t, p.Signal(syscall.SIGCONT))
		}
	}
	do := func(args ...any) func() {
		return func() {
			require.Eventually(s.t, func() bool { return s.redis.Client.Do(s.t.Context(), args...).Err() == nil }, patience, 10*time.Millisecond)
		}
	}
	faults := []func(){
		restart(s.proxies[1].Process), restart(s.redis.Process), restart(mysql.Process),
		freeze(s.proxies[0].Process), freeze(s.proxies[1].Process), freeze(s.redis.Process), freeze(mysql.Process),
		do("CLIENT", "KILL", "TYPE", "normal"), do("SCRIPT", "FLUSH"), do("FLUSHDB"),
		func() { do("CONFIG", "SET", "maxmemory", "1")(); awhile(); do("CONFIG", "SET", "maxmemory", "0")() },
		func() { require.NoError(s.t, s.proxies[0].Signal(syscall.SIGHUP)) },
	}
	for ; ctx.Err() == nil && !s.t.Failed(); count++ {
		faults[random.IntN(len(faults))]()
		awhile()
		awhile()
		awhile()
		resident = append(resident, s.proxies[0].Metric(s.t, "process_resident_memory_bytes"))
	}
	return count, resident
}

func (s *soak) compareEveryKey(t *assert.CollectT) {
	rows, err := s.db.DB.Query("SELECT id, name FROM item")
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var id int
		var name string
		require.NoError(t, rows.Scan(&id, &name))
		for rule := range 3 {
			require.Equal(t, name, readName(s.t.Context(), s.proxies[(id+rule)%2].Client, id, rule).Val(), "rule %d", rule)
		}
	}
	require.NoError(t, rows.Err())
}
