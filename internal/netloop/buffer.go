package netloop

import "sync"

const (
	readSize  = 128 << 10
	blockSize = 16 << 10
)

// inbox holds input that a handler has not consumed, in one piece.
type inbox struct {
	data     []byte
	start    int
	expected int
	used     bool
}

func (b *inbox) unread() []byte { return b.data[b.start:] }

func (b *inbox) consume(n int) {
	if b.start += n; b.start == len(b.data) {
		b.data, b.start = b.data[:0], 0
	}
}

func (b *inbox) append(data []byte) {
	if len(data) > 0 {
		b.grew(copy(b.room(len(data)), data))
	}
}

func (b *inbox) grew(n int) { b.data, b.used = b.data[:len(b.data)+n], true }

// room gives at least n bytes of space after the input.
func (b *inbox) room(n int) []byte {
	unread := b.unread()
	if cap(b.data)-len(b.data) < n {
		// Moving down is only done when it frees as much as it copies, to stay linear.
		if b.start < len(unread) || cap(b.data)-len(unread) < n {
			size := 2*len(unread) + n
			if b.expected > len(unread)+n {
				size = b.expected + readSize
			}
			b.data = make([]byte, 0, size)
		}
		b.data, b.start = append(b.data[:0], unread...), 0
	}
	return b.data[len(b.data):cap(b.data)]
}

// shrink gives back memory that is no longer needed.
func (b *inbox) shrink() {
	if unread := b.unread(); !b.used && cap(b.data) > 4*len(unread) && cap(b.data) > 2*b.expected {
		b.data, b.start = append([]byte(nil), unread...), 0
	}
	b.used = false
}

type block struct {
	next       *block
	start, end int
	data       [blockSize - 32]byte
}

func (b *block) bytes() []byte { return b.data[b.start:b.end] }

var blocks = sync.Pool{New: func() any { return new(block) }}

// outbox holds output in a chain of blocks, so that an idle connection holds none.
type outbox struct {
	head, tail *block
	size       int
}

func (b *outbox) append(data []byte) {
	b.size += len(data)
	for len(data) > 0 {
		if b.tail == nil || b.tail.end == len(b.tail.data) {
			b.extend()
		}
		n := copy(b.tail.data[b.tail.end:], data)
		b.tail.end += n
		data = data[n:]
	}
}

func (b *outbox) extend() {
	fresh, _ := blocks.Get().(*block)
	if b.tail == nil {
		b.head = fresh
	} else {
		b.tail.next = fresh
	}
	b.tail = fresh
}

// peek appends the first pieces of the output, up to the capacity of pieces.
func (b *outbox) peek(pieces [][]byte) [][]byte {
	for at := b.head; at != nil && len(pieces) < cap(pieces); at = at.next {
		pieces = append(pieces, at.bytes())
	}
	return pieces
}

func (b *outbox) discard(n int) {
	b.size -= n
	for n > 0 {
		first := b.head
		taken := min(n, first.end-first.start)
		n -= taken
		if first.start += taken; first.start == first.end {
			if b.head = first.next; b.head == nil {
				b.tail = nil
			}
			first.next, first.start, first.end = nil, 0, 0
			blocks.Put(first)
		}
	}
}
