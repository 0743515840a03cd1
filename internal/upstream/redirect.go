package upstream

import (
	"strconv"
	"strings"
	"time"

	"readthrough/internal/resp"
)

const (
	// redirectTimeout is how long a command may wait for its slot to settle.
	redirectTimeout = 10 * time.Second
	// immediateRedirects are followed without a pause: MOVED, then ASK.
	immediateRedirects = 2
	maxRedirectPause   = 50 * time.Millisecond
)

// redirection is a cluster node's refusal to run a command, which makes it safe
// to send the command again. Without addr it is TRYAGAIN: the command's keys are
// spread over the two ends of a migration.
type redirection struct {
	slot int
	addr string
	ask  bool
}

// parseRedirection reads the text of an error reply.
func parseRedirection(text string) (r redirection, ok bool) {
	code, rest, _ := strings.Cut(text, " ")
	switch code {
	case "TRYAGAIN":
		return r, strings.HasPrefix(rest, "Multiple keys request")
	case "MOVED", "ASK":
		slot, addr, _ := strings.Cut(rest, " ")
		number, err := strconv.ParseUint(slot, 10, 14)
		r = redirection{slot: int(number), addr: addr, ask: code == "ASK"}
		return r, err == nil && strings.Contains(addr, ":") && !strings.Contains(addr, " ")
	}
	return r, false
}

// redirectionIn reads any reply.
func redirectionIn(frame []byte) (redirection, bool) {
	if frame[0] != '-' {
		return redirection{}, false
	}
	return parseRedirection(string(resp.Text(frame)))
}

// redirectPause is the wait before a command's attempt after so many redirections.
func redirectPause(redirections int) time.Duration {
	return min(time.Millisecond<<min(redirections/4, 8), maxRedirectPause)
}

// next returns the node that from has redirected to, or nil if there is none to go to yet.
func (c *cluster) next(from *Node, r redirection) *Node {
	if r.addr == "" {
		return nil
	}
	node := c.member(from, r.addr)
	if node == nil || !r.ask {
		c.topology.Refresh()
	}
	return node
}
