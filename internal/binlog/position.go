package binlog

import (
	"cmp"
	"fmt"
)

// Position is a boundary between transactions in one server's log. The zero value comes before all others.
type Position struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
	// Created is when File was begun, or 0 if unknown. It tells File from its namesake after a reset of the log.
	Created uint32 `json:"created,omitempty"`
}

// IsZero reports whether p is no position.
func (p Position) IsZero() bool { return p.File == "" }

// Before reports whether p comes earlier in the log than q.
func (p Position) Before(q Position) bool {
	// File numbers outgrow their six digits.
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) < 0
}

// Earlier returns whichever of p and q comes first.
func (p Position) Earlier(q Position) Position {
	if q.Before(p) {
		return q
	}
	return p
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }
