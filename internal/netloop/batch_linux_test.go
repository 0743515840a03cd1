package netloop

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// eachCrowd runs a test on more echoes than fit in a batch, with the kernel's help and without.
func eachCrowd(t *testing.T, test func(*testing.T, []fixture)) {
	t.Helper()
	for _, batched := range []bool{true, false} {
		t.Run(fmt.Sprint("batched=", batched), func(t *testing.T) {
			loop := startLoop(t)
			crowd := make([]fixture, batchSize+smallestBatch+1)
			for i := range crowd {
				crowd[i] = loop.withEcho(t, func(socket net.Conn) net.Conn { return socket })
			}
			if !batched {
				loop.on(loop.loop.poller.batch.aio.close)
			}
			test(t, crowd)
			var used bool
			loop.on(func() { used = loop.loop.poller.batch.aio.context != 0 })
			require.Equal(t, batched, used)
		})
	}
}

// inOneTurn holds the loop up meanwhile, so that it finds all of the input at once.
func (f fixture) inOneTurn(write func()) {
	held, written := make(chan struct{}), make(chan struct{})
	defer close(written)
	f.loop.Post(Func(func() { close(held); <-written }))
	<-held
	write()
}

func TestEachOfACrowdGetsItsOwnBytes(t *testing.T) {
	sizes := []int{1, 100, len(block{}.data), len(block{}.data) + 1, slotSize - 1, slotSize, slotSize + 1}
	eachCrowd(t, func(t *testing.T, crowd []fixture) {
		random := rand.NewChaCha8([32]byte{})
		for range 10 {
			lines := make([][]byte, len(crowd))
			crowd[0].inOneTurn(func() {
				for i, f := range crowd {
					lines[i] = make([]byte, sizes[random.Uint64()%uint64(len(sizes))])
					_, _ = random.Read(lines[i])
					lines[i][len(lines[i])-1] = '\n'
					f.write(t, lines[i])
				}
			})
			for i, f := range crowd {
				f.expect(t, string(lines[i]))
			}
		}
	})
}

func TestACrowdThatReadsLateLosesNothing(t *testing.T) {
	eachCrowd(t, func(t *testing.T, crowd []fixture) {
		var sent bytes.Buffer
		random, piece := rand.NewChaCha8([32]byte{}), make([]byte, 10_000)
		for full := 0; full < len(crowd); {
			_, _ = random.Read(piece)
			sent.Write(piece)
			crowd[0].on(func() {
				full = 0
				for _, f := range crowd {
					_ = unix.SetsockoptInt(int(f.conn.transport.(*socket).fd), unix.SOL_SOCKET, unix.SO_SNDBUF, 32<<10)
					if f.conn.Write(piece); f.conn.backedUp {
						full++
					}
				}
			})
		}
		for _, f := range crowd {
			f.expect(t, sent.String())
		}
	})
}

func TestThoseOfACrowdThatLeaveDoNotDisturbTheRest(t *testing.T) {
	eachCrowd(t, func(t *testing.T, crowd []fixture) {
		crowd[0].inOneTurn(func() {
			for i, f := range crowd {
				if i%4 != 0 {
					f.write(t, fmt.Appendln(nil, i))
				}
				if i%2 == 0 {
					require.NoError(t, f.peer.SetLinger(0))
					require.NoError(t, f.peer.Close())
				}
			}
		})
		for i, f := range crowd {
			if i%2 == 0 {
				f.await(t, func() bool { return f.conn.closed })
			} else {
				f.expect(t, fmt.Sprintln(i))
			}
		}
	})
}

// intercepted is a Handler that calls a function before it receives.
type intercepted struct {
	Handler
	before func()
}

func (h intercepted) Receive(input []byte) int {
	h.before()
	return h.Handler.Receive(input)
}

func TestADescriptorClosedDuringATurnIsNotRead(t *testing.T) {
	eachCrowd(t, func(t *testing.T, crowd []fixture) {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
		require.NoError(t, err)
		defer unix.Close(pair[0])
		defer unix.Close(pair[1])
		_, err = unix.Write(pair[1], []byte("another's"))
		require.NoError(t, err)

		// A socket that has input left over is read at once, and so before those that were ready earlier.
		crowd = crowd[:2*smallestBatch]
		victim, closer := crowd[0], crowd[len(crowd)-1]
		closer.write(t, []byte("half "))
		closer.await(t, func() bool { return closer.conn.Unconsumed() > 0 })
		var reused int
		closer.on(func() {
			reused = int(victim.conn.transport.(*socket).fd)
			closer.conn.handler = intercepted{closer.conn.handler, func() {
				victim.conn.Close()
				err = unix.Dup3(pair[0], reused, 0)
			}}
		})
		closer.inOneTurn(func() {
			for _, f := range crowd {
				f.write(t, []byte("line\n"))
			}
		})
		closer.expect(t, "half line\n")
		closer.on(func() {})
		require.NoError(t, err)
		defer unix.Close(reused)
		left, err := unix.Read(reused, make([]byte, 100))
		require.NoError(t, err)
		require.Equal(t, len("another's"), left)
	})
}

func TestARefusedCallTurnsBatchesOff(t *testing.T) {
	for _, call := range []uint32{unix.SYS_IO_SETUP, unix.SYS_IO_SUBMIT, unix.SYS_IO_GETEVENTS} {
		var a aio
		refused := make(chan error)
		go func() {
			runtime.LockOSThread() // the thread ends with the goroutine, and its filter with it
			err := refuseOnThisThread(call)
			a.open()
			refused <- err
		}()
		require.NoError(t, <-refused)
		require.Zero(t, a.context, "call %d", call)
	}
}

func refuseOnThisThread(call uint32) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
