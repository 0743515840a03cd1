package upstream

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEverySlotHasATag(t *testing.T) {
	for slot := range slotCount {
		require.Equal(t, slot, Slot("prefix:"+slotTag(slot)+"{other}"))
	}
}

func TestSlotTagDoesNotAllocate(t *testing.T) {
	require.Zero(t, testing.AllocsPerRun(100, func() { SlotTag("member:{7}:cart") }))
}
