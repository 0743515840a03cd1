package netloop

import "slices"

// Entering and leaving the kernel is much of what a small read or write costs, so those of one turn are made together.

const (
	// batchSize is the most sockets that are read or written together.
	batchSize = 64
	// smallestBatch pays for the two system calls that a batch takes.
	smallestBatch = 4
	// slotSize is the most that is read from a socket in a batch. It is no power of two, so that slots don't share cache sets.
	slotSize = 16<<10 + 320
)

// batch gathers sockets for one aio run.
type batch struct {
	aio     aio
	members [batchSize]*socket
	slots   [batchSize][slotSize]byte
}

func (b *batch) pays(sockets int) bool { return sockets >= smallestBatch && b.aio.context != 0 }

// read reads from each of the sockets once.
func (b *batch) read(sockets []*socket) {
	// A descriptor that a handler has closed may be someone else's by now.
	sockets = slices.DeleteFunc(sockets, func(s *socket) bool { return s.conn.closed })
	var moved []int
	if b.pays(len(sockets)) {
		moved = b.aio.run(aioRead, sockets, func(i int) []byte { return b.slots[i][:] })
	}
	for i, s := range sockets {
		if moved == nil || moved[i] == 0 {
			s.read()
		} else {
			s.lastRead = moved[i]
			s.conn.received(b.slots[i][:moved[i]])
		}
	}
	clear(sockets)
}

// flush flushes the Conns in order.
func (p *poller) flush(conns []*Conn) {
	for some := range slices.Chunk(conns, batchSize) {
		if p.batch.pays(len(some)) {
			p.batch.sendAhead(some)
		}
		for _, conn := range some {
			conn.flush()
		}
	}
}

// sendAhead sends the output of those of the Conns that have little. Whatever it leaves is for their flush.
func (b *batch) sendAhead(conns []*Conn) {
	sockets := b.members[:0]
	for _, c := range conns {
		if s, plain := c.transport.(*socket); plain && c.mayFlush() && !c.backedUp && c.out.size > 0 && c.out.head.next == nil {
			sockets = append(sockets, s)
		}
	}
	if b.pays(len(sockets)) {
		for i, moved := range b.aio.run(aioWrite, sockets, func(i int) []byte { return sockets[i].conn.out.head.bytes() }) {
			sockets[i].conn.out.discard(moved)
		}
	}
	clear(sockets)
}
