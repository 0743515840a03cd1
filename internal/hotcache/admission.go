package hotcache

import (
	"hash/maphash"
	"math"
	"time"
)

const (
	// A set of slots fills one cache line.
	admissionSets, slotsInSet = 1 << 13, 8
	// A key is armed when it is read readsToAdmit times within admissionWindow.
	readsToAdmit    = 3
	admissionWindow = time.Second
	// A key that changes before hitsToPayOff hits cost more than it saved, and sits out penaltyTime.
	hitsToPayOff = 8
	penaltyTime  = 2 * time.Second
)

// admission counts recent reads in a fixed table, so that keys which are read
// once, or written often, cost no work in Redis.
type admission struct {
	seed maphash.Seed
	sets *[admissionSets][slotsInSet]admissionSlot
}

type admissionSlot struct {
	tag   uint16
	reads int16
	// until ends the window or the penalty, in milliseconds that wrap.
	until int32
}

func newAdmission() admission { return admission{seed: maphash.MakeSeed()} }

// slot gives the key's live slot, or else the one that matters least, emptied for it.
func (a *admission) slot(key []byte, now time.Duration) *admissionSlot {
	if a.sets == nil {
		a.sets = new([admissionSets][slotsInSet]admissionSlot)
	}
	hash := maphash.Bytes(a.seed, key)
	set, tag, at := &a.sets[hash%admissionSets], uint16(hash>>48), millis(now)
	victim, least := &set[0], int32(math.MaxInt32)
	for i := range set {
		slot := &set[i]
		worth := slot.until - at
		switch {
		case worth <= 0 || worth > millis(penaltyTime):
			worth = 0
		case slot.tag == tag:
			return slot
		}
		if worth < least {
			victim, least = slot, worth
		}
	}
	*victim = admissionSlot{tag: tag, until: millis(now + admissionWindow)}
	return victim
}

// count records a read, and reports whether the key is now worth keeping.
func (a *admission) count(key []byte, now time.Duration) bool {
	slot := a.slot(key, now)
	if slot.reads >= 0 {
		slot.reads = min(slot.reads+1, readsToAdmit)
	}
	return slot.reads == readsToAdmit
}

func (a *admission) penalize(key []byte, now time.Duration) {
	slot := a.slot(key, now)
	slot.reads, slot.until = -1, millis(now+penaltyTime)
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }
