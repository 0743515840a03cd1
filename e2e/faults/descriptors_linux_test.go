package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"readthrough/internal/testenv"
)

func TestOutOfFileDescriptors(t *testing.T) {
	t.Parallel()
	s := newStack(t, testenv.NewDatabase(t, schema))
	early := testenv.NewConn(t, s.proxy.Addr)
	early.Must(t, "PING")
	var usual unix.Rlimit
	require.NoError(t, unix.Prlimit(s.proxy.Pid(), unix.RLIMIT_NOFILE, nil, &usual))
	few := unix.Rlimit{Cur: uint64(s.proxy.Metric(t, "process_open_fds")) + 5, Max: usual.Max}
	require.NoError(t, unix.Prlimit(s.proxy.Pid(), unix.RLIMIT_NOFILE, &few, nil))

	started := time.Now()
	var late []*testenv.Conn
	for range 30 {
		late = append(late, testenv.NewConn(t, s.proxy.Addr))
	}
	attempts := func() int { return strings.Count(s.proxy.Logs(), "can't accept a client") }
	require.Eventually(t, func() bool { return attempts() >= 5 }, patience, 10*time.Millisecond)
	require.Less(t, attempts(), 2+int(time.Since(started)/(40*time.Millisecond)), "it spins")
	require.Equal(t, "+PONG\r\n", early.Must(t, "PING"))

	require.NoError(t, unix.Prlimit(s.proxy.Pid(), unix.RLIMIT_NOFILE, &usual, nil))
	for _, conn := range late {
		require.Equal(t, "+PONG\r\n", conn.Must(t, "PING"))
	}
}
