package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"readthrough/internal/testenv"
)

const (
	feedWriters = 16
	// feedCached is how many keys are in Redis when the writes begin.
	feedCached = 100_000
)

func feedLoads() []load {
	feed := func(name, about string, once bool, run func(*feedRig, time.Duration) (sample, error)) load {
		return load{name: "feed/" + name, about: about, once: once, prepare: func(r *rig) ([]contender, error) {
			f, err := newFeedRig(r)
			if err != nil {
				return nil, err
			}
			c := throughProxy(func(_ string, d time.Duration) (sample, error) { return run(f, d) }, f.proxy, f.redis)
			c.reset = f.cache
			return []contender{c}, nil
		}}
	}
	return []load{
		feed("commit-to-read", "an UPDATE, then GET until it shows; latency is from sending COMMIT", false, (*feedRig).commitToRead),
		feed("commits", fmt.Sprintf("a single-row commit, from %d connections at full speed", feedWriters), false, (*feedRig).commits),
		feed("million-rows", "a row of one UPDATE of a million", true, (*feedRig).millionRows),
	}
}

// feedRig is a proxy whose keys hold a counter of their row. Row 0 is written last, to tell when the feed has caught up.
type feedRig struct {
	db    *testenv.Database
	redis *testenv.Redis
	proxy *testenv.Proxy
}

func newFeedRig(r *rig) (f *feedRig, err error) {
	f = &feedRig{}
	if f.db, err = r.source.with(); err != nil {
		return nil, err
	}
	_, err = f.db.DB.Exec(`SET sql_log_bin = 0;
		CREATE TABLE IF NOT EXISTS changing (PRIMARY KEY (id))
		SELECT STRAIGHT_JOIN high.i * 1000 + low.i AS id, 0 AS n FROM thousand high, thousand low;
		SET sql_log_bin = 1`)
	if err != nil {
		return nil, err
	}
	if f.redis, err = r.redis(testenv.RedisOptions{}); err != nil {
		return nil, err
	}
	f.proxy, err = r.proxy(testenv.ProxyOptions{
		Mapping: `rules: {changing: {key: "c:{id}", type: string, table: changing, columns: [n], ttl: 1h, timeout: 20s}}`,
		Redis:   f.redis.URL(), MySQL: f.db.DSN, Args: []string{"--binlog", "required"},
	})
	return f, err
}

func (f *feedRig) cache() error {
	keys := make([]string, 1000)
	for first := 0; first < feedCached; first += len(keys) {
		for i := range keys {
			keys[i] = "c:" + strconv.Itoa(first+i)
		}
		if err := f.proxy.Client.MGet(context.Background(), keys...).Err(); err != nil {
			return err
		}
	}
	return nil
}

// changeAndAwait runs an UPDATE that adds 1 to a cached row, and reads its key until that shows.
// It returns when COMMIT was sent and when it was answered.
func (f *feedRig) changeAndAwait(update string, id int) (sent, committed time.Time, err error) {
	ctx, key := context.Background(), "c:"+strconv.Itoa(id)
	before, err := f.proxy.Client.Get(ctx, key).Int()
	if err != nil {
		return sent, committed, err
	}
	tx, err := f.db.DB.Begin()
	if err != nil {
		return sent, committed, err
	}
	_, err = tx.Exec(update)
	sent = time.Now()
	err = errors.Join(err, tx.Commit())
	committed = time.Now()
	for seen := before; err == nil && seen != before+1; {
		if time.Since(committed) > time.Minute {
			return sent, committed, errors.New("a key stayed stale")
		}
		if time.Since(committed) > 10*time.Millisecond {
			time.Sleep(time.Millisecond) // a long wait is the feed's to use
		}
		seen, err = f.proxy.Client.Get(ctx, key).Int()
	}
	return sent, committed, err
}

func increment(id int) string { return "UPDATE changing SET n = n + 1 WHERE id = " + strconv.Itoa(id) }

func (f *feedRig) commitToRead(duration time.Duration) (s sample, err error) {
	for began := time.Now(); s.elapsed < duration; s.elapsed = time.Since(began) {
		id := s.ops % feedCached
		sent, _, err := f.changeAndAwait(increment(id), id)
		if err != nil {
			return s, err
		}
		s.ops, s.latencies = s.ops+1, append(s.latencies, time.Since(sent))
	}
	return s, nil
}

func (f *feedRig) commits(duration time.Duration) (sample, error) {
	var writers errgroup.Group
	var done atomic.Int64
	began := time.Now()
	for range feedWriters {
		writers.Go(func() (err error) {
			for err == nil && time.Since(began) < duration {
				_, err = f.db.DB.Exec(increment(1 + int(done.Add(1))%(feedCached-1)))
			}
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return sample{}, err
	}
	return f.catchUp(increment(0), 0, int(done.Load()), began)
}

func (f *feedRig) millionRows(time.Duration) (sample, error) {
	const last = 999_999
	return f.catchUp("UPDATE changing SET n = n + 1", last, last+1, time.Now())
}

// catchUp makes the last write, and ends the sample when no stale key is left. The time includes the feed's.
func (f *feedRig) catchUp(update string, id, ops int, began time.Time) (sample, error) {
	_, committed, err := f.changeAndAwait(update, id)
	for err == nil && ops >= feedCached*10 && f.redis.Client.DBSize(context.Background()).Val() > 10 { // a sweep is under way
		time.Sleep(time.Millisecond)
	}
	behind, elapsed := time.Since(committed), time.Since(began)
	memory, metricErr := f.proxy.ReadMetric("go_memstats_sys_bytes") // never shrinks, so it is the peak
	note := fmt.Sprintf("fresh %s after the last commit; the proxy's memory peaked at %.0f MB", behind.Round(100*time.Microsecond), memory/1e6)
	return sample{ops: ops, elapsed: elapsed, note: note}, errors.Join(err, metricErr)
}
