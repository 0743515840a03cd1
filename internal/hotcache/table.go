package hotcache

import (
	"bytes"
	"hash/maphash"
)

const minBuckets = 1 << 8

// table finds replies by their raw command. Unlike a Go map, it can be asked to
// bring the memory for many lookups near at once, which is most of a hit's cost.
type table struct {
	seed    maphash.Seed
	buckets []*Reply
	count   int
	// touched only keeps the compiler from dropping loads.
	touched byte
}

func newTable(seed maphash.Seed) table { return table{seed: seed, buckets: make([]*Reply, minBuckets)} }

func (t *table) hash(command []byte) uint32 { return uint32(maphash.Bytes(t.seed, command)) }

func (t *table) bucket(hash uint32) **Reply { return &t.buckets[int(hash)&(len(t.buckets)-1)] }

func (t *table) find(hash uint32, command []byte, who Who) *Reply {
	for reply := *t.bucket(hash); reply != nil; reply = reply.next {
		if reply.hash == hash && reply.who == who && bytes.Equal(reply.Command(), command) {
			return reply
		}
	}
	return nil
}

func (t *table) add(reply *Reply) {
	if t.count++; t.count > len(t.buckets)/4 {
		old := t.buckets
		t.buckets = make([]*Reply, 2*len(old))
		for _, moved := range old {
			for moved != nil {
				next := moved.next
				t.link(moved)
				moved = next
			}
		}
	}
	reply.hash = t.hash(reply.Command())
	t.link(reply)
}

func (t *table) link(reply *Reply) {
	first := t.bucket(reply.hash)
	reply.next, *first = *first, reply
}

func (t *table) remove(reply *Reply) {
	at := t.bucket(reply.hash)
	for *at != reply {
		at = &(*at).next
	}
	*at = reply.next
	t.count--
}

// prefetch brings near what find will need for these hashes. Each loop's loads
// are independent, so the processor waits for them together and not in turn.
func (t *table) prefetch(hashes []uint32) {
	var replies [Lookahead]*Reply
	for i, hash := range hashes {
		replies[i] = *t.bucket(hash)
	}
	var touched byte
	for _, reply := range replies[:len(hashes)] {
		if reply != nil {
			touched += byte(reply.hash) + byte(reply.until)
		}
	}
	for _, reply := range replies[:len(hashes)] {
		if reply != nil {
			touched += touch(reply.Command())
		}
	}
	t.touched = touched
}

// PrefetchFrames brings the frames near together, just before they are copied one by one.
func (c *Cache) PrefetchFrames(replies []*Reply) {
	var touched byte
	for _, reply := range replies {
		touched += touch(reply.Frame())
	}
	c.replies.touched = touched
}

func touch(data []byte) (sum byte) {
	const line, most = 64, 512
	for at := min(len(data), most) - 1; at >= 0; at -= line {
		sum += data[at]
	}
	return sum
}
