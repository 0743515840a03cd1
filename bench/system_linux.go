package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"readthrough/internal/testenv"
)

// sockets are blocking connections under one epoll. Their system calls are raw, as the Go scheduler would
// otherwise wake a second thread at each, on cores that the contenders need.
type sockets struct {
	epoll  int
	fds    []int
	events []unix.EpollEvent
}

const stallLimit = 30 * time.Second

func openSockets(addr string, count int) (*sockets, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	s := &sockets{epoll: epoll, events: make([]unix.EpollEvent, count)}
	for range count {
		if err := s.connect(to); err != nil {
			s.close()
			return nil, fmt.Errorf("connect to %s: %w", addr, err)
		}
	}
	return s, nil
}

// connect ends with a round trip, so that accepting is not measured.
func (s *sockets) connect(to netip.AddrPort) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(s.fds))}
	s.fds = append(s.fds, fd)
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}),
		unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, fd, &event),
		writeAll(fd, []byte(testenv.Encode("PING"))))
	if err != nil {
		return err
	}
	return s.wait(func(int) error {
		_, err := readSome(fd, make([]byte, 256))
		return err
	})
}

// wait blocks until there is something to read, and calls readable with the index of each such socket.
func (s *sockets) wait(readable func(i int) error) error {
	for range stallLimit / (10 * time.Millisecond) { // counting waits spares reading the clock
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.epoll),
			uintptr(unsafe.Pointer(&s.events[0])), uintptr(len(s.events)), 10, 0, 0)
		if errno == unix.EINTR || n == 0 {
			continue
		}
		if errno != 0 {
			return errno
		}
		for _, event := range s.events[:n] {
			if err := readable(int(event.Fd)); err != nil {
				return err
			}
		}
		return nil
	}
	return errors.New("no reply, or one that is too short")
}

func (s *sockets) close() {
	for _, fd := range append(s.fds, s.epoll) {
		_ = unix.Close(fd)
	}
}

func readSome(fd int, buffer []byte) ([]byte, error) {
	n, err := transfer(unix.SYS_READ, fd, buffer)
	if n == 0 && err == nil {
		err = io.ErrUnexpectedEOF
	}
	return buffer[:n], err
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := transfer(unix.SYS_WRITE, fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

func transfer(call uintptr, fd int, data []byte) (int, error) {
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// cpuTime is the user and system time of all threads of a process, or 0 if it has ended.
func cpuTime(pid int) time.Duration {
	var spent unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|2), &spent) != nil { // the id that clock_getcpuclockid(3) gives
		return 0
	}
	return time.Duration(spent.Nano())
}
