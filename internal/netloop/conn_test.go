package netloop

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const patience = time.Minute

// lineEcho sends back whole lines, and closes once the peer has ended and all is sent.
type lineEcho struct{ conn *Conn }

func (e *lineEcho) Receive(input []byte) int {
	whole := bytes.LastIndexByte(input, '\n') + 1
	e.conn.Write(input[:whole])
	return whole
}

func (e *lineEcho) Ended()   { e.conn.WhenSent(e.conn.Close) }
func (e *lineEcho) Drained() {}

// hidden keeps the poller from a socket, as TLS does.
type hidden struct{ net.Conn }

func (h hidden) CloseWrite() error { return h.Conn.(*net.TCPConn).CloseWrite() }

type fixture struct {
	loop *Loop
	conn *Conn
	peer *net.TCPConn
	stop func()
}

// on runs do on the loop, and waits.
func (f fixture) on(do func()) {
	done := make(chan struct{})
	f.loop.Post(Func(func() { do(); close(done) }))
	<-done
}

func (f fixture) await(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, func() (held bool) {
		f.on(func() { held = holds() })
		return held
	}, patience, time.Millisecond)
}

func startLoop(t *testing.T) fixture {
	t.Helper()
	loop, err := New()
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() { loop.Run(ctx); close(stopped) }()
	f := fixture{loop: loop, stop: func() { cancel(); <-stopped }}
	t.Cleanup(f.stop)
	return f
}

// withEcho adds an echo that wrote "early" before it had a socket, and was attached with "read ".
func (f fixture) withEcho(t *testing.T, wrap func(net.Conn) net.Conn) fixture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	peer, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = peer.Close() })
	require.NoError(t, peer.SetDeadline(time.Now().Add(patience)))
	socket, err := listener.Accept()
	require.NoError(t, err)

	f.peer = peer.(*net.TCPConn)
	f.on(func() {
		echo := &lineEcho{}
		f.conn = f.loop.NewConn(echo)
		echo.conn = f.conn
		f.conn.Write([]byte("early "))
		f.conn.Attach(wrap(socket), []byte("read "))
	})
	f.write(t, []byte("line\n"))
	f.expect(t, "early read line\n")
	return f
}

func eachTransport(t *testing.T, test func(*testing.T, fixture)) {
	t.Helper()
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"plain":  func(socket net.Conn) net.Conn { return socket },
		"pumped": func(socket net.Conn) net.Conn { return hidden{socket} },
	} {
		t.Run(name, func(t *testing.T) { test(t, startLoop(t).withEcho(t, wrap)) })
	}
}

func (f fixture) write(t *testing.T, data []byte) {
	t.Helper()
	_, err := f.peer.Write(data)
	require.NoError(t, err)
}

func (f fixture) expect(t *testing.T, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(f.peer, got)
	require.NoError(t, err)
	require.True(t, want == string(got), "got %.100q, want %.100q", got, want)
}

func (f fixture) expectEnd(t *testing.T) {
	t.Helper()
	rest, err := io.ReadAll(f.peer)
	require.NoError(t, err)
	require.Empty(t, rest)
}

func TestOutputWaitsForAPeerThatReadsLateAndHasHalfClosed(t *testing.T) {
	data := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	data[len(data)-1] = '\n'
	eachTransport(t, func(t *testing.T, f fixture) {
		f.write(t, data)
		require.NoError(t, f.peer.CloseWrite())
		f.expect(t, string(data))
		f.expectEnd(t)
	})
}

func TestMemoryOfALongInputIsGivenBack(t *testing.T) {
	line := append(make([]byte, 4<<20), '\n')
	eachTransport(t, func(t *testing.T, f fixture) {
		f.write(t, line)
		f.expect(t, string(line))
		f.await(t, func() bool { return cap(f.conn.in.data) == 0 && f.conn.out.head == nil })
	})
}

func TestPauseHoldsInputBack(t *testing.T) {
	eachTransport(t, func(t *testing.T, f fixture) {
		ticks, unconsumed := 0, 0
		f.on(func() { f.conn.Pause(true); f.loop.OnTick(func() { ticks++ }) })
		f.write(t, make([]byte, 3*pumpReadSize))
		f.await(t, func() bool { unconsumed = f.conn.Unconsumed(); return ticks >= 2 })
		require.LessOrEqual(t, unconsumed, pumpReadSize, "only a read that was under way may finish")
		f.on(func() { f.conn.Pause(false) })
		f.await(t, func() bool { return f.conn.Unconsumed() == 3*pumpReadSize })
	})
}

func TestCloseWriteFollowsTheOutputAndKeepsTheInput(t *testing.T) {
	eachTransport(t, func(t *testing.T, f fixture) {
		f.on(func() { f.conn.Write([]byte("last")); f.conn.CloseWrite() })
		f.expect(t, "last")
		f.expectEnd(t)
		f.write(t, []byte("more"))
		f.await(t, func() bool { return f.conn.Unconsumed() == len("more") })
	})
}

func TestOutputForAPeerThatHasGoneIsDropped(t *testing.T) {
	eachTransport(t, func(t *testing.T, f fixture) {
		f.on(func() { f.conn.Write(make([]byte, 16<<20)) })
		require.NoError(t, f.peer.Close())
		f.await(t, func() bool { return f.conn.closed && f.conn.Unsent() == 0 })
	})
}

func TestStoppedLoopClosesItsConnections(t *testing.T) {
	eachTransport(t, func(t *testing.T, f fixture) {
		f.stop()
		f.expectEnd(t)
		f.loop.Post(Func(func() { t.Error("a task ran after the loop stopped") }))
	})
}

func buffersAreQueues(t *rapid.T) {
	var in inbox
	var out outbox
	var model []byte
	random := rand.NewChaCha8([32]byte{})
	t.Repeat(map[string]func(*rapid.T){
		"append": func(t *rapid.T) {
			data := make([]byte, rapid.IntRange(0, 3*blockSize).Draw(t, "size"))
			_, _ = random.Read(data)
			in.append(data)
			out.append(data)
			model = append(model, data...)
		},
		"take": func(t *rapid.T) {
			n := rapid.IntRange(0, len(model)).Draw(t, "taken")
			in.consume(n)
			out.discard(n)
			model = model[n:]
		},
		"expect": func(t *rapid.T) { in.expected = rapid.IntRange(0, 4*readSize).Draw(t, "expected") },
		"shrink": func(*rapid.T) { in.shrink() },
		"": func(t *rapid.T) {
			require.True(t, bytes.Equal(model, in.unread()))
			require.True(t, bytes.Equal(model, bytes.Join(out.peek(make([][]byte, 0, 2+len(model)/1000)), nil)))
			require.Equal(t, len(model), out.size)
		},
	})
}

func TestBuffersAreQueues(t *testing.T) { rapid.Check(t, buffersAreQueues) }
func FuzzBuffersAreQueues(f *testing.F) { f.Fuzz(rapid.MakeFuzz(buffersAreQueues)) }
