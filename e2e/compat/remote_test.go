package compat

import (
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/backfill"
	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/internal/testenv"
	"readthrough/internal/upstream"
	"readthrough/metrics"
	"readthrough/proxy"
)

// farListener listens on loopback, and says that its clients are elsewhere.
type farListener struct{ net.Listener }

type farConn struct{ net.Conn }

func (l farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn}, err
}

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

// serveInProcess gives two addresses of one proxy: for local clients, and for remote ones.
func serveInProcess(t *testing.T, redis *testenv.Redis, protected bool) (near, far string) {
	t.Helper()
	topology, err := upstream.Open(t.Context(), upstream.Options{URL: redis.URL()})
	require.NoError(t, err)
	t.Cleanup(func() { topology.Close() })
	keys, instruments := store.New(topology), metrics.New("test")
	server, err := proxy.New(proxy.Options{
		Topology: topology, Store: keys, Metrics: instruments, Log: slog.New(slog.DiscardHandler), Threads: 1, ProtectedMode: protected,
		Filler:     backfill.New(backfill.Options{Store: keys, Metrics: instruments, QueriesPerRule: 1}),
		MaxClients: 100, MaxClientBuffer: 1 << 20, MaxClientMemory: 1 << 20,
	}, source.Unbound(&mapping.File{}))
	require.NoError(t, err)
	t.Cleanup(server.Close)
	require.NoError(t, server.LearnCommands(t.Context()))
	serve := func(wrap func(net.Listener) net.Listener) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { listener.Close() })
		go func() { _ = server.Serve(wrap(listener)) }()
		return listener.Addr().String()
	}
	return serve(func(l net.Listener) net.Listener { return l }), serve(func(l net.Listener) net.Listener { return farListener{l} })
}

func TestProtectedMode(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{Args: strings.Fields("--user app on >pw ~* +@all")})
	near, far := serveInProcess(t, redis, true)
	requireDenied := func() {
		for _, input := range []string{encode("SET k v"), encode("AUTH app pw", "SET k v"), "SET k v\r\n", "*3\r\n$3\r\nSETxx$1\r\nkxx$1\r\nvxx", encode("RT.STATS")} {
			c := dial(t, far)
			require.NoError(t, c.SendRaw(input))
			require.Regexp(t, `^-DENIED .*protected mode.*\r\n$`, c.rest())
		}
	}
	requireDenied()
	local := dial(t, near)
	local.expect("EXISTS k", ":0")

	direct := dial(t, redis.Addr)
	direct.expect("CONFIG SET requirepass secret", ok)
	c := dial(t, far)
	c.send("GET k", "AUTH secret", "GET k")
	c.receive("-NOAUTH", ok, null)
	direct.expect("ACL SETUSER default nopass", ok)
	requireDenied()

	_, open := serveInProcess(t, redis, false)
	dial(t, open).expect("SET k v", ok)
}

func TestCommandsForLocalClientsStayLocal(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{
		Args: strings.Fields("--enable-debug-command local --enable-module-command local --enable-protected-configs local"),
	})
	near, far := serveInProcess(t, redis, false)
	local, remote := dial(t, near), dial(t, far)
	for _, command := range []string{"DEBUG SLEEP 0", "MODULE LIST", "CONFIG SET hz 10 dbfilename other.rdb"} {
		require.NotEqual(t, byte('-'), local.do(command)[0], command)
		remote.expect(command, "-ERR command not allowed")
		remote.send("MULTI", command, "EXEC")
		remote.receive(ok, "-ERR command not allowed", "-EXECABORT")
	}
	remote.expect("CONFIG SET lua-enable-insecure-api yes", "-ERR command not allowed")
	remote.expect("CONFIG SET lua-enable-deprecated-api yes", "-ERR command not allowed")
	remote.expect("CONFIG SET hz 10", ok)
	require.NoError(t, remote.SendRaw("*1\r\n$4\r\nPINGxx"+encode("DEBUG SLEEP 0")))
	require.Regexp(t, `^-ERR Protocol error.*\r\n$`, remote.rest())

	_, far = serveInProcess(t, testenv.NewRedis(t), false)
	dial(t, far).expect("DEBUG SLEEP 0", ok)
}
