package hotcache

import "time"

// A PING or an announcement takes system calls of its own, here and in Redis, whereas a few more reads can go
// along with a lane's commands. The costs are in bytes of reply: a read's is readCost and its reply's length.
const (
	readCost, pingCost, announcementCost = 300, 6400, pingCost
	// bearableLoss is about a hundredth of what a loop can do in a tick.
	bearableLoss = 32 * announcementCost
)

// ledger sets what hits saved in this tick against what the cache cost.
type ledger struct {
	balance int
	// savedTrip says that a hit needed no round trip, which is worth any upkeep.
	savedTrip bool
	lostAt    time.Duration
}

func (c *Cache) closeLedger() {
	if c.balance < -bearableLoss && !c.savedTrip {
		c.lostAt = c.loop.Now()
	}
	c.balance, c.savedTrip = 0, false
}

// Losing reports whether changes have lately cost more than hits saved. A read that comes alone should then pass the cache by.
func (c *Cache) Losing() bool { return c.loop.Now()-c.lostAt < penaltyTime }
