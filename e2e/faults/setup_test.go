package faults

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

const (
	patience = 30 * time.Second
	rules    = `
defaults: {ttl: 1h, timeout: 1s}
rules:
  name: {key: "name:{id}", type: string, table: item, columns: [name]}
  item: {key: "item:{id}", type: hash, table: item, columns: [id, name]}
  ids:  {key: ids, type: list, table: item, columns: [id], where: id < 3, order_by: id}
`
	failedLoad = "^-ERR readthrough: "
)

var schema = func() string {
	rows := make([]string, 2000)
	for id := range rows {
		rows[id] = fmt.Sprintf("(%d, 'v%d')", id, id)
	}
	return "CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20)); INSERT INTO item VALUES " + strings.Join(rows, ",")
}()

type stack struct {
	redis *testenv.Redis
	db    *testenv.Database
	proxy *testenv.Proxy
	// cold is the first row that has not been read.
	cold int
}

// newStack checks for leaks when the test ends.
func newStack(t *testing.T, db *testenv.Database, args ...string) *stack {
	t.Helper()
	s := &stack{redis: testenv.NewRedis(t), db: db}
	s.proxy = testenv.NewProxy(t, testenv.ProxyOptions{Mapping: rules, Redis: s.redis.URL(), MySQL: db.DSN, Args: append(args, "--pprof")})
	s.awaitLoads(t)
	goroutines, descriptors := s.proxy.Metric(t, "go_goroutines"), s.proxy.Metric(t, "process_open_fds")
	t.Cleanup(func() {
		// The pools may keep what a burst opened; a leak for each command would be far more.
		const pooled = 40
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for name, most := range map[string]float64{
				"go_goroutines": goroutines + pooled/2, "process_open_fds": descriptors + pooled,
				"readthrough_clients": 0, "readthrough_own_connections": 0, "readthrough_loads_waiting": 0, "readthrough_client_memory_bytes": 0,
			} {
				value, err := s.proxy.ReadMetric(name)
				assert.NoError(t, err)
				assert.LessOrEqual(t, value, most, name)
			}
		}, patience, 50*time.Millisecond)
	})
	return s
}

// ask sends one command on a new connection, and gives the reply or the error's text.
func (s *stack) ask(args ...string) string {
	conn, err := testenv.Dial(s.proxy.Addr, nil)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	reply, err := conn.Do(args...)
	if err != nil {
		return err.Error()
	}
	return reply
}

func (s *stack) nextCold() (key, value string) {
	s.cold = (s.cold + 1) % 2000
	return fmt.Sprint("name:", s.cold), testenv.Bulk(fmt.Sprint("v", s.cold))
}

// missAtOnce has many clients read a cold key each, and gives their replies.
func (s *stack) missAtOnce() []string {
	replies := make([]string, 60)
	var clients sync.WaitGroup
	for i := range replies {
		key, _ := s.nextCold()
		clients.Go(func() { replies[i] = s.ask("GET", key) })
	}
	clients.Wait()
	return replies
}

// awaitLoads waits until a cold key is answered and stored.
func (s *stack) awaitLoads(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool {
		key, value := s.nextCold()
		return s.ask("GET", key) == value && s.redis.Client.Exists(t.Context(), key).Val() == 1
	}, patience, 50*time.Millisecond)
}

// awaitFreshness waits until a change in MySQL shows.
func (s *stack) awaitFreshness(t *testing.T) {
	t.Helper()
	s.ask("GET", "name:0")
	value := time.Now().Format("150405.000000")
	require.Eventually(t, func() bool {
		_, err := s.db.DB.Exec("UPDATE item SET name = ? WHERE id = 0", value)
		return err == nil
	}, patience, 50*time.Millisecond)
	require.Eventually(t, func() bool { return s.ask("GET", "name:0") == testenv.Bulk(value) }, patience, 20*time.Millisecond)
}

func (s *stack) awaitMetric(t *testing.T, name string, want float64) {
	t.Helper()
	require.Eventually(t, func() bool {
		value, err := s.proxy.ReadMetric(name)
		return err == nil && value == want
	}, patience, 10*time.Millisecond, "%s never became %v", name, want)
}
