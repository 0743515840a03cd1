package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"readthrough/internal/testenv"
)

// cacheAside is the app that the proxy replaces, as fast as one can write it: each worker has its own bare Redis
// connection and its own prepared statement. It reads, SELECTs what is missing, and stores that in one pipeline.
type cacheAside struct {
	shape
	clients, depth int
	// batched fetches a pipeline's misses with one SELECT ... IN.
	batched bool
	// rowByRow stores each row before it fetches the next, so that only the reads are pipelined.
	rowByRow bool
	// reads, if set, replaces the read of the whole value. The first finds the miss; the rest follow the store.
	reads func(id int) []exchange
}

type appWorker struct {
	cacheAside
	redis     *testenv.Conn
	statement *sql.Stmt
	latencies []time.Duration
}

func (a cacheAside) contender(r *rig, redis *testenv.Redis) (contender, error) {
	db, err := r.source.with(a.table)
	if err != nil {
		return contender{}, err
	}
	pool, err := sql.Open("mysql", db.DSN)
	if err != nil {
		return contender{}, err
	}
	r.onClose(func() { pool.Close() })
	workers := make([]*appWorker, a.clients)
	for i := range workers {
		if workers[i], err = a.connect(r, pool, redis.Addr); err != nil {
			return contender{}, err
		}
	}
	c := contender{name: "cache-aside", role: rival, redis: []*testenv.Process{redis.Process}}
	if a.batched {
		c.name, c.role = "cache-aside with IN", reference
	} else if a.rowByRow {
		c.name, c.role = "cache-aside, row by row", reference
	}
	c.run = func(duration time.Duration) (sample, error) { return a.run(workers, duration) }
	return c, nil
}

func (a cacheAside) connect(r *rig, pool *sql.DB, addr string) (*appWorker, error) {
	redis, err := testenv.Dial(addr, nil)
	if err != nil {
		return nil, err
	}
	r.onClose(func() { redis.Close() })
	conn, err := pool.Conn(context.Background())
	if err != nil {
		return nil, err
	}
	r.onClose(func() { conn.Close() })
	statement, err := conn.PrepareContext(context.Background(), a.query())
	return &appWorker{cacheAside: a, redis: redis, statement: statement}, err
}

func (a cacheAside) query() string {
	query := "SELECT " + strings.Join(a.columns(), ", ") + " FROM " + a.table.name()
	switch {
	case a.batched:
		return query + " WHERE id IN (?" + strings.Repeat(", ?", a.depth-1) + ") ORDER BY id"
	case a.ordered():
		return query + " WHERE id = ? ORDER BY n"
	}
	return query + " WHERE id = ?"
}

// run serves each id at most once, from 0 up.
func (a cacheAside) run(workers []*appWorker, duration time.Duration) (sample, error) {
	var claimed atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for _, w := range workers {
		w.latencies = nil
		group.Go(func() error {
			for began := start; began.Sub(start) < duration; began = time.Now() {
				end := int(claimed.Add(int64(a.depth)))
				if end > a.table.keys {
					break
				}
				if err := w.serve(end - a.depth); err != nil {
					return err
				}
				w.latencies = append(w.latencies, time.Since(began))
			}
			return nil
		})
	}
	err := group.Wait()
	taken := sample{elapsed: time.Since(start)}
	for _, w := range workers {
		taken.latencies = append(taken.latencies, w.latencies...)
	}
	taken.ops = len(taken.latencies) * a.depth
	return taken, err
}

// serve gets the values of one pipeline of ids.
func (w *appWorker) serve(first int) error {
	var probes []string
	var later []exchange
	ids := make([]any, w.depth)
	for i := range ids {
		ids[i] = first + i
		if w.reads == nil {
			probes = append(probes, testenv.Encode(w.command(w.key(first+i))...))
		} else {
			reads := w.reads(first + i)
			probes, later = append(probes, reads[0].request), append(later, reads[1:]...)
		}
	}
	if err := w.pipeline(probes, func(reply string) bool { return reply == "$-1\r\n" || reply == "*0\r\n" }); err != nil {
		return err
	}

	step := len(ids)
	if w.rowByRow {
		step = 1
	}
	for i := 0; i < len(ids); i += step {
		if err := w.fill(first+i, ids[i:i+step]); err != nil {
			return err
		}
	}

	for _, e := range later {
		if err := w.pipeline([]string{e.request}, func(reply string) bool { return reply == e.reply }); err != nil {
			return err
		}
	}
	return nil
}

// fill fetches the rows of consecutive ids, and stores them in one pipeline.
func (w *appWorker) fill(first int, ids []any) error {
	rows, err := w.fetch(ids)
	if err != nil {
		return err
	}
	members := max(w.table.members, 1)
	if len(rows) != members*len(ids) {
		return fmt.Errorf("%d rows for %d keys", len(rows), len(ids))
	}
	var stores []string
	for i := range ids {
		for _, command := range w.store(w.key(first+i), rows[i*members:][:members]) {
			stores = append(stores, testenv.Encode(command...))
		}
	}
	return w.pipeline(stores, func(reply string) bool { return reply[0] != '-' })
}

func (w *appWorker) pipeline(commands []string, expected func(reply string) bool) error {
	if err := w.redis.SendRaw(strings.Join(commands, "")); err != nil {
		return err
	}
	for _, command := range commands {
		reply, err := w.redis.Receive()
		if err != nil {
			return err
		}
		if !expected(reply) {
			return fmt.Errorf("wrong reply to %.80q: %.80q", command, reply)
		}
	}
	return nil
}

func (w *appWorker) fetch(ids []any) (all [][]string, err error) {
	size := 1
	if w.batched {
		size = len(ids)
	}
	for args := range slices.Chunk(ids, size) {
		if all, err = w.appendRows(all, args); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (w *appWorker) appendRows(all [][]string, args []any) ([][]string, error) {
	rows, err := w.statement.Query(args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	cells := make([]any, len(w.columns()))
	for rows.Next() {
		row := make([]string, len(cells))
		for i := range row {
			cells[i] = &row[i]
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
