package upstream

// queue is a first-in, first-out ring.
type queue[T any] struct {
	items       []T
	first, size int
}

func (q *queue[T]) len() int { return q.size }

func (q *queue[T]) peek() T { return q.items[q.first] }

func (q *queue[T]) grow() {
	grown := make([]T, max(8, 2*q.size))
	copy(grown[copy(grown, q.items[q.first:]):], q.items[:q.first])
	q.items, q.first = grown, 0
}

func (q *queue[T]) pushFront(item T) {
	if q.size == len(q.items) {
		q.grow()
	}
	q.first, q.size = (q.first-1)&(len(q.items)-1), q.size+1
	q.items[q.first] = item
}

func (q *queue[T]) push(item T) {
	if q.size == len(q.items) {
		q.grow()
	}
	q.items[(q.first+q.size)&(len(q.items)-1)] = item
	q.size++
}

func (q *queue[T]) pop() T {
	var none T
	item := q.items[q.first]
	q.items[q.first] = none
	q.first, q.size = (q.first+1)&(len(q.items)-1), q.size-1
	return item
}
