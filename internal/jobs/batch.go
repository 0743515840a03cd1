package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// maxUnsent is the most writes that a batch holds back for one pipeline.
const maxUnsent = 1000

// Output takes what a batch gives, on the goroutine that called Run.
type Output struct {
	// Result takes nil, a string, or a []any of these.
	Result func(any)
	Error  func(*StepError)
	// Progress, if set, is told how many keys the job has taken so far.
	Progress func(keys int)
}

// Run takes every key that fits the job's pattern through its steps, until ctx ends.
// A record that fails goes to out.Error. An error means that the results are not whole.
func (e *Engine) Run(ctx context.Context, job *Job, out Output) error {
	started := time.Now()
	b := &batch{engine: e, ctx: ctx, job: job, out: out}
	b.chain = newChain(job, b.redis, func(result any) { out.Result(plain(result)) }, b.fail)
	err := b.run()
	e.state(job).count(job, started, cmp.Or(err, b.lastError))
	return err
}

// batch is one run over all of a job's keys.
type batch struct {
	engine    *Engine
	ctx       context.Context
	job       *Job
	out       Output
	chain     *chain
	unsent    []*write
	lastError error
}

func (b *batch) run() error {
	b.chain.begin()
	taken := 0
	for page, err := range b.engine.scan(b.ctx, b.job) {
		if err != nil {
			return err
		}
		for _, failure := range page.failures {
			b.fail(failure)
		}
		for _, r := range page.records {
			if r.kind != kindNone && b.chain.closed == 0 {
				b.chain.feed(0, r)
				taken++
			}
		}
		b.flush()
		if b.out.Progress != nil {
			b.out.Progress(taken)
		}
		if b.chain.closed > 0 || b.chain.fatal != nil {
			break
		}
	}
	b.chain.end()
	b.flush()
	return b.chain.fatal
}

func (b *batch) fail(err *StepError) {
	if b.chain.fatal == nil {
		b.lastError = err
		b.out.Error(err)
	}
}

func (b *batch) redis(args []any, wanted bool) (any, error) {
	if err := b.ctx.Err(); err != nil {
		b.chain.fatal = err
		return nil, err
	}
	c, err := b.engine.parse(b.job.DB, args)
	if err != nil {
		return nil, err
	}
	w := &write{call: c, key: b.chain.scope.Key, line: b.chain.line}
	if c.hasEffect() && !wanted {
		if b.unsent = append(b.unsent, w); len(b.unsent) == maxUnsent {
			b.flush()
		}
		return nil, nil
	}
	b.flush()
	b.send([]*write{w})
	return w.outcome()
}

func (b *batch) flush() {
	b.send(b.unsent)
	for _, w := range b.unsent {
		if err := w.failure(); err != nil {
			b.fail(err)
		}
	}
	b.unsent = b.unsent[:0]
}

// send ends the run if Redis is lost, as every later record would fail too.
func (b *batch) send(writes []*write) {
	_ = load(callsOf(writes)) // each write has its own error
	writes = slices.DeleteFunc(slices.Clone(writes), func(w *write) bool { return w.loadErr != nil })
	b.engine.pipeline(b.ctx, b.job.DB, writes)
	for _, w := range writes {
		if err := failure(w.reply.Err()); err != nil && !isReply(err) && b.chain.fatal == nil {
			b.chain.fatal = fmt.Errorf("line %d: %w", w.line, err)
		}
	}
}
