package freshness

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

var gtid = flag.Bool("gtid", true, "turn GTIDs on in the MySQL servers that tests start for themselves (MariaDB always has them)")

const (
	patience = 30 * time.Second

	counters = `CREATE TABLE counter (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO counter VALUES (1, 0), (2, 0);
		CREATE TABLE unmapped (id INT PRIMARY KEY AUTO_INCREMENT)`
	counterRules = `
defaults: {ttl: 1h, not_found_ttl: 1h}
rules:
  counter: {key: "n:{id}", type: string, table: counter, columns: [n]}
  fields: {key: "h:{id}", type: hash, table: counter, columns: [id, n]}
  all: {key: ids, type: list, table: counter, columns: [id], order_by: id}
  opaque: {key: "app:{id}", type: opaque, table: counter}
`
)

// holder is a MySQL that can hold commits between the binlog and visibility: it waits for a replica that it doesn't have.
type holder struct{ *testenv.MySQL }

func newHolder(t *testing.T) holder {
	t.Helper()
	args := []string{"--loose-rpl-semi-sync-master-wait-point=AFTER_SYNC", "--loose-rpl-semi-sync-master-timeout=600000"}
	if *gtid {
		args = append(args, "--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON")
	}
	server := testenv.NewMySQL(t, args...)
	if !server.MariaDB {
		_, err := server.Admin.Exec("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'; SET GLOBAL rpl_semi_sync_source_timeout = 600000")
		require.NoError(t, err)
	}
	return holder{server}
}

func (h holder) holdCommits(on bool) error {
	variable := "rpl_semi_sync_source_enabled"
	if h.MariaDB {
		variable = "rpl_semi_sync_master_enabled"
	}
	value := map[bool]string{true: "ON", false: "OFF"}[on]
	_, err := h.Admin.Exec("SET GLOBAL " + variable + " = " + value)
	return err
}

func startProxy(t *testing.T, db *testenv.Database, redisURL string) *testenv.Proxy {
	t.Helper()
	return testenv.NewProxy(t, testenv.ProxyOptions{Mapping: counterRules, Redis: redisURL, MySQL: db.DSN, Args: []string{"--binlog", "required"}})
}

func get(p *testenv.Proxy, key string) string { return p.Client.Get(context.Background(), key).Val() }

func awaitValue(t *testing.T, p *testenv.Proxy, key, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, get(p, key), key) }, patience, 2*time.Millisecond)
}

func inState(p *testenv.Proxy, state string) bool {
	value, _ := p.ReadMetric("readthrough_binlog_state", "state", state)
	return value == 1
}

func awaitState(t *testing.T, p *testenv.Proxy, state string) {
	t.Helper()
	require.Eventually(t, func() bool { return inState(p, state) }, patience, 10*time.Millisecond, "never %s", state)
}

func awaitMetric(t *testing.T, p *testenv.Proxy, name string, atLeast float64) {
	t.Helper()
	require.Eventually(t, func() bool {
		value, _ := p.ReadMetric(name)
		return value >= atLeast
	}, patience, 5*time.Millisecond, name)
}
