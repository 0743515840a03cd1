package upstream

import (
	"bytes"
	"time"
)

// In one turn Redis takes in more commands from a connection than it writes replies to it.
// Given thousands, it runs them all, and then idles while the replies catch up. So a lane
// has only enough unanswered commands in Redis to keep it busy, and holds the others.

const (
	leastWindow = 1024
	// A distant Redis gets as many commands as it could run during a round trip.
	quickestCommand = 400 * time.Nanosecond
	// headStart commands are sent at once, so that Redis works while the loop reads more.
	headStart = 128
	// keptHold is the most memory that stays with a lane that holds nothing.
	keptHold = 256 << 10
)

// pacer is a lane's commands that have not been written yet.
type pacer struct {
	held   bytes.Buffer
	writes queue[heldWrite]
	// replies are those that the held commands will get.
	replies int

	// roundTrip follows the quicker answers after a silence; timing says that one is awaited.
	roundTrip time.Duration
	timing    bool
	// unsent counts the commands written since the socket was last given any.
	unsent int
}

type heldWrite struct{ size, replies int }

// write sends raw, whose replies have just been expected.
func (p *pipe) write(raw []byte, replies int) {
	pace := p.pacer
	if pace == nil {
		p.conn.Write(raw)
		return
	}
	if pace.writes.len() > 0 || p.waiting.len()-replies >= pace.window() {
		pace.held.Write(raw)
		pace.writes.push(heldWrite{len(raw), replies})
		pace.replies += replies
		return
	}
	if p.conn.Unsent() == 0 {
		pace.unsent = 0
	}
	p.conn.Write(raw)
	pace.unsent, p.lanes.written = pace.unsent+replies, p.lanes.loop.Now()
}

// giveHeadStart is called between commands, and not inside a WATCH, which Redis should read in one piece with its EXEC.
func (p *pipe) giveHeadStart() {
	if p.pacer != nil && p.pacer.unsent >= headStart {
		p.pacer.unsent = 0
		p.conn.Push()
	}
}

func (p *pacer) window() int { return max(leastWindow, int(p.roundTrip/quickestCommand)) }

// heard takes the time for which Redis has been silent, and how many commands it had to run meanwhile.
func (p *pacer) heard(silence time.Duration, commands int) {
	const patience, few = 16, 16
	switch {
	case !p.timing:
	case p.roundTrip == 0 || silence < p.roundTrip:
		p.roundTrip = silence
	case commands <= few:
		p.roundTrip += min(silence-p.roundTrip, p.roundTrip) / patience
	}
	p.timing = false
}

// release writes the held commands for which replies have made room.
func (p *pipe) release() {
	pace, size := p.pacer, 0
	for pace.writes.len() > 0 && p.waiting.len()-pace.replies < pace.window() {
		next := pace.writes.pop()
		size, pace.replies = size+next.size, pace.replies-next.replies
	}
	if size > 0 {
		p.conn.Write(pace.held.Next(size))
	}
	if pace.held.Len() == 0 && pace.held.Cap() > keptHold {
		pace.held = bytes.Buffer{}
	}
}
