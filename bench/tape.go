package main

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"
)

// exchange is a request and the exact reply that it must get.
type exchange struct{ request, reply string }

// tape is a load rendered ahead of time, so that playing it costs a write, a read and a comparison.
type tape struct {
	clients   int
	depth     int  // operations in one pipeline
	trips     int  // round trips that make one operation; 0 is 1
	unordered bool // Redis may reorder a reply's members, so only its first line and its length are compared
	noRepeat  bool // each run starts from the beginning, and ends at the end

	batches []batch
	next    int
}

type batch struct {
	request, reply []byte
	checked        int // how much of reply is compared
}

// record renders the exchanges 0 to count-1. Those of one operation are consecutive.
func (t tape) record(count int, at func(i int) exchange) *tape {
	t.trips = cmp.Or(t.trips, 1)
	for first := 0; first+t.depth <= count; first += t.depth {
		var b batch
		for i := range t.depth {
			e := at(first + i)
			b.request, b.reply = append(b.request, e.request...), append(b.reply, e.reply...)
		}
		b.checked = len(b.reply)
		if t.unordered {
			b.checked = bytes.IndexByte(b.reply, '\n') + 1
		}
		t.batches = append(t.batches, b)
	}
	return &t
}

// playOnce sends count exchanges, to fill a server.
func playOnce(addr string, t tape, count int, at func(i int) exchange) error {
	t.noRepeat = true
	_, err := t.record(count, at).play(addr, time.Hour)
	return err
}

// client is a connection's place on the tape.
type client struct {
	fd        int
	batch     int
	received  int // bytes of the batch's reply
	tripsLeft int
	began     time.Time
}

// player is one run of a tape: a single thread that keeps one pipeline in flight on each connection.
type player struct {
	*tape
	deadline time.Time
	busy     int
	taken    sample
	buffer   []byte
}

// play is a driver.
func (t *tape) play(addr string, duration time.Duration) (sample, error) {
	sockets, err := openSockets(addr, t.clients)
	if err != nil {
		return sample{}, err
	}
	defer sockets.close()
	if t.noRepeat {
		t.next = 0
	}
	p := player{tape: t, buffer: make([]byte, 256<<10)}
	p.taken.latencies = make([]time.Duration, 0, 1<<18)
	clients := make([]client, t.clients)

	start := time.Now()
	p.deadline = start.Add(duration)
	for i := range clients {
		clients[i].fd = sockets.fds[i]
		if err := p.begin(&clients[i], start); err != nil {
			return sample{}, err
		}
	}
	for p.busy > 0 {
		if err := sockets.wait(func(i int) error { return p.receive(&clients[i]) }); err != nil {
			return sample{}, err
		}
	}
	p.taken.elapsed = time.Since(start)
	return p.taken, nil
}

// begin starts a client's next operation, unless the run is over.
func (p *player) begin(c *client, now time.Time) error {
	if p.next == len(p.batches) && !p.noRepeat {
		p.next = 0
	}
	if p.next == len(p.batches) || now.After(p.deadline) {
		return nil
	}
	c.batch, c.tripsLeft, c.began = p.next, p.trips, now
	p.next += p.trips
	p.busy++
	return writeAll(c.fd, p.batches[c.batch].request)
}

func (p *player) receive(c *client) error {
	got, err := readSome(c.fd, p.buffer)
	if err != nil {
		return err
	}
	b := &p.batches[c.batch]
	if err := b.check(c.received, got); err != nil {
		return err
	}
	if c.received += len(got); c.received < len(b.reply) {
		return nil
	}
	c.received = 0
	if c.tripsLeft--; c.tripsLeft > 0 {
		c.batch++
		return writeAll(c.fd, p.batches[c.batch].request)
	}
	now := time.Now()
	p.busy--
	p.taken.ops += p.depth
	p.taken.latencies = append(p.taken.latencies, now.Sub(c.began))
	return p.begin(c, now)
}

// check compares bytes that arrived at an offset of the reply.
func (b *batch) check(offset int, got []byte) error {
	want := b.reply[min(offset, b.checked):min(offset+len(got), b.checked)]
	if offset+len(got) <= len(b.reply) && bytes.HasPrefix(got, want) {
		return nil
	}
	same := 0
	for same < len(want) && got[same] == want[same] {
		same++
	}
	from := max(0, same-20)
	return fmt.Errorf("wrong reply to %.80q: got %.160q, want %.160q",
		strings.ReplaceAll(string(b.request), "\r\n", " "), got[from:], b.reply[offset+from:])
}
