package jobs

import (
	"errors"
	"fmt"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
)

// record is a key, or what earlier steps made of some keys, on its way through a job.
type record struct {
	key, kind     string
	value, result any
}

// StepError is the failure of one record. Its text holds the key, and may hold
// part of a value, so it is for replies and never for logs.
type StepError struct {
	Key  string
	Line int
	Err  error
}

func (e *StepError) Error() string {
	const longest = 300
	cause := e.Err.Error()
	if located, ok := errors.AsType[*file.Error](e.Err); ok {
		cause = located.Message
	}
	if len(cause) > longest {
		cause = cause[:longest] + "..."
	}
	if e.Key == "" {
		return fmt.Sprintf("line %d: %s", e.Line, cause)
	}
	return fmt.Sprintf("%s: line %d: %s", e.Key, e.Line, cause)
}

func (e *StepError) Unwrap() error { return e.Err }

// errRemoved ends a record quietly: a step asked for the value of a key that the write removed.
var errRemoved = errors.New("the key was removed")

// stage is a step with the state of one run. end may be nil.
type stage struct {
	take func(record) error
	end  func()
}

// chain takes records through a job's steps, each as far as it goes before the next starts.
type chain struct {
	job    *Job
	stages []stage
	emit   func(result any)
	fail   func(*StepError)

	machine vm.VM
	scope   scope
	line    int // of the step being evaluated
	// closed is the number of stages, from the first, that want no more records.
	closed int
	// fatal ends the run: a result would be wrong rather than short of one record.
	fatal error
}

// newChain takes the function behind redis(); wanted says whether the expression reads its reply.
func newChain(job *Job, redis func(args []any, wanted bool) (any, error), emit func(any), fail func(*StepError)) *chain {
	c := &chain{job: job, emit: emit, fail: fail, stages: make([]stage, len(job.steps))}
	calling := func(wanted bool) func(...any) any {
		return func(args ...any) any {
			reply, err := redis(args, wanted)
			if err != nil {
				panic(commandError{err})
			}
			return reply
		}
	}
	c.scope.Redis, c.scope.Send = calling(true), calling(false)
	return c
}

// begin starts a run, forgetting any earlier one.
func (c *chain) begin() {
	c.closed, c.fatal = 0, nil
	for i := range c.stages {
		c.stages[i] = c.job.steps[i].start(link{c, &c.job.steps[i], i})
	}
}

func (c *chain) feed(at int, r record) {
	switch {
	case at < c.closed || c.fatal != nil:
	case at == len(c.stages):
		c.emit(r.result)
	default:
		if err := c.stages[at].take(r); err != nil && !errors.Is(err, errRemoved) {
			c.fail(&StepError{Key: r.key, Line: c.job.steps[at].line, Err: err})
		}
	}
}

// end makes each step pass on what it has held back.
func (c *chain) end() {
	for _, stage := range c.stages {
		if stage.end != nil {
			stage.end()
		}
	}
}

// link is a step at its place in a chain.
type link struct {
	chain *chain
	*step
	at int
}

func (l link) pass(r record) { l.chain.feed(l.at+1, r) }

// eval gives the previous step's result where the expression is left out.
func (l link) eval(e *expression, r record, acc any) (any, error) {
	if e == nil {
		return r.result, nil
	}
	c := l.chain
	c.line = l.line
	c.scope.Key, c.scope.Type, c.scope.Value, c.scope.Result, c.scope.Acc = r.key, r.kind, r.value, r.result, acc
	result, err := c.machine.Run(e.program, &c.scope)
	if err != nil && r.kind == kindNone && e.needs.value() {
		if _, fromRedis := errors.AsType[commandError](err); !fromRedis {
			return nil, errRemoved
		}
	}
	return result, err
}

// maxHeld is the most records, groups or distinct values that one step may keep.
const maxHeld = 5_000_000

// hold ends the run if the step keeps too much.
func (l link) hold(count int) {
	if count > maxHeld {
		l.chain.fatal = fmt.Errorf("the step at line %d holds more than %d items", l.line, maxHeld)
	}
}
