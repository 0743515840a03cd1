package hot

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestSingleReadsPassALosingCacheBy(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	const exact, stale, singles = "HGET item:2 note", "GET stale:2", 5
	change, reads := []string{"MSET"}, []string{exact, stale}
	for id := range 500 {
		change, reads = append(change, fmt.Sprint("name:", id), "v"), append(reads, fmt.Sprint("GET name:", id))
	}
	s.direct.Must(t, change...)
	send := func(lines ...string) {
		require.NoError(t, s.conn.SendRaw(testenv.EncodeLines(lines...)))
		for range lines {
			require.Contains(t, []string{testenv.Bulk("v"), testenv.Bulk("even"), testenv.Bulk("two"), "+PONG\r\n"}, s.conn.Next(t))
		}
	}
	hotHitsAfterChanges := func() int {
		for range 3 { // enough to be admitted, and not to pay off
			send(reads...)
		}
		s.direct.Must(t, change...)
		before := s.hotHits(t)
		send(exact, exact)
		for range singles {
			send("PING") // ends the client's run of hits
			send(exact)
			send(stale)
			send(stale)
		}
		return int(s.hotHits(t) - before)
	}

	for deadline := time.Now().Add(3 * patience); hotHitsAfterChanges() != 2+2*singles; {
		require.True(t, time.Now().Before(deadline), "only the pipeline and the reads under hot_staleness should hit")
	}
	require.Equal(t, testenv.Bulk("even"), s.heat(t, s.conn, "HGET", "item:2", "note"), "once the changes have stopped")
}
