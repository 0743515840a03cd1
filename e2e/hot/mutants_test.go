//go:build mutants

package hot

import (
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestLinearizabilityFailsWithoutTheBarrier(t *testing.T) {
	mutant := testenv.BuildMutant(t, "internal/hotcache/barrier.go", "if t.wanted = false; t.conn != nil {", "if t.wanted = false; false {")
	require.False(t, checkHistory(t, mutant))
}
