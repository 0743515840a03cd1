//go:build !linux

package main

import (
	"errors"
	"time"
)

// The benchmarks need epoll and the CPU clocks of other processes. This lets the tree build without them.
var errNotLinux = errors.New("the benchmarks run on Linux only")

type sockets struct{ fds []int }

func openSockets(string, int) (*sockets, error) { return nil, errNotLinux }
func (*sockets) wait(func(int) error) error     { return errNotLinux }
func (*sockets) close()                         {}
func readSome(int, []byte) ([]byte, error)      { return nil, errNotLinux }
func writeAll(int, []byte) error                { return errNotLinux }
func cpuTime(int) time.Duration                 { return 0 }
