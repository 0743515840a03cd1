package invalidate

import (
	"context"
	"iter"
	"sync"
)

// queue stands before a stage. It merges what it is given, so it holds one bounded set of changes at most.
type queue struct {
	backlog       *backlog
	filled, taken chan struct{}

	mu      sync.Mutex
	waiting *changes
}

func newQueue(backlog *backlog) *queue {
	return &queue{backlog: backlog, filled: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

// put takes c over, and returns the number of keys that now wait.
func (q *queue) put(c *changes) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting = c
		signal(q.filled)
	} else {
		q.waiting.merge(c)
		q.backlog.merged(c, q.waiting)
	}
	return q.waiting.size
}

func (q *queue) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		return 0
	}
	return q.waiting.size
}

// all yields what has gathered, again and again until ctx ends.
func (q *queue) all(ctx context.Context) iter.Seq[*changes] {
	return func(yield func(*changes) bool) {
		for {
			select {
			case <-q.filled:
			case <-ctx.Done():
				return
			}
			q.mu.Lock()
			c := q.waiting
			q.waiting = nil
			q.mu.Unlock()
			signal(q.taken)
			if !yield(c) {
				return
			}
		}
	}
}
