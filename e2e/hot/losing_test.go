package hot

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestSingleReadsPassALosingCacheBy(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	const steady = "HGET item:2 note"
	change, reads := []string{"MSET"}, []string(nil)
	for id := range 300 {
		change, reads = append(change, fmt.Sprint("name:", id), "v"), append(reads, fmt.Sprint("GET name:", id))
	}
	s.direct.Must(t, change...)
	hotHitsOf := func(lines ...string) float64 {
		before := s.hotHits(t)
		require.NoError(t, s.conn.SendRaw(testenv.EncodeLines(lines...)))
		for range lines {
			require.Contains(t, []string{testenv.Bulk("v"), testenv.Bulk("even"), "+PONG\r\n"}, s.conn.Next(t))
		}
		return s.hotHits(t) - before
	}

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		for range 3 { // enough to be admitted, and not to pay off
			hotHitsOf(reads...)
		}
		s.direct.Must(t, change...)
		require.InDelta(c, 2, hotHitsOf(slices.Repeat([]string{steady}, 2)...), 0, "a pipeline")
		for range 10 {
			hotHitsOf("PING") // ends the client's run of hits
			require.Zero(c, hotHitsOf(steady), "a single read")
		}
	}, patience, 10*time.Millisecond)
	require.Equal(t, testenv.Bulk("even"), s.heat(t, s.conn, "HGET", "item:2", "note"), "once the changes have stopped")
}
