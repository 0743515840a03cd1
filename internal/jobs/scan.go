package jobs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"readthrough/internal/resp"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
)

const (
	// A page starts small, and grows while it stays below both limits. These keep
	// its reads near a millisecond of Redis's time, so that others are served in between.
	firstPageKeys = 10
	maxPageKeys   = 1000
	maxPageBytes  = 512 << 10

	pageTimeout = 30 * time.Second
)

// page is some keys of one node, with as much of their values as the job needs.
type page struct {
	records  []record
	failures []*StepError
}

// scan reads every node at once. It yields each key once, or an error and nothing more.
func (e *Engine) scan(ctx context.Context, job *Job) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pages, seen := make(chan page), newSeenKeys()
		scanners, scanning := errgroup.WithContext(ctx)
		for _, node := range e.Topology.Nodes() {
			s := &scanner{engine: e, job: job, node: node, seen: seen, kind: job.needs.likelyKind(), pageKeys: firstPageKeys}
			scanners.Go(func() error {
				if err := s.run(scanning, pages); err != nil {
					return fmt.Errorf("redis at %s: %w", node.Addr(), err)
				}
				return nil
			})
		}
		ended := make(chan error, 1)
		go func() { ended <- scanners.Wait() }()
		for {
			select {
			case next := <-pages:
				if !yield(next, nil) {
					return
				}
			case err := <-ended:
				if err = cmp.Or(ctx.Err(), err); err != nil {
					yield(page{}, err)
				}
				return
			}
		}
	}
}

// scanner reads one node. It frames replies itself, at half of what go-redis
// costs, and leaves to Engine.read only the keys that one plain read does not settle.
type scanner struct {
	engine *Engine
	job    *Job
	node   *upstream.Node
	seen   *seenKeys
	// kind is the type of the last key read, and the guess for the next.
	kind     string
	pageKeys int

	conn    net.Conn
	replies *bufio.Scanner
	request []byte
}

// run sends each SCAN ahead of the previous page's reads, so Redis never waits for us:
//
//	sent:  SCAN 0 | SCAN 1, reads 0 | SCAN 2, reads 1 | reads 2
//	taken:        0                 1, reads 0        2, reads 1, reads 2
func (s *scanner) run(ctx context.Context, pages chan<- page) (err error) {
	if s.conn, err = s.engine.Topology.Connect(ctx, s.node, s.job.DB); err != nil {
		return err
	}
	defer s.conn.Close()
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	s.replies = resp.NewScanner(s.conn)

	if err := s.send("0", nil); err != nil {
		return err
	}
	var asked []record
	for more := true; more; {
		cursor, found, err := s.receiveKeys()
		if err != nil {
			return err
		}
		if more = cursor != "0"; !more {
			cursor = ""
		}
		if err := s.send(cursor, found); err != nil {
			return err
		}
		if err := s.deliver(ctx, asked, pages); err != nil {
			return err
		}
		asked = found
	}
	return s.deliver(ctx, asked, pages)
}

// send asks for the page at cursor, if there is one, and for the values of some records.
func (s *scanner) send(cursor string, records []record) error {
	s.request = s.request[:0]
	if cursor != "" {
		s.request = resp.AppendCommand(s.request, "SCAN", cursor, "MATCH", s.job.Keys, "COUNT", strconv.Itoa(s.pageKeys))
	}
	if s.job.needs.any() {
		read := s.job.needs.command(s.kind, "")
		for i := range records {
			read[1] = records[i].key
			s.request = resp.AppendCommand(s.request, read...)
		}
	}
	_ = s.conn.SetDeadline(time.Now().Add(pageTimeout))
	_, err := s.conn.Write(s.request)
	return err
}

func (s *scanner) receive() ([]byte, error) {
	if !s.replies.Scan() {
		return nil, cmp.Or(s.replies.Err(), io.ErrUnexpectedEOF)
	}
	return s.replies.Bytes(), nil
}

func (s *scanner) receiveKeys() (cursor string, found []record, err error) {
	_ = s.conn.SetDeadline(time.Now().Add(pageTimeout))
	frame, err := s.receive()
	if err != nil {
		return "", nil, err
	}
	parts := resp.Split(frame)
	if len(parts) != 2 {
		return "", nil, errors.New(string(resp.Text(frame)))
	}
	topology := s.engine.Topology
	keys := make([]string, 0, s.pageKeys+s.pageKeys/8)
	for _, element := range resp.Elements(parts[1]) {
		// No client can reach a key that lies on the wrong shard.
		key := string(resp.Text(element))
		if !store.Reserved(key) && (topology.Kind() != upstream.Shards || topology.NodeFor(key) == s.node) {
			keys = append(keys, key)
		}
	}
	keys = s.seen.fresh(keys)
	found = make([]record, len(keys))
	for i, key := range keys {
		found[i] = record{key: key, kind: s.kind, result: key}
	}
	return string(resp.Text(parts[0])), found, nil
}

// deliver takes the replies to the records' reads, and hands the page on.
func (s *scanner) deliver(ctx context.Context, records []record, pages chan<- page) (err error) {
	p, size := page{records: records}, 0
	if s.job.needs.any() && len(records) > 0 {
		if size, err = s.receiveValues(ctx, &p); err != nil {
			return err
		}
	}
	fitting := math.MaxInt
	if size > 0 {
		fitting = max(1, maxPageBytes*len(records)/size)
	}
	s.pageKeys = min(2*s.pageKeys, maxPageKeys, fitting)
	select {
	case pages <- p:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *scanner) receiveValues(ctx context.Context, p *page) (size int, err error) {
	_ = s.conn.SetDeadline(time.Now().Add(pageTimeout))
	var unsettled []*record
	for i := range p.records {
		frame, err := s.receive()
		if err != nil {
			return 0, err
		}
		size += len(frame)
		if r := &p.records[i]; resp.IsError(frame) || !s.job.needs.decode(r, decodeFrame(frame), false) {
			unsettled = append(unsettled, r)
		}
	}
	err = s.engine.read(ctx, s.job, unsettled, func(r *record, err error) {
		p.failures = append(p.failures, &StepError{Key: r.key, Line: s.job.Line, Err: err})
	})
	if last := p.records[len(p.records)-1]; last.kind != kindNone {
		s.kind = last.kind
	}
	return size, err
}
