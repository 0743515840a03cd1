package upstream

import (
	"slices"

	"readthrough/internal/resp"
)

// merger appends to g.out the one reply that g.replies amount to.
type merger func(g *gather) []byte

// gather collects the replies to the parts of one command.
type gather struct {
	lanes *Lanes
	to    Receiver
	merge merger
	parts []part
	left  int
	lost  bool
	// partOf holds, for each key of a split command, the number of its part.
	partOf []int

	received, out []byte
	replies       [][]byte
}

// part is the Receiver of one part, and then its reply's place in received.
type part struct {
	gather     *gather
	start, end int
}

func (l *Lanes) gather(parts int, merge merger, to Receiver) *gather {
	g, _ := l.gathers.Get().(*gather)
	g.lanes, g.to, g.merge, g.left, g.lost = l, to, merge, parts, false
	g.partOf, g.received, g.out, g.replies = g.partOf[:0], g.received[:0], g.out[:0], g.replies[:0]
	g.parts = slices.Grow(g.parts[:0], parts)[:parts]
	for i := range g.parts {
		g.parts[i].gather = g
	}
	return g
}

func (p *part) Reply(frame []byte) {
	g := p.gather
	p.start, p.end = len(g.received), len(g.received)+len(frame)
	g.received = append(g.received, frame...)
	g.partDone()
}

func (p *part) Lost() {
	p.gather.lost = true
	p.gather.partDone()
}

func (g *gather) partDone() {
	if g.left--; g.left > 0 {
		return
	}
	if g.lost {
		g.to.Lost()
	} else {
		for _, p := range g.parts {
			g.replies = append(g.replies, g.received[p.start:p.end])
		}
		g.out = g.merge(g)
		g.to.Reply(g.out)
	}
	if g.to = nil; cap(g.received) <= largestPooled {
		g.lanes.gathers.Put(g)
	}
}

// failure returns the first error among the replies, or nil.
func (g *gather) failure() []byte {
	if i := slices.IndexFunc(g.replies, resp.IsError); i >= 0 {
		return append(g.out, g.replies[i]...)
	}
	return nil
}
