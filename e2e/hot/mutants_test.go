//go:build mutants

package hot

import (
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestLinearizabilityFailsWithoutTheBarrier(t *testing.T) {
	mutant := testenv.BuildMutant(t, "internal/hotcache/barrier.go", "if t.wanted = false; t.conn != nil && !c.skipped {", "if t.wanted = false; false {")
	linearizable := true
	for try := 0; try < 5 && linearizable; try++ { // one history may have no read between a write and its announcement
		linearizable = checkHistory(t, mutant)
	}
	require.False(t, linearizable)
}
