package hotcache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/netloop"
)

// tickingLedger is a ledger with a clock that only the test moves.
type tickingLedger struct {
	ledger
	now time.Duration
}

// tick books that many announcements, and reports whether the cache then rests.
func (l *tickingLedger) tick(announcements int) bool {
	l.book(-announcements * announcementCost)
	l.now += netloop.TickInterval
	l.review(l.now)
	return l.resting(l.now)
}

// lose books more announcements than any credit covers, and gives the length of the rest that follows.
func (l *tickingLedger) lose() (rest time.Duration) {
	for resting := l.tick(200); resting; resting = l.tick(0) {
		rest += netloop.TickInterval
	}
	return rest
}

func fundedLedger() *tickingLedger {
	l := new(tickingLedger)
	for range maxCredit / allowance {
		l.tick(0)
	}
	return l
}

func TestChangesWithinTheAllowanceCauseNoRest(t *testing.T) {
	l := fundedLedger()
	require.False(t, l.tick(160), "a burst")
	for range 100 {
		require.False(t, l.tick(8), "160 a second")
	}
	require.True(t, l.tick(9))
}

func TestMissesAloneCauseNoRest(t *testing.T) {
	l := fundedLedger()
	for range 100_000 {
		l.noteMiss()
	}
	require.False(t, l.tick(0))
}

func TestEachTryInVainDoublesTheRest(t *testing.T) {
	l := fundedLedger()
	for _, seconds := range []int{2, 4, 8, 16, 32, 32} {
		require.Equal(t, time.Duration(seconds)*time.Second, l.lose())
	}
}

func TestATryThatPaidOffIsFollowedByTheShortestRest(t *testing.T) {
	for misses, rest := range map[int]time.Duration{0: 2 * time.Second, 20_000: 8 * time.Second} {
		l := fundedLedger()
		l.lose()
		l.lose()
		l.book(1000 * announcementCost)
		for range misses {
			l.noteMiss()
		}
		require.False(t, l.tick(0))
		require.Equal(t, rest, l.lose(), "%d misses", misses)
	}
}

func TestChangesDuringARestPutItsEndOffWithoutDoublingIt(t *testing.T) {
	l := fundedLedger()
	for range 100 {
		require.True(t, l.tick(200))
	}
	require.Equal(t, 2*time.Second, l.lose())
}

func TestABurstNowAndThenDoesNotKeepALongRestGoing(t *testing.T) {
	l := fundedLedger()
	for range 4 {
		l.lose()
	}
	require.True(t, l.tick(200))
	for range 10 * time.Second / netloop.TickInterval {
		l.tick(0)
	}
	require.Equal(t, 22*time.Second-netloop.TickInterval, l.lose())
}

func TestHitsUnderHotStalenessPayForChanges(t *testing.T) {
	loop, err := netloop.New()
	require.NoError(t, err)
	c := &Cache{loop: loop}
	reply := &Reply{bytes: make([]byte, 100), tracker: &tracker{confirmed: loop.Now()}}
	for range 160 {
		require.True(t, c.Fresh(reply, time.Second))
	}
	l := tickingLedger{ledger: c.ledger}
	require.False(t, l.tick(10))
	require.True(t, l.tick(9))
}
