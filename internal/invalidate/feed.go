// Package invalidate drops the keys whose rows have changed.
//
// Proxies with the same rules and the same MySQL server form a group, and elect one of them through Redis.
// For its term, that one passes each commit in the binlog down this line:
//
//	translator   rows -> keys, or a whole rule where the keys cannot be told
//	drop         revoke loads, delete values, mark them changed
//	fence        wait until SELECT sees the commit, then drop again: a load in between has read the old row
//	sweeper      scan for the keys of whole rules, paced and merged
//	keeper       record on every Redis node how far all that has got
//
// The guarantee rests on the record: every change before a node's checkpoint has been dealt with on that node, or
// is listed there as a sweep still owed. So every failure has the same cure, which is to start again from the
// earliest checkpoint. Dropping twice is harmless, and so are two leaders; the election only saves work.
//
// A set of changes belongs to one stage at a time, and holds nothing of the binlog's buffers.
package invalidate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"readthrough/internal/binlog"
	"readthrough/internal/source"
	"readthrough/internal/store"
	"readthrough/metrics"
)

// The values of Options.Mode.
const (
	ModeAuto     = "auto"
	ModeRequired = "required"
	ModeOff      = "off"
)

const (
	// tick is the pace of checkpoints, of the election and of measuring lag.
	tick = time.Second
	// askTimeout bounds a question to MySQL about itself or a table.
	askTimeout = 5 * time.Second
)

// Options are what a Feed needs.
type Options struct {
	DB    *source.DB // nil without MySQL
	Store *store.Store
	Mode  string
	// Catalog returns the catalog in use.
	Catalog func() *source.Catalog
	// Rebind binds the rules to today's schema and puts the result in use.
	Rebind  func(context.Context) error
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Feed keeps Redis current with MySQL. Its methods are safe for concurrent use.
type Feed struct {
	Options
	instruments *metrics.Feed
	candidate   string // this proxy's name in elections
	reloaded    chan struct{}
	ready       atomic.Bool
	report      atomic.Pointer[report]
	anchor      atomic.Pointer[known]

	// The rest belongs to Run.
	client   *binlog.Client
	followed bool   // the server has allowed it at some time
	known    known  // the latest settled position, for a Redis that has lost its checkpoint
	warned   string // the latest warning, so that a lasting fault is logged once
}

type known struct {
	server   string
	position binlog.Position
}

// New returns a feed that does nothing until Run.
func New(options Options) *Feed {
	f := &Feed{Options: options, candidate: rand.Text(), reloaded: make(chan struct{}, 1)}
	f.setState(CatchingUp, 0)
	f.instruments = options.Metrics.NewFeed([]string{Off, CatchingUp, Following, Standby, Disconnected}, f.State)
	return f
}

// Anchor notes the end of the binlog, the first time that it can. It must come before the first
// load: with no checkpoint the feed begins there, and so sees every change to a row that was loaded.
func (f *Feed) Anchor(ctx context.Context) {
	if f.Mode == ModeOff || f.anchor.Load() != nil {
		return
	}
	client, err := binlog.Open(f.DB.Config())
	if err != nil {
		return // Run reports it, as it does a missing grant
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if server, err := client.Identify(ctx); err == nil {
		if head, err := client.Head(ctx, server); err == nil {
			f.anchor.Store(&known{digest(server.ID), head})
		}
	}
}

// Run works until ctx ends, which should be after the last load. It outlasts outages of MySQL and Redis:
// its only error is that the binlog is required and the server does not allow it.
func (f *Feed) Run(ctx context.Context) error {
	if f.DB != nil && f.Mode != ModeOff {
		var err error
		if f.client, err = binlog.Open(f.DB.Config()); err != nil {
			return fmt.Errorf("binlog: %w", err)
		}
		defer f.client.Close()
	}
	const firstRetry = 20 * time.Millisecond
	var previous *group
	defer func() { f.leave(ctx, previous) }()
	for retry := firstRetry; ctx.Err() == nil; {
		began := time.Now()
		g, err := f.survey(ctx)
		if _, refused := errors.AsType[notAllowedError](err); refused && !f.followed {
			return err
		}
		if err == nil {
			if previous != nil && previous.name != g.name {
				f.leave(ctx, previous)
			}
			previous = g
			err = f.serve(ctx, g)
		} else {
			f.ready.Store(true) // hits and unmapped keys need no MySQL
		}
		if time.Since(began) > 2*tick {
			retry, f.warned = firstRetry, ""
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		if f.client == nil || previous != nil && !previous.follows() {
			f.setState(Off, 0)
		} else {
			f.setState(Disconnected, f.lag())
		}
		f.warn("the binlog feed is interrupted, and will resume from its checkpoint", "error", err)
		select {
		case <-time.After(retry):
		case <-f.reloaded:
		case <-ctx.Done():
		}
		retry = min(2*retry, tick/2)
	}
	return nil
}

func (f *Feed) warn(message, name string, detail any) {
	if text := fmt.Sprint(message, detail); text != f.warned {
		f.warned = text
		f.Log.Warn(message, name, detail)
	}
}

// Ready reports whether the changes made before this proxy started have been applied, by whichever proxy follows.
// It is also true where there is no binlog to wait for, or no MySQL to ask. Once true, it stays true.
func (f *Feed) Ready() bool { return f.ready.Load() }

// CatalogChanged tells the feed that another catalog is in use. It does not block.
// The keys of changed rules are then swept, whether or not the binlog is followed.
func (f *Feed) CatalogChanged() { signal(f.reloaded) }

// Sweep drops every key of a rule of the catalog in use, and returns how many there were.
func (f *Feed) Sweep(ctx context.Context, plan *source.Plan) (dropped int, err error) {
	const attempts = 5
	for range attempts {
		catalog := f.Catalog()
		rules := store.Sweeping{}
		for _, current := range catalog.Plans { // plan may be of the catalog before a rebind
			if current.Name == plan.Name {
				rules[current] = nil
			}
		}
		swept := f.Store.Sweep(ctx, f.Store.Nodes(), catalog, rules)
		dropped += f.countSweep(rules, swept)
		for node, err := range swept.Failed {
			return dropped, fmt.Errorf("sweeping %s: %w", node.Addr(), err)
		}
		if !swept.Disturbed {
			return dropped, nil
		}
	}
	return dropped, errors.New("slots kept moving during the sweep, so some keys may be left")
}

func (f *Feed) countSweep(rules store.Sweeping, swept store.Swept) int {
	for plan := range rules {
		f.instruments.Sweeps(plan.Name).Inc()
	}
	return f.countRemoved(swept.Removed)
}

func (f *Feed) countRemoved(removed store.Removed) (total int) {
	for plan, count := range removed {
		f.instruments.Invalidated(plan.Name).Add(float64(count))
		total += count
	}
	return total
}

// signal leaves a wake-up in a channel of capacity one.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
