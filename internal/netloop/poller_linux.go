package netloop

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// poller waits on sockets with level-triggered epoll: one read for each
// readiness, and none that only learns that there is nothing to read.
type poller struct {
	epoll, waker int
	events       [256]unix.EpollEvent
	ready        int
	pieces       [piecesAtOnce][]byte
	// sockets are by descriptor.
	sockets []*socket
}

func newPoller() (*poller, error) {
	p := new(poller)
	var err error
	if p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err == nil {
		p.waker, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	}
	if err == nil {
		// Edge-triggered, so that the counter never has to be read.
		err = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, p.waker, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: -1})
	}
	if err != nil {
		return nil, fmt.Errorf("start an event loop: %w", err)
	}
	return p, nil
}

func (p *poller) wait(limit time.Duration) (woken bool) {
	// The first millisecond is hidden from the scheduler, which would wake two threads to pass the processor on.
	found, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), 1, 0, 0)
	ready := int(found)
	if ready == 0 {
		ready, _ = unix.EpollWait(p.epoll, p.events[:], int(limit.Milliseconds()))
	}
	p.ready = max(ready, 0)
	for _, event := range p.events[:p.ready] {
		woken = woken || event.Fd < 0
	}
	return woken
}

func (p *poller) dispatch() {
	for _, event := range p.events[:p.ready] {
		if event.Fd < 0 || p.sockets[event.Fd] == nil {
			continue
		}
		s := p.sockets[event.Fd]
		if event.Events&^unix.EPOLLIN != 0 {
			s.conn.list()
		}
		if event.Events&^unix.EPOLLOUT != 0 && s.interest&unix.EPOLLIN != 0 {
			s.read()
		}
	}
}

func (p *poller) wake() { _, _ = unix.Write(p.waker, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

func (p *poller) close() {
	_ = unix.Close(p.waker)
	_ = unix.Close(p.epoll)
}

// adopt takes a plain socket away from the Go runtime's poller, which would
// otherwise wake a thread for each of its events too.
func (p *poller) adopt(conn *Conn, from net.Conn) transport {
	plain, ok := from.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := plain.SyscallConn()
	if err != nil {
		return nil
	}
	var fd int
	if raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }) != nil || err != nil {
		return nil
	}
	_ = from.Close()
	s := &socket{poller: p, conn: conn, fd: int32(fd)}
	p.sockets = append(p.sockets, make([]*socket, max(fd+1-len(p.sockets), 0))...)
	p.sockets[fd] = s
	return s
}

type socket struct {
	poller   *poller
	conn     *Conn
	fd       int32
	interest uint32
}

// transfer is recv or send on a non-blocking socket, without telling the scheduler.
func (s *socket) transfer(call uintptr, data []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(s.fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

func (s *socket) read() {
	conn, into := s.conn, s.conn.loop.input
	inPlace := conn.Unconsumed() > 0
	if inPlace {
		into = conn.in.room(blockSize)
	}
	switch n, errno := s.transfer(unix.SYS_RECVFROM, into); {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0 || n == 0:
		conn.end()
	case inPlace:
		conn.in.grew(n)
		conn.Redeliver()
	default:
		conn.received(into[:n])
	}
}

func (s *socket) sendNow(data []byte) int {
	if n, errno := s.transfer(unix.SYS_SENDTO, data); errno == 0 {
		return n
	}
	return 0
}

func (s *socket) send() {
	out := &s.conn.out
	var n int
	var err error
	if first := out.head; first.next != nil {
		n, err = unix.Writev(int(s.fd), out.peek(s.poller.pieces[:0]))
	} else if sent, errno := s.transfer(unix.SYS_SENDTO, first.data[first.start:first.end]); errno != 0 {
		err = errno
	} else {
		n = sent
	}
	if err == nil {
		out.discard(n)
	} else if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
		s.conn.writeFailed()
	}
	s.want(unix.EPOLLOUT, out.size > 0)
}

func (s *socket) setReading(on bool) { s.want(unix.EPOLLIN, on) }

func (s *socket) want(event uint32, on bool) {
	interest := s.interest &^ event
	if on {
		interest |= event
	}
	operation := unix.EPOLL_CTL_MOD
	switch {
	case interest == s.interest:
		return
	case s.interest == 0:
		operation = unix.EPOLL_CTL_ADD
	case interest == 0: // or a hang-up would be reported for ever
		operation = unix.EPOLL_CTL_DEL
	}
	s.interest = interest
	if unix.EpollCtl(s.poller.epoll, operation, int(s.fd), &unix.EpollEvent{Events: interest, Fd: s.fd}) != nil {
		s.conn.writeFailed()
		s.conn.loop.Defer(Func(s.conn.end))
	}
}

func (s *socket) closeWrite() { _ = unix.Shutdown(int(s.fd), unix.SHUT_WR) }

func (s *socket) close() {
	s.poller.sockets[s.fd] = nil
	_ = unix.Close(int(s.fd))
}
