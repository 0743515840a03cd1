package proxy

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidwall/redcon"

	"readthrough/internal/netloop"
	"readthrough/internal/resp"
)

const (
	// greetingSize is the most that is read before a client moves to a loop.
	greetingSize = 1024
	// acceptPause keeps a lack of file descriptors from spinning the accept loop.
	acceptPause = 50 * time.Millisecond
)

var errNotForRedcon = errors.New("the first command is not one that redcon can take")

// Serve accepts clients until the listener is closed.
func (s *Server) Serve(listener net.Listener) error {
	server := redcon.NewServer(listener.Addr().String(),
		func(conn redcon.Conn, _ redcon.Command) { conn.Detach() }, s.admit, s.handOver)
	server.AcceptError = func(err error) {
		s.Log.Warn("can't accept a client", "error", err)
		time.Sleep(acceptPause)
	}
	return server.Serve(guardedListener{listener})
}

func (s *Server) admit(conn redcon.Conn) bool {
	guarded, _ := conn.NetConn().(*guardedConn)
	if s.Commands() == nil {
		return false
	}
	if s.clients.Load() >= int64(s.MaxClients) {
		s.Metrics.Refused(refusedClients).Inc()
		guarded.taken.Store(true)
		go turnAway(guarded.Conn, "ERR max number of clients reached")
		return false
	}
	s.countClient(1)
	return true
}

func turnAway(conn net.Conn, reason string) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(resp.Error(reason))
	_ = conn.Close()
}

func (s *Server) countClient(change int64) {
	s.clients.Add(change)
	s.Metrics.Clients.Add(float64(change))
}

// handOver moves a client that redcon has let go of to a loop, with all that it has sent.
func (s *Server) handOver(conn redcon.Conn, _ error) {
	guarded, _ := conn.NetConn().(*guardedConn)
	if len(guarded.greeting) == 0 {
		s.countClient(-1)
		return
	}
	w := s.workers[s.accepted.Add(1)%int64(len(s.workers))]
	w.loop.Post(netloop.Func(func() { w.adopt(guarded.Conn, guarded.greeting) }))
}

type guardedListener struct{ net.Listener }

func (l guardedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &guardedConn{Conn: conn}, nil
}

// guardedConn shows redcon's reader one whole, valid command, or nothing.
type guardedConn struct {
	net.Conn
	greeting []byte
	// taken says that the connection is no longer redcon's to close.
	taken atomic.Bool
}

func (c *guardedConn) Read(into []byte) (int, error) {
	if c.greeting != nil {
		return 0, errNotForRedcon
	}
	n, _ := c.Conn.Read(into[:min(len(into), greetingSize)])
	if n == 0 {
		return 0, io.EOF
	}
	c.greeting = slices.Clone(into[:n])
	c.taken.Store(true)
	var guard resp.Guard
	if size, verdict := guard.Next(c.greeting); verdict == resp.Array {
		return size, nil
	}
	return 0, errNotForRedcon
}

func (c *guardedConn) Close() error {
	if c.taken.Load() {
		return nil
	}
	return c.Conn.Close()
}
