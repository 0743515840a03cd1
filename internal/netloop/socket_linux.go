package netloop

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is the transport of a connection under the poller.
type socket struct {
	poller   *poller
	conn     *Conn
	fd       int32
	interest uint32
	// lastRead is the size of the latest read, as a guess at the next.
	lastRead int
}

// transfer is recv or send on a non-blocking socket, without telling the scheduler.
func (s *socket) transfer(call uintptr, data []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(s.fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

func (s *socket) read() {
	if s.conn.closed {
		return
	}
	conn, into := s.conn, s.conn.loop.input
	inPlace := conn.Unconsumed() > 0
	if inPlace {
		into = conn.in.room(blockSize)
	}
	n, errno := s.transfer(unix.SYS_RECVFROM, into)
	switch s.lastRead = n; {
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

// sendPieces is transfer for output of several blocks.
func (s *socket) sendPieces() (int, syscall.Errno) {
	var room [piecesAtOnce][]byte
	var vectors [piecesAtOnce]unix.Iovec
	pieces := s.conn.out.peek(room[:0])
	for i, piece := range pieces {
		vectors[i].Base = &piece[0]
		vectors[i].SetLen(len(piece))
	}
	n, _, errno := unix.RawSyscall(unix.SYS_WRITEV, uintptr(s.fd), uintptr(unsafe.Pointer(&vectors[0])), uintptr(len(pieces)))
	return int(n), errno
}

func (s *socket) send() {
	out := &s.conn.out
	var n int
	var errno syscall.Errno
	if out.head.next == nil {
		n, errno = s.transfer(unix.SYS_SENDTO, out.head.bytes())
	} else {
		n, errno = s.sendPieces()
	}
	if errno == 0 {
		out.discard(n)
	} else if errno != unix.EAGAIN && errno != unix.EINTR {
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
