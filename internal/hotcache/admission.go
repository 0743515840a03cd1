package hotcache

import (
	"hash/maphash"
	"time"
)

const (
	admissionSlots = 1 << 17
	// A key is armed when it is read readsToAdmit times within admissionWindow.
	readsToAdmit    = 3
	admissionWindow = time.Second
	// A key that changes before hitsToPayOff hits cost more than it saved, and sits out penaltyTime.
	hitsToPayOff = 3
	penaltyTime  = 2 * time.Second
)

// admission counts recent reads in a fixed table, so that keys which are read
// once, or written often, cost no work in Redis.
type admission struct {
	seed  maphash.Seed
	slots []admissionSlot
}

type admissionSlot struct {
	tag   uint16
	reads int16
	// until ends the window or the penalty, in milliseconds that wrap.
	until int32
}

func newAdmission() admission { return admission{seed: maphash.MakeSeed()} }

func (a *admission) slot(key []byte) (*admissionSlot, uint16) {
	if a.slots == nil {
		a.slots = make([]admissionSlot, admissionSlots)
	}
	hash := maphash.Bytes(a.seed, key)
	return &a.slots[hash%admissionSlots], uint16(hash >> 48)
}

// count records a read, and reports whether the key is now worth keeping.
func (a *admission) count(key []byte, now time.Duration) bool {
	slot, tag := a.slot(key)
	left := slot.until - millis(now)
	switch {
	case left <= 0 || left > millis(penaltyTime) || slot.tag != tag && slot.reads == 0:
		*slot = admissionSlot{tag: tag, reads: 1, until: millis(now + admissionWindow)}
	case slot.reads < 0:
	case slot.tag != tag:
		slot.reads--
	default:
		slot.reads = min(slot.reads+1, readsToAdmit)
		return slot.reads == readsToAdmit
	}
	return false
}

func (a *admission) penalize(key []byte, now time.Duration) {
	slot, tag := a.slot(key)
	*slot = admissionSlot{tag: tag, reads: -1, until: millis(now + penaltyTime)}
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }
