package hotcache

import "time"

// A PING or an announcement takes system calls of its own, here and in Redis, whereas a few more reads can go
// along with a lane's commands. The costs are in bytes of reply: a read's is readCost and its reply's length.
const (
	readCost, pingCost, announcementCost = 300, 6400, pingCost
	// allowance is what the cache may cost in each tick beyond its savings: about a hundredth of a loop's time.
	allowance = 32 * announcementCost
	maxCredit = 5 * allowance
)

// ledger sets what hits save against what changes cost.
type ledger struct {
	balance int
	lostAt  time.Duration
}

func (c *Cache) reviewLedger() {
	if c.balance < 0 {
		c.balance, c.lostAt = 0, c.loop.Now()
	}
	c.balance = min(c.balance+allowance, maxCredit)
}

// Losing reports whether changes have lately cost more than hits saved.
func (c *Cache) Losing() bool { return c.loop.Now()-c.lostAt < penaltyTime }
