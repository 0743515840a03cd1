package invalidate

import (
	"sync"
	"sync/atomic"

	"readthrough/internal/binlog"
)

// backlog knows how far the log has been read, and where the work that is still under way began.
type backlog struct {
	// confirmed says that the server has accepted the position that reading began at.
	confirmed atomic.Bool

	mu   sync.Mutex
	read binlog.Position
	held map[*changes]hold
}

type hold struct {
	since   binlog.Position // the boundary before the changes
	dropped bool
}

func newBacklog(from binlog.Position) *backlog {
	return &backlog{read: from, held: map[*changes]hold{}}
}

// restart vouches for nothing until the next changes are done.
func (b *backlog) restart() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.read = binlog.Position{}
}

// advance notes that the log has been read up to position, and holds back the changes just before it, if any.
func (b *backlog) advance(position binlog.Position, c *changes) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c != nil {
		b.held[c] = hold{since: b.read}
	}
	b.read = position
	b.confirmed.Store(true)
}

func (b *backlog) since(c *changes) binlog.Position {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held[c].since
}

func (b *backlog) markDropped(c *changes) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held[c] = hold{b.held[c].since, true}
}

// merged lets go of changes whose work another set has taken on.
func (b *backlog) merged(c, into *changes) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held[into] = hold{b.held[into].since.Earlier(b.held[c].since), b.held[into].dropped}
	delete(b.held, c)
}

func (b *backlog) release(c *changes) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.held, c)
}

// dropped is the position before which every key has been dropped once.
func (b *backlog) dropped() binlog.Position { return b.earliest(false) }

// fenced is the position before which every key has been dropped for good, and every sweep requested.
func (b *backlog) fenced() binlog.Position { return b.earliest(true) }

func (b *backlog) earliest(withDropped bool) binlog.Position {
	b.mu.Lock()
	defer b.mu.Unlock()
	position := b.read
	for _, hold := range b.held {
		if withDropped || !hold.dropped {
			position = position.Earlier(hold.since)
		}
	}
	return position
}
