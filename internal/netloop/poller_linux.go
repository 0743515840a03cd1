package netloop

import (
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
	// sockets are by descriptor.
	sockets []*socket
	batch   batch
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
	p.batch.aio.open()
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
	small := p.batch.members[:0]
	for _, event := range p.events[:p.ready] {
		if event.Fd < 0 || p.sockets[event.Fd] == nil {
			continue
		}
		s := p.sockets[event.Fd]
		if event.Events&^unix.EPOLLIN != 0 {
			s.conn.list()
		}
		switch {
		case event.Events == unix.EPOLLOUT || s.interest&unix.EPOLLIN == 0:
		case s.lastRead >= slotSize || s.conn.Unconsumed() > 0:
			s.read()
		default:
			if small = append(small, s); len(small) == batchSize {
				p.batch.read(small)
				small = small[:0]
			}
		}
	}
	p.batch.read(small)
}

func (p *poller) wake() { _, _ = unix.Write(p.waker, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

func (p *poller) close() {
	p.batch.aio.close()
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
