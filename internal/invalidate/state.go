package invalidate

import "time"

// The states of a feed.
const (
	Off          = "off"          // keys live until DEL or their TTL
	CatchingUp   = "catching_up"  // changes from before the start, or from more than lateAfter ago, are still being applied
	Following    = "following"    // this proxy follows the binlog
	Standby      = "standby"      // another proxy does
	Disconnected = "disconnected" // MySQL or a Redis node cannot be reached
)

const (
	// lateAfter is longer than a takeover takes.
	lateAfter = 5 * time.Second
	// lateTTL is the most that a key loaded while the feed is late may live.
	lateTTL = 30 * time.Second
)

// report is the feed's state at one moment.
type report struct {
	state string
	made  time.Time
	// current is when the newest commit known to have been applied was made, or made if none is outstanding.
	current time.Time
}

func (f *Feed) setState(state string, lag time.Duration) {
	now := time.Now()
	f.report.Store(&report{state: state, made: now, current: now.Add(-lag)})
}

// State returns one of the states above, and how far the feed is behind MySQL, to about a second.
func (f *Feed) State() (state string, lag time.Duration) {
	r := f.report.Load()
	switch {
	case r.state == Off:
		return Off, 0
	case r.state == Disconnected || time.Since(r.made) > 2*tick: // no news is not good news
		return r.state, time.Since(r.current)
	default:
		return r.state, r.made.Sub(r.current)
	}
}

func (f *Feed) lag() time.Duration {
	_, lag := f.State()
	return lag
}

// TTLCap returns the longest TTL that a key loaded now should get, or 0 for no limit. It neither locks nor allocates.
func (f *Feed) TTLCap() time.Duration {
	if f.lag() > lateAfter {
		return lateTTL
	}
	return 0
}
