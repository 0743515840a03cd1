package backfill

import (
	"sync"
	"time"
)

// slowBatch is how long a batch may hold up the next one.
const slowBatch = 2 * time.Millisecond

// batcher runs items in batches. What arrives while prompt batches are running
// waits for one of them, and so the batches grow with the load. A slow batch
// stops counting, up to a hard limit, so that it delays nobody else.
type batcher[T any] struct {
	run  func([]T)
	size func() int
	// prompt and limit are the soft and hard limits on running batches.
	prompt, limit int

	mu               sync.Mutex
	queue            []T
	running, counted int
}

func (b *batcher[T]) add(items ...T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = append(b.queue, items...)
	b.startWorkers()
}

func (b *batcher[T]) startWorkers() {
	for batch := b.take(); batch != nil; batch = b.take() {
		go b.work(batch)
	}
}

// take gives the next batch, if one may start. A full one has no reason to wait.
func (b *batcher[T]) take() []T {
	size := b.size()
	if len(b.queue) == 0 || b.running >= b.limit || b.counted >= b.prompt && len(b.queue) < size {
		return nil
	}
	size = min(size, len(b.queue))
	batch := b.queue[:size:size]
	if b.queue = b.queue[size:]; len(b.queue) == 0 {
		b.queue = nil
	}
	b.running++
	b.counted++
	return batch
}

func (b *batcher[T]) work(batch []T) {
	timer := time.AfterFunc(slowBatch, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.counted--
		b.startWorkers()
	})
	for batch != nil {
		b.run(batch)
		b.mu.Lock()
		if b.running--; timer.Stop() {
			b.counted--
		}
		if batch = b.take(); batch != nil {
			timer.Reset(slowBatch)
		}
		b.startWorkers()
		b.mu.Unlock()
	}
}
