package hot

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

const (
	patience = 20 * time.Second
	schema   = `CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), note VARCHAR(20));
		INSERT INTO item VALUES (1, 'one', NULL), (2, 'two', 'even'), (3, 'three', NULL)`
	rules = `
defaults: {ttl: 1h, not_found_ttl: 1h}
rules:
  name:   {key: "name:{id}", type: string, table: item, columns: [name]}
  other:  {key: "name:{id}", type: string, table: item, columns: [name], db: 1}
  item:   {key: "item:{id}", type: hash, table: item, columns: [id, name, note]}
  fields: {key: names, field: "{id}", type: string, table: item, columns: [name]}
  list:   {key: list, type: list, table: item, columns: [id], order_by: id}
  set:    {key: set, type: set, table: item, columns: [id]}
  zset:   {key: zset, type: zset, table: item, columns: [name, id]}
  never:  {key: "never:{id}", type: string, table: item, columns: [name], hot: false}
  stale:  {key: "stale:{id}", type: string, table: item, columns: [name], hot_staleness: 200ms}
`
)

type stack struct {
	redis        *testenv.Redis
	proxy        *testenv.Proxy
	conn, direct *testenv.Conn
	freshID      int
}

func newStack(t *testing.T, args ...string) *stack {
	t.Helper()
	redis := testenv.NewRedis(t)
	return newStackOn(t, redis, redis.URL(), args...)
}

// newStackOn runs one loop, so that every connection sees the same cache.
func newStackOn(t *testing.T, redis *testenv.Redis, url string, args ...string) *stack {
	t.Helper()
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{
		Mapping: rules, Redis: url, MySQL: testenv.NewDatabase(t, schema).DSN,
		Args: append([]string{"--binlog", "off", "--threads", "1"}, args...),
	})
	return &stack{redis: redis, proxy: proxy, conn: testenv.NewConn(t, proxy.Addr), direct: testenv.NewConn(t, redis.Addr)}
}

func (s *stack) hotHits(t *testing.T) float64 {
	t.Helper()
	return s.proxy.Metric(t, "readthrough_hot_cache_hits_total")
}

// heat repeats a read until the hot cache answers it, and gives that reply.
func (s *stack) heat(t *testing.T, conn *testenv.Conn, args ...string) string {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		for range 5 {
			conn.Must(t, args...)
		}
		before := s.hotHits(t)
		if reply := conn.Must(t, args...); s.hotHits(t) > before {
			return reply
		}
	}
	require.Fail(t, "never hot", "%v", args)
	return ""
}

// relay stands between proxy and Redis, and holds back what Redis sends on
// tracking connections, or on the lanes, while the matching lock is taken.
type relay struct {
	addr            string
	tracking, lanes sync.RWMutex
}

func newRelay(t *testing.T, redisAddr string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	r := &relay{addr: listener.Addr().String()}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			if back, err := net.Dial("tcp", redisAddr); err == nil {
				r.join(front, back)
			}
		}
	}()
	return r
}

func (r *relay) join(front, back net.Conn) {
	var gate atomic.Pointer[sync.RWMutex]
	gate.Store(&r.lanes)
	pass := func(from, to net.Conn, see func([]byte)) {
		defer to.Close()
		for buffer := make([]byte, 1<<16); ; {
			n, err := from.Read(buffer)
			see(buffer[:n])
			if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
				return
			}
		}
	}
	go pass(front, back, func(data []byte) {
		if bytes.Contains(data, []byte("TRACKING")) {
			gate.Store(&r.tracking)
		}
	})
	go pass(back, front, func([]byte) {
		lock := gate.Load()
		lock.RLock()
		defer lock.RUnlock()
	})
}
