package main

import (
	"bytes"
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/metrics"
)

const (
	// The file is read this often, which also sees a swapped symbolic link.
	watchInterval = 250 * time.Millisecond
	bindTimeout   = 30 * time.Second
	// startTimeout is how long a silent MySQL may delay the start.
	startTimeout = 2 * time.Second
)

// mappingKeeper keeps the server's catalog in step with the mapping file and the schema.
type mappingKeeper struct {
	*service
	path string

	mu sync.Mutex
	// seen is the file's content at the last look, and tried at the last reload.
	seen, tried []byte
}

func (k *mappingKeeper) bind(ctx context.Context, file *mapping.File) (*source.Catalog, error) {
	if len(file.Rules) == 0 {
		return source.Unbound(file), nil
	}
	if k.db == nil {
		return nil, errNoMySQL
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	catalog, err := k.db.Bind(ctx, file)
	if err == nil {
		k.feed.Anchor(ctx)
	}
	return catalog, err
}

// bindAtStart does without the schema while MySQL is unreachable; watch then keeps trying.
func (k *mappingKeeper) bindAtStart(ctx context.Context, file *mapping.File) (catalog *source.Catalog, err error) {
	if len(file.Rules) > 0 {
		limited, cancel := context.WithTimeout(ctx, startTimeout)
		defer cancel()
		err = k.db.Ping(limited)
	}
	if err == nil {
		catalog, err = k.bind(ctx, file)
	}
	if err != nil && source.Unreachable(err) {
		return source.Unbound(file), nil
	}
	return catalog, err
}

func (k *mappingKeeper) content() []byte {
	content, _ := os.ReadFile(k.path) // a reload reports the error
	return content
}

// reload reads the file again. On any error the rules in use stay.
func (k *mappingKeeper) reload(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.tried
	k.tried = k.content()
	file, err := mapping.Load(k.path)
	if err == nil {
		if err = k.use(ctx, file); err != nil && source.Unreachable(err) {
			k.tried = before // so that watch tries again
		}
	}
	if err != nil {
		k.metrics.Reloads(metrics.ReloadFailed).Inc()
		k.log.Error("the mapping was not reloaded; the old rules stay", "error", err)
		return err
	}
	k.metrics.Reloads(metrics.ReloadOK).Inc()
	k.log.Info("reloaded the mapping", "rules", len(file.Rules))
	return nil
}

// rebind binds the rules in use to today's schema.
func (k *mappingKeeper) rebind(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.use(ctx, k.server.Catalog().File)
}

func (k *mappingKeeper) use(ctx context.Context, file *mapping.File) error {
	catalog, err := k.bind(ctx, file)
	if err != nil {
		return err
	}
	if err = k.server.SetCatalog(catalog); err != nil {
		return err
	}
	k.feed.CatalogChanged()
	return nil
}

// changed reports a file that differs from the last one tried, and is no longer being written.
func (k *mappingKeeper) changed() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.seen
	k.seen = k.content()
	return bytes.Equal(k.seen, before) && !bytes.Equal(k.seen, k.tried)
}

func (k *mappingKeeper) watch(ctx context.Context) error {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	var complaint string
	for pause := watchInterval; ; {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-hangUps:
			err = k.reload(ctx)
		case <-time.After(pause):
			if k.changed() {
				err = k.reload(ctx)
			}
		}
		if pause = watchInterval; err != nil && source.Unreachable(err) {
			pause = 10 * watchInterval
		}
		// Clients rely on the port by now, so a mapping that turns out wrong no longer stops the proxy.
		if catalog := k.server.Catalog(); !catalog.Bound && len(catalog.Plans) > 0 {
			if err = k.rebind(ctx); err != nil && !source.Unreachable(err) && err.Error() != complaint {
				complaint = err.Error()
				k.log.Error("the mapping can't be used; misses fail until it can", "error", err)
			}
		}
	}
}
