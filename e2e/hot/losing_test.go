package hot

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func sendPipeline(t *testing.T, conn *testenv.Conn, lines ...string) {
	t.Helper()
	require.NoError(t, conn.SendRaw(testenv.EncodeLines(lines...)))
	for range lines {
		require.Contains(t, []string{testenv.Bulk("v"), testenv.Bulk("even"), testenv.Bulk("two"), "+PONG\r\n"}, conn.Next(t))
	}
}

// causeLoss changes many keys that have just been admitted. The other reads go along with theirs.
func (s *stack) causeLoss(t *testing.T, reads ...string) {
	t.Helper()
	change := []string{"MSET"}
	for id := range 500 {
		change, reads = append(change, fmt.Sprint("name:", id), "v"), append(reads, fmt.Sprint("GET name:", id))
	}
	s.direct.Must(t, slices.Concat([]string{"MSETNX"}, change[1:])...)
	for range 3 { // enough to be admitted, and not to pay off
		sendPipeline(t, s.conn, reads...)
	}
	s.direct.Must(t, change...)
}

// keepsFor reports whether a new key gets hot for a client that pipelines that many reads of it after each write.
// It is given longer than a key takes whose client never writes.
func (s *stack) keepsFor(t *testing.T, reads int) bool {
	t.Helper()
	s.freshID += 2
	key, control := fmt.Sprint("name:-", s.freshID), fmt.Sprint("name:-", s.freshID+1)
	s.direct.Must(t, "MSET", key, "v", control, "v")
	writer, deadline := testenv.NewConn(t, s.proxy.Addr), time.Now().Add(patience)
	hits := func(conn *testenv.Conn, key string) bool {
		before := s.hotHits(t)
		sendPipeline(t, conn, slices.Repeat([]string{"GET " + key}, reads)...)
		return s.hotHits(t) > before
	}
	for controlHits := 0; controlHits < 3; {
		require.True(t, time.Now().Before(deadline), "never hot")
		if writer.Must(t, "SET", "unmapped", "v"); hits(writer, key) {
			return true
		}
		if hits(s.conn, control) {
			controlHits++
		}
	}
	return false
}

func TestPipelinesThatMixInWritesAdmitNothing(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	require.False(t, s.keepsFor(t, 60))
	deadline := time.Now().Add(patience)
	for !s.keepsFor(t, 100) {
		require.True(t, time.Now().Before(deadline), "100 reads between writes should do")
	}
	for {
		if s.causeLoss(t); !s.keepsFor(t, 100) {
			return
		}
		require.True(t, time.Now().Before(deadline), "a losing cache should want more reads between writes")
	}
}

func TestSingleReadsPassALosingCacheBy(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	const exact, stale, singles = "HGET item:2 note", "GET stale:2", 5
	send := func(lines ...string) { sendPipeline(t, s.conn, lines...) }
	hotHitsAfterChanges := func() int {
		s.causeLoss(t, exact, stale)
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
