package invalidate

import (
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/internal/testenv"
	"readthrough/internal/upstream"
	"readthrough/metrics"
)

const patience = 30 * time.Second

// rig is a MySQL schema and a Redis into which tests plant keys, to see exactly which of them go.
type rig struct {
	*testenv.Database
	t     *testing.T
	redis *testenv.Redis
	tls   *tls.Config // towards MySQL
}

func newRig(t *testing.T, schema string) *rig {
	t.Helper()
	return &rig{Database: testenv.NewDatabase(t, schema), t: t, redis: testenv.NewRedis(t)}
}

// running is a feed with what a proxy would keep around it.
type running struct {
	*Feed
	t       *testing.T
	catalog atomic.Pointer[source.Catalog]
	stop    func() error
}

// start returns a feed that is ready.
func (r *rig) start(rules string, mode ...string) *running {
	r.t.Helper()
	f := r.launch(rules, append(mode, ModeRequired)[0])
	require.Eventually(r.t, f.Ready, patience, time.Millisecond)
	return f
}

func (r *rig) launch(rules, mode string) *running {
	t := r.t
	t.Helper()
	db, err := source.Open(source.Options{DSN: r.DSN, TLS: r.tls, MaxConnections: 4})
	require.NoError(t, err)
	topology, err := upstream.Open(t.Context(), upstream.Options{URL: r.redis.URL()})
	require.NoError(t, err)
	f := &running{t: t}
	f.Feed = New(Options{
		DB: db, Store: store.New(topology), Mode: mode, Catalog: f.catalog.Load,
		Rebind:  func(ctx context.Context) error { return f.bind(ctx, f.catalog.Load().File) },
		Metrics: metrics.New("test"), Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	f.reload(rules)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- f.Run(ctx) }()
	f.stop = sync.OnceValue(func() error {
		cancel()
		defer db.Close()
		defer topology.Close()
		return <-ended
	})
	t.Cleanup(func() { _ = f.stop() })
	return f
}

func (f *running) reload(rules string) {
	f.t.Helper()
	file, err := mapping.Parse("mapping.yaml", []byte("rules:\n  "+strings.ReplaceAll(rules, "\n", "\n  ")))
	require.NoError(f.t, err)
	require.NoError(f.t, f.bind(f.t.Context(), file))
}

func (f *running) bind(ctx context.Context, file *mapping.File) error {
	catalog, err := f.DB.Bind(ctx, file)
	if err == nil {
		f.catalog.Store(catalog)
		f.CatalogChanged()
	}
	return err
}

// count sums a counter over its labels.
func (f *running) count(name string) (sum float64) {
	families, err := f.Metrics.Registry.Gather()
	require.NoError(f.t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "readthrough_"+name {
				sum += series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func (r *rig) plant(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		require.NoError(r.t, r.redis.Client.Set(r.t.Context(), key, "planted", 0).Err())
	}
}

func (r *rig) do(args ...any) any {
	r.t.Helper()
	reply, err := r.redis.Client.Do(r.t.Context(), args...).Result()
	if err != redis.Nil { //nolint:errorlint // returned as it is
		require.NoError(r.t, err)
	}
	return reply
}

// keys returns what Redis holds beside the proxy's own keys.
func (r *rig) keys() []string {
	keys := r.redis.Client.Keys(context.Background(), "*").Val()
	return slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, store.Prefix) })
}

func (r *rig) awaitKeys(want ...string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) { assert.ElementsMatch(t, want, r.keys()) }, patience, 2*time.Millisecond)
}

// settle returns once everything committed so far has had its full effect, which is what a new proxy waits for.
func (r *rig) settle(rules string) {
	r.t.Helper()
	require.NoError(r.t, r.start(rules).stop())
}

// connectWith makes the feed's user a new one with these grants, each up to its TO.
func (r *rig) connectWith(grants ...string) {
	r.t.Helper()
	r.Exec(r.t, "CREATE USER "+r.Name+" IDENTIFIED BY 'pw'")
	for _, grant := range grants {
		r.Exec(r.t, "GRANT "+grant+" TO "+r.Name)
	}
	config := r.Server.Config(r.Name)
	config.User, config.Passwd = r.Name, "pw"
	r.DSN = config.FormatDSN()
}

const replication = "REPLICATION CLIENT, REPLICATION SLAVE ON *.*"

func targets(key string) []source.Target { return []source.Target{{Key: key}} }
