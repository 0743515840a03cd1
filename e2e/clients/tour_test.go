//go:build clients

package clients

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

const (
	poolSize = 100
	patience = 90 * time.Second

	tourSchema = `
CREATE TABLE member (id INT PRIMARY KEY, name VARCHAR(20), email VARCHAR(50));
INSERT INTO member VALUES (1, 'ann', 'ann@example.com'), (2, 'bob', 'bob@example.com'),
  (3, 'cai', 'cai@example.com'), (4, 'dee', 'dee@example.com')`

	tourMapping = `
rules:
  email: {key: "email:{id}", type: string, table: member, columns: [email]}
  member: {key: "member:{id}", type: hash, table: member, columns: [id, name, email]}
`
)

// A tour takes one client library, with its default settings, through the same
// steps as all the others, and prints a line for each. After the first step and
// the last it waits for a line of input, so that the test can look at its connections.
type tour func(ctx context.Context, port string, in *os.File, out io.Writer) error

func TestClients(t *testing.T) {
	for name, tour := range map[string]tour{
		"Jedis 2.1.0":       javaTour("jedis-2.1.0", "JedisPoolTour"),
		"Jedis 2.9.0":       javaTour("jedis-2.9.0", "JedisPoolTour"),
		"Jedis JedisPool":   javaTour("current", "JedisPoolTour"),
		"Jedis RedisClient": javaTour("current", "JedisClientTour"),
		"Spring Lettuce":    javaTour("current", "SpringTour"),
		"redis-py":          pythonTour(),
		"ioredis":           nodeTour(),
		"redigo":            redigoTour,
		"go-redis":          goRedisTour,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testTour(t, tour)
		})
	}
}

func testTour(t *testing.T, tour tour) {
	redis := testenv.NewRedis(t)
	// With one thread, clients that share a lane share the same one on any machine.
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{
		Mapping: tourMapping, Redis: redis.URL(), MySQL: testenv.NewDatabase(t, tourSchema).DSN, Args: []string{"--threads", "1"},
	})
	monitor := testenv.NewConn(t, redis.Addr)
	monitor.Must(t, "MONITOR")
	expect, resume := startTour(t, tour, portOf(t, proxy.Addr))

	expect("pool " + strconv.Itoa(poolSize))
	require.GreaterOrEqual(t, proxy.Metric(t, "readthrough_clients"), float64(poolSize))
	require.Zero(t, proxy.Metric(t, "readthrough_own_connections"))
	require.Len(t, senders(t, monitor, poolSize), 1, "the whole pool's commands reach Redis over one connection")
	// A handshake may borrow a connection for a moment, which is then kept as a spare.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		connected, err := strconv.Atoi(redis.Client.InfoMap(t.Context(), "clients").Item("Clients", "connected_clients"))
		require.NoError(c, err)
		require.Less(c, connected, poolSize/4)
	}, patience/3, 50*time.Millisecond)
	resume()

	expect("read-through ann@example.com ann nil")
	expect("pipeline ann@example.com 1 bob@example.com 2 cai@example.com 3")
	expect("transaction dee@example.com 1")
	expect("conflict aborted 2")
	expect("message news hello")
	expect("afterwards " + strconv.Itoa(poolSize+1))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Zero(c, proxy.Metric(t, "readthrough_own_connections"))
	}, 10*time.Second, 10*time.Millisecond, "clients go back to a lane after transactions and subscriptions")
	require.Zero(t, proxy.Metric(t, "readthrough_lookups_total", "result", "error"))
	resume()
}

// startTour runs a tour until the test ends, and requires it to end well.
func startTour(t *testing.T, tour tour, port string) (expect func(line string), resume func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	input, keyboard, err := os.Pipe()
	require.NoError(t, err)
	screen, output := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := tour(ctx, port, input, output)
		output.CloseWithError(err)
		ended <- err
	}()
	t.Cleanup(func() {
		defer cancel()
		defer input.Close()
		keyboard.Close()
		screen.Close()
		if !t.Failed() {
			require.NoError(t, <-ended)
		}
	})
	lines := bufio.NewReader(screen)
	expect = func(want string) {
		t.Helper()
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		require.Equal(t, want+"\n", line)
	}
	return expect, func() {
		_, err := io.WriteString(keyboard, "\n")
		require.NoError(t, err)
	}
}

// senders returns the connections from which Redis got the next n increments of "pooled".
func senders(t *testing.T, monitor *testenv.Conn, n int) map[string]bool {
	increment := regexp.MustCompile(`(?i)\[0 (\S+)\] "incr(by)?" "pooled"`)
	addrs := map[string]bool{}
	for n > 0 {
		if match := increment.FindStringSubmatch(monitor.Next(t)); match != nil {
			addrs[match[1]] = true
			n--
		}
	}
	return addrs
}

func portOf(t *testing.T, addr string) string {
	_, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	return port
}
