package readthrough

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLoadsThatNobodyAwaitsAreNotRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
rules:
  slow: {key: "slow:{id}", type: string, timeout: 1s, depends_on: {}, sql: "SELECT CONCAT(MAX(name), SLEEP(0.3)) FROM person WHERE id = :id OR id = 1"}
`)
	// These would keep MySQL busy for minutes.
	burst := []string{"MGET"}
	for id := range 10_000 {
		burst = append(burst, fmt.Sprint("slow:", id+2))
	}
	require.Contains(t, r.client.Must(t, burst...), "no answer within")
	require.Eventually(t, func() bool { return r.client.do("GET slow:1") == bulk("name-10") }, patience, 10*time.Millisecond)
}
