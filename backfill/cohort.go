package backfill

import (
	"encoding/binary"
	"iter"
)

const cohortOverhead = 100

// cohort is keys that were stored together, and are looked at together.
type cohort struct {
	loader *Loader
	// since is the tick from which a read counts.
	since uint32
	// packed holds the members. Most are never needed, so they are kept where the collector need not look.
	packed []byte
}

// member is a stored key, with the expiry that it was given.
type member struct {
	key     []byte
	byField bool
	expiry  int64
}

func (c cohort) weight() int { return cohortOverhead + cap(c.packed) }

func (m member) appendTo(packed []byte) []byte {
	byField := byte(0)
	if m.byField {
		byField = 1
	}
	packed = binary.AppendUvarint(append(packed, byField), uint64(len(m.key)))
	return binary.AppendVarint(append(packed, m.key...), m.expiry)
}

func (c cohort) members() iter.Seq[member] {
	return func(yield func(member) bool) {
		for packed := c.packed; len(packed) > 0; {
			size, width := binary.Uvarint(packed[1:])
			m := member{byField: packed[0] == 1, key: packed[1+width:][:size]}
			packed = packed[1+width:][size:]
			m.expiry, width = binary.Varint(packed)
			if packed = packed[width:]; !yield(m) {
				return
			}
		}
	}
}
