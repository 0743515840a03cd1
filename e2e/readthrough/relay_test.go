package readthrough

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// relay stands between the proxy and MySQL. It can hold back a row that a SELECT has already read.
type relay struct {
	addr string
	trap atomic.Pointer[trap]
	// down makes it close every connection that is used.
	down atomic.Bool
}

// trap holds every reply that contains its text.
type trap struct {
	t        *testing.T
	text     []byte
	caught   atomic.Int32
	released chan struct{}
}

func newRelay(t *testing.T, server string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	r := &relay{addr: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.serve(client, server)
		}
	}()
	return r
}

func (r *relay) serve(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	buffer := make([]byte, 1<<16)
	for {
		size, err := server.Read(buffer)
		if err != nil || r.down.Load() {
			return
		}
		if trap := r.trap.Load(); trap != nil && bytes.Contains(buffer[:size], trap.text) {
			trap.caught.Add(1)
			select {
			case <-trap.released:
			case <-trap.t.Context().Done():
			}
		}
		_, _ = client.Write(buffer[:size])
	}
}

func (r *relay) hold(t *testing.T, text string) *trap {
	trap := &trap{t: t, text: []byte(text), released: make(chan struct{})}
	r.trap.Store(trap)
	return trap
}

func (t *trap) await() {
	t.t.Helper()
	require.Eventually(t.t, func() bool { return t.caught.Load() > 0 }, patience, time.Millisecond, "no SELECT read %s", t.text)
}

func (t *trap) release() { close(t.released) }
