package netloop

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The operations of linux/aio_abi.h.
const (
	aioRead  = 0
	aioWrite = 1
)

// aioRequest is the kernel's struct iocb.
type aioRequest struct {
	tag          uint64
	_            uint64
	operation    uint16
	_            uint16
	fd           uint32
	buffer, size uint64
	_            [3]uint64
}

// aioEvent is the kernel's struct io_event.
type aioEvent struct {
	tag, _    uint64
	result, _ int64
}

// aio reads or writes many sockets in one system call. On a non-blocking socket io_submit(2) does
// the work before it returns. Unlike io_uring, it is allowed in containers by default.
type aio struct {
	// context is zero where the kernel can't do it.
	context  uintptr
	requests [batchSize]aioRequest
	pointers [batchSize]*aioRequest
	events   [batchSize]aioEvent
	moved    [batchSize]int
}

func (a *aio) open() {
	_, _, _ = unix.Syscall(unix.SYS_IO_SETUP, batchSize, uintptr(unsafe.Pointer(&a.context)), 0)
	for i := range a.pointers {
		a.pointers[i] = &a.requests[i]
	}
	if !a.works() {
		a.close()
	}
}

// works tries it out: a seccomp filter may refuse any one of the calls, and gVisor takes only files.
func (a *aio) works() bool {
	if _, errno := a.collect(0); errno != 0 {
		return false
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	return a.run(aioWrite, []*socket{{fd: int32(pair[0])}}, func(int) []byte { return trialBytes })[0] > 0
}

// trialBytes is not a local, which could be on a stack that moves.
var trialBytes = []byte{0}

func (a *aio) close() {
	if a.context != 0 {
		go unix.Syscall(unix.SYS_IO_DESTROY, a.context, 0, 0) //nolint:errcheck // it may block, and nothing depends on it
		a.context = 0
	}
}

// run gives the bytes moved for each socket: 0 after any failure, which a plain call will meet again.
// The buffers must not be on a stack, which may move.
func (a *aio) run(operation uint16, sockets []*socket, buffer func(i int) []byte) (moved []int) {
	for i, s := range sockets {
		data := buffer(i)
		a.requests[i] = aioRequest{
			tag: uint64(i), operation: operation, fd: uint32(s.fd),
			buffer: uint64(uintptr(unsafe.Pointer(&data[0]))), size: uint64(len(data)),
		}
	}
	moved = a.moved[:len(sockets)]
	clear(moved)
	submitted, _, _ := unix.RawSyscall(unix.SYS_IO_SUBMIT, a.context, uintptr(len(sockets)), uintptr(unsafe.Pointer(&a.pointers[0])))
	for left := int(submitted); left > 0; {
		events, errno := a.collect(left)
		if errno != 0 && errno != unix.EINTR {
			panic("io_getevents: " + errno.Error()) // to go on would lose or repeat bytes
		}
		for _, event := range events {
			moved[event.tag] = max(int(event.result), 0)
		}
		left -= len(events)
	}
	return moved
}

func (a *aio) collect(count int) ([]aioEvent, unix.Errno) {
	done, _, errno := unix.RawSyscall6(unix.SYS_IO_GETEVENTS, a.context, uintptr(count), uintptr(count), uintptr(unsafe.Pointer(&a.events[0])), 0, 0)
	return a.events[:max(int(done), 0)], errno
}
