// Package netloop runs many connections on one goroutine, so that their
// handlers share state without locks, and everything written to a connection
// in one turn of the loop leaves in one system call.
//
// Only Post may be called from other goroutines. Bytes passed to a Handler
// belong to the loop and are valid during that call; bytes passed to Write are
// copied or sent before it returns.
package netloop

import (
	"context"
	"sync"
	"time"
)

// TickInterval is how often the functions given to OnTick run.
const TickInterval = 50 * time.Millisecond

// Task is work for the loop's goroutine.
type Task interface{ Run() }

// Func is a function as a Task.
type Func func()

// Run calls the function.
func (f Func) Run() { f() }

// Loop is one event loop.
type Loop struct {
	poller  *poller
	started time.Time
	now     time.Duration
	stopped bool

	conns          map[*Conn]struct{}
	urgent, unsent []*Conn
	deferred       []Task
	tickers        []func()
	// input takes what is read from a connection that has nothing left over.
	input []byte

	mu     sync.Mutex
	posted []Task
}

// New makes a loop that does nothing until Run.
func New() (*Loop, error) {
	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	// A clock that starts well above zero lets a zero time mean "long ago".
	started := time.Now().Add(-time.Hour)
	return &Loop{
		poller: poller, started: started, now: time.Since(started),
		conns: map[*Conn]struct{}{}, input: make([]byte, readSize),
	}, nil
}

// Now is the loop's monotonic clock, read at the start of each turn.
func (l *Loop) Now() time.Duration { return l.now }

// Clock reads the clock behind Now.
func (l *Loop) Clock() time.Duration { return time.Since(l.started) }

// Post runs the task on the loop, in the order posted.
func (l *Loop) Post(task Task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	if l.posted = append(l.posted, task); len(l.posted) == 1 {
		l.poller.wake()
	}
}

// Defer runs the task once this turn's input has been handled, before output is sent.
func (l *Loop) Defer(task Task) { l.deferred = append(l.deferred, task) }

// OnTick adds a function to run every TickInterval.
func (l *Loop) OnTick(tick func()) { l.tickers = append(l.tickers, tick) }

// Run turns the loop until ctx ends, then closes its connections. A busy loop keeps
// one of GOMAXPROCS to itself, even while it waits.
func (l *Loop) Run(ctx context.Context) {
	defer l.stop()
	var nextTick time.Duration
	for {
		woken := l.poller.wait(TickInterval)
		l.now = l.Clock()
		l.poller.dispatch()
		if woken {
			l.runPosted()
		}
		if l.now >= nextTick {
			if ctx.Err() != nil {
				return
			}
			nextTick = l.now + TickInterval
			l.tick()
		}
		l.settle()
	}
}

func (l *Loop) runPosted() {
	l.mu.Lock()
	tasks := l.posted
	l.posted = nil
	l.mu.Unlock()
	for _, task := range tasks {
		task.Run()
	}
}

func (l *Loop) tick() {
	for _, tick := range l.tickers {
		tick()
	}
	for conn := range l.conns {
		conn.in.shrink()
		conn.Cork(false)
	}
}

// settle ends a turn. Tasks may write, and finished writes may defer tasks.
func (l *Loop) settle() {
	for len(l.deferred) > 0 || len(l.urgent) > 0 || len(l.unsent) > 0 {
		for i := 0; i < len(l.deferred); i++ { //nolint:intrange // it grows meanwhile
			l.deferred[i].Run()
		}
		clear(l.deferred)
		l.deferred = l.deferred[:0]
		l.flushAll(&l.urgent)
		l.flushAll(&l.unsent)
	}
}

func (l *Loop) flushAll(conns *[]*Conn) {
	for done := 0; done < len(*conns); { // it grows meanwhile
		some := (*conns)[done:]
		l.poller.flush(some)
		done += len(some)
	}
	clear(*conns)
	*conns = (*conns)[:0]
}

func (l *Loop) stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.runPosted()
	for conn := range l.conns {
		conn.Close()
	}
	l.poller.close()
}
