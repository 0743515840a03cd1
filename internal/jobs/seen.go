package jobs

import (
	"hash/maphash"
	"math/bits"
	"sync"
)

// seenKeys remembers keys by 128 bits of hash, since SCAN may repeat a key, and
// so may two nodes between which it moves. A map would cost a quarter of a batch's time.
type seenKeys struct {
	seeds [2]maphash.Seed

	mu    sync.Mutex
	slots []keyHash // open addressing; at most three quarters full
	count int
}

// keyHash is never zero, which marks a free slot.
type keyHash struct{ high, low uint64 }

func newSeenKeys() *seenKeys {
	return &seenKeys{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// fresh keeps the keys that it has not been given before.
func (s *seenKeys) fresh(keys []string) []string {
	hashes := make([]keyHash, len(keys))
	for i, key := range keys {
		hashes[i] = keyHash{maphash.String(s.seeds[0], key), maphash.String(s.seeds[1], key) | 1}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if needed := s.count + len(keys); 4*needed > 3*len(s.slots) {
		old := s.slots
		s.slots, s.count = make([]keyHash, 3*needed), 0
		for _, hash := range old {
			if hash.low != 0 {
				s.add(hash)
			}
		}
	}
	kept := keys[:0]
	for i, hash := range hashes {
		if s.add(hash) {
			kept = append(kept, keys[i])
		}
	}
	return kept
}

// add keeps slots in the order of their hashes, so that growing walks memory in order.
func (s *seenKeys) add(hash keyHash) (isNew bool) {
	at, _ := bits.Mul64(hash.high, uint64(len(s.slots)))
	for ; s.slots[at].low != 0; at = (at + 1) % uint64(len(s.slots)) {
		if s.slots[at] == hash {
			return false
		}
	}
	s.slots[at] = hash
	s.count++
	return true
}
