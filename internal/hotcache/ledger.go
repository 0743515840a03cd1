package hotcache

import "time"

// A PING or an announcement takes system calls of its own, here and in Redis, whereas a few more reads can go
// along with a lane's commands. The costs are in bytes of reply: a read's is readCost and its reply's length.
const (
	readCost, pingCost, announcementCost = 300, 6400, pingCost
	// missCost is that of looking for a read which goes to Redis after all.
	missCost = readCost
	// allowance is what the cache may cost in each tick beyond its savings. With the arming and
	// the misses that go with the announcements, that is about a hundredth of a loop's time.
	allowance = 8 * announcementCost
	maxCredit = 20 * allowance

	shortestRest, longestRest = 2 * time.Second, 32 * time.Second
)

// saving is what a hit on the reply spares Redis and the lane.
func (r *Reply) saving() int { return readCost + len(r.Frame()) }

// ledger sets what hits save against what changes cost. The cache rests after a loss, and then tries again.
type ledger struct {
	// balance shows a loss quickly. Misses don't count against it, as a cache that is filling has many.
	balance int
	// profit is all savings less all costs since the last rest.
	profit int
	// rest is the length that the last rest was given at its start.
	rest, restEnd time.Duration
}

func (l *ledger) book(saving int) {
	l.balance += saving
	l.profit += saving
}

func (l *ledger) noteMiss() { l.profit -= missCost }

// review is called at each tick.
func (l *ledger) review(now time.Duration) {
	if l.balance < 0 {
		if !l.resting(now) {
			l.rest = l.nextRest()
			l.restEnd = now + l.rest
		}
		// Were a long rest begun anew, a burst now and then would keep it from ever ending.
		l.balance, l.restEnd = 0, max(l.restEnd, now+shortestRest)
	}
	if l.resting(now) {
		l.profit = 0
	}
	l.balance = min(l.balance+allowance, maxCredit)
}

// nextRest doubles with each try that was in vain, as trying costs something too.
func (l *ledger) nextRest() time.Duration {
	if l.profit >= 0 {
		return shortestRest
	}
	return min(max(2*l.rest, shortestRest), longestRest)
}

func (l *ledger) resting(now time.Duration) bool { return now < l.restEnd }

// Losing reports whether changes have lately cost more than hits saved.
func (c *Cache) Losing() bool { return c.ledger.resting(c.loop.Now()) }
