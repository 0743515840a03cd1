//go:build !linux

package netloop

import (
	"net"
	"time"
)

// poller only waits for posted tasks here: every connection is pumped.
type poller struct{ woken chan struct{} }

func newPoller() (*poller, error) { return &poller{woken: make(chan struct{}, 1)}, nil }

func (p *poller) wait(limit time.Duration) (woken bool) {
	select {
	case <-p.woken:
		return true
	case <-time.After(limit):
		return false
	}
}

func (p *poller) wake()                           { p.woken <- struct{}{} }
func (p *poller) adopt(*Conn, net.Conn) transport { return nil }
func (p *poller) dispatch()                       {}
func (p *poller) close()                          {}

func (p *poller) flush(conns []*Conn) {
	for _, conn := range conns {
		conn.flush()
	}
}
