package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"readthrough/backfill"
	"readthrough/internal/audit"
	"readthrough/internal/invalidate"
	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/internal/upstream"
	"readthrough/metrics"
	"readthrough/proxy"
)

// maxDefaultThreads is more than enough to keep one Redis busy.
const maxDefaultThreads = 8

// heapFloor is memory that the collector counts and nothing touches. The live heap is small,
// so without it a burst of loads would start a collection every few milliseconds.
const heapFloor = 24 << 20

type serveCommand struct {
	mappingFlag
	listenFlags
	redisFlags
	mysqlFlags

	Metrics         string        `default:"127.0.0.1:9380" placeholder:"ADDRESS" help:"Where to serve metrics, health checks and the status page (default: ${default})."`
	Pprof           bool          `help:"Also serve Go's profiles there, under /debug/pprof/."`
	Binlog          string        `default:"auto" enum:"auto,required,off" group:"MySQL" help:"Follow the binlog: auto (if the server allows it), required or off."`
	ProtectedMode   bool          `default:"true" negatable:"" group:"Clients" help:"When Redis asks for no password, accept loopback clients only (default: on)."`
	ClusterAnnounce string        `group:"Clients" placeholder:"HOST:PORT" help:"The address that cluster-aware clients are told owns every slot (default: the one they connected to)."`
	DrainTimeout    time.Duration `default:"10s" group:"Clients" help:"How long SIGTERM waits for commands and transactions under way."`

	Threads         int      `group:"Limits" placeholder:"N" help:"Event loops (default: half the CPUs, from 1 to 8)."`
	HotCacheSize    byteSize `default:"256MiB" group:"Limits" help:"Memory for often-read replies; 0 turns the hot cache off."`
	MaxClients      int      `default:"50000" group:"Limits" help:"Most connected clients."`
	MaxClientBuffer byteSize `default:"1GiB" group:"Limits" help:"Most unprocessed commands and unread replies of one client."`
	MaxClientMemory byteSize `default:"4GiB" group:"Limits" help:"The same over all clients."`
}

// service is the parts of a running proxy.
type service struct {
	log      *slog.Logger
	metrics  *metrics.Metrics
	topology *upstream.Topology
	// db is nil without --mysql.
	db       *source.DB
	mappings *mappingKeeper
	health   *health
	store    *store.Store
	feed     *invalidate.Feed
	server   *proxy.Server
}

func (c *serveCommand) Run(ctx context.Context, log *slog.Logger) (err error) {
	if _, _, err = net.SplitHostPort(c.ClusterAnnounce); err != nil && c.ClusterAnnounce != "" {
		return fmt.Errorf("--cluster-announce: %w", err)
	}
	defer runtime.KeepAlive(make([]byte, heapFloor))
	processors := runtime.GOMAXPROCS(0)
	if c.Threads <= 0 { // the other half is for loads, the binlog and the collector
		c.Threads = min(max(processors/2, 1), maxDefaultThreads)
	}
	runtime.GOMAXPROCS(processors + c.Threads) // see netloop.Loop.Run
	signal.Ignore(syscall.SIGHUP)              // until there is something to reload
	s := &service{log: log, metrics: metrics.New(version)}
	s.mappings, s.health = &mappingKeeper{service: s, path: c.Mapping}, &health{service: s}
	s.mappings.tried = s.mappings.content() // first, so that an edit during the start is reloaded
	file, err := mapping.Load(c.Mapping)
	if err != nil {
		return err
	}
	if c.MySQL != "" || len(file.Rules) > 0 {
		if s.db, err = c.openMySQL(); err != nil {
			return err
		}
		defer s.db.Close()
	}
	if s.topology, err = c.openRedis(ctx); err != nil {
		return err
	}
	defer s.topology.Close()

	s.store = store.New(s.topology)
	s.feed = invalidate.New(invalidate.Options{
		DB: s.db, Store: s.store, Mode: c.Binlog, Metrics: s.metrics, Log: log,
		Catalog: func() *source.Catalog { return s.server.Catalog() }, Rebind: s.mappings.rebind,
	})
	catalog, err := s.mappings.bindAtStart(ctx, file)
	if err != nil {
		return err
	}
	if s.server, err = proxy.New(c.proxyOptions(s), catalog); err != nil {
		return err
	}
	defer s.server.Close()
	if err = s.health.checkRedis(ctx); err != nil {
		return err
	}
	return c.serve(ctx, s)
}

func (c *serveCommand) proxyOptions(s *service) proxy.Options {
	return proxy.Options{
		Topology: s.topology, Store: s.store, Metrics: s.metrics, Log: s.log,
		Filler: backfill.New(backfill.Options{
			Store: s.store, Metrics: s.metrics, QueriesPerRule: max(c.MySQLConnections/2, 1),
			RefreshAhead: true, TTLCap: s.feed.TTLCap,
		}),
		Shadow:  audit.NewShadow(s.topology, s.metrics, s.log),
		Threads: c.Threads, HotCacheSize: int(c.HotCacheSize), ProtectedMode: c.ProtectedMode, Announce: c.ClusterAnnounce,
		MaxClients: c.MaxClients, MaxClientBuffer: int(c.MaxClientBuffer), MaxClientMemory: int(c.MaxClientMemory),
		Reload: s.mappings.reload, Invalidate: s.feed.Sweep,
	}
}

// serve runs until ctx ends or a part fails, and then drains.
func (c *serveCommand) serve(ctx context.Context, s *service) error {
	clients, err := c.listen(ctx)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	scrapers, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Metrics)
	if err != nil {
		_ = clients.Close()
		return fmt.Errorf("--metrics: %w", err)
	}
	web := &http.Server{Handler: c.webHandler(s), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}

	// The parts outlive ctx, as draining clients still need them.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	parts, running := errgroup.WithContext(running)
	parts.Go(func() error { return s.server.Serve(clients) })
	parts.Go(func() error { return ignore(web.Serve(scrapers), http.ErrServerClosed) })
	parts.Go(func() error { return s.health.watch(running) })
	parts.Go(func() error { return s.mappings.watch(running) })
	parts.Go(func() error { return s.feed.Run(running) })
	parts.Go(func() error { s.server.Filler.Run(running); return nil })
	parts.Go(func() error { s.server.Shadow.Run(running); return nil })
	s.log.Info("serving", "version", version, "listen", clients.Addr(), "metrics", scrapers.Addr(), "rules", len(s.server.Catalog().Plans))

	select {
	case <-ctx.Done():
	case <-running.Done():
	}
	s.log.Info("draining")
	s.health.draining.Store(true)
	_ = clients.Close()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.DrainTimeout)
	defer cancel()
	s.server.Drain(draining)
	_ = web.Close()
	stop()
	return ignore(parts.Wait(), context.Canceled)
}

func (c *serveCommand) webHandler(s *service) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", s.metrics.Handler(s.health.ready))
	if c.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	}
	return mux
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
