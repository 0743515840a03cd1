package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"readthrough/internal/resp"
)

var (
	errConflict = errors.New("a key that the job reads kept changing, or its slot kept moving; nothing was written")
	errSpread   = errors.New("a trigger can both read and write keys in one slot or shard only; give them one {tag}")
	// These two interrupt a run that will be evaluated again.
	errUnfetched = errors.New("the reply has not been fetched")
	errEarlier   = errors.New("an earlier run must commit first")
)

// refusedError is a fault of one command, for which none of a transaction's writes ran.
type refusedError struct{ error }

// scoutingPasses is how deep reads may depend on reads and still share pipelines.
const scoutingPasses = 4

// transaction is an optimistic attempt at some runs of one trigger, as if they ran
// one after the other at the moment of its EXEC. Reads are sent behind a WATCH,
// writes are held back, and a later read sees them (unwritten.go).
//
// Evaluating a run has no effect, so it can be done again. A scouting pass stops
// each record at the first reply that it lacks; all those are fetched in one
// pipeline, and the next pass gets further:
//
//	50 runs: GET max?  ->  WATCH max, GET max  ->  50 runs  ->  MULTI, SET max ..., EXEC
type transaction struct {
	engine *Engine
	ctx    context.Context
	job    *Job

	// home is the one slot or shard whose keys are watched: the first that is read.
	home     int
	conn     *redis.Conn
	watching bool
	// moved holds the runs that must read and write in another group than home.
	moved   map[*run]int
	replies map[string]*fetched
	scratch []byte

	// One pass.
	chain    *chain
	scouting bool
	stalled  bool
	wanted   map[string]*call
	writes   []*write
	written  map[string][]*write
	broken   error

	// One run.
	current     *run
	readGroups  []int
	needsCommit bool
}

// fetched is a read that has been sent.
type fetched struct {
	*call
	reply *redis.Cmd
	// asked counts its uses in the latest pass.
	asked int
}

// habit is what one transaction of a job tells about the next.
type habit struct {
	job *Job
	// reads are those that several runs all made. Fetching them first usually saves the scouting.
	reads map[string]*call
	// onlyRead says that there was one read and no write. That is atomic by itself, and needs no WATCH.
	onlyRead bool
}

// execute takes at least one of the runs. After an error they have written nothing,
// unless the connection was lost during the commit.
func (t *transaction) execute(runs []*run, usual habit) (taken int, err error) {
	t.chain = newChain(t.job, t.redis, func(any) {}, func(err *StepError) {
		t.current.err = cmp.Or(t.current.err, error(err))
	})
	t.replies = map[string]*fetched{}
	for _, c := range usual.reads {
		t.noteRead(c)
	}
	if usual.onlyRead {
		t.scouting = true
		if t.glance(usual.reads) && t.evaluate(runs) == len(runs) && !t.stalled && len(t.writes) == 0 {
			return len(runs), nil
		}
	}
	t.broken = t.fetch(usual.reads)
	for pass := 0; ; pass++ {
		t.scouting = pass == 0 || pass < scoutingPasses && len(t.wanted) > 0
		runs = runs[:t.evaluate(runs)]
		if t.broken == nil && !t.stalled {
			return len(runs), t.commit()
		}
		if t.broken == nil {
			t.broken = t.fetch(t.wanted)
		}
		if t.broken != nil {
			for _, r := range runs {
				r.err = nil
			}
			return len(runs), t.broken
		}
	}
}

func (t *transaction) habit(runs int, before habit) habit {
	h := habit{job: t.job, reads: map[string]*call{}}
	for name, read := range t.replies {
		if read.asked >= runs && read.group == t.home && len(read.uses) == 0 && (runs > 1 || before.reads[name] != nil) {
			h.reads[name] = read.call
		}
	}
	h.onlyRead = len(h.reads) == 1 && len(t.replies) == 1 && len(t.writes) == 0
	return h
}

// evaluate makes one pass, and returns how many of the runs can go together.
func (t *transaction) evaluate(runs []*run) int {
	t.stalled, t.writes = false, nil
	t.wanted, t.written, t.moved = map[string]*call{}, map[string][]*write{}, map[*run]int{}
	for _, read := range t.replies {
		read.asked = 0
	}
	for i, r := range runs {
		before := len(t.writes)
		t.current, t.readGroups, t.needsCommit, r.err = r, t.readGroups[:0], false, nil
		t.chain.scope.Command = r.command
		t.chain.begin()
		t.chain.feed(0, r.record)
		t.chain.end()
		if t.needsCommit {
			t.forget(before)
			return i
		}
		group, err := t.guardedGroup(t.writes[before:])
		if err = cmp.Or(t.chain.fatal, err); err != nil {
			r.fail(err)
		}
		if r.err == nil && group != t.home {
			t.moved[r] = group
		}
		if r.err != nil || group != t.home {
			t.forget(before)
		}
	}
	return len(runs)
}

// guardedGroup is the group in which the current run both reads and writes, or else home.
func (t *transaction) guardedGroup(writes []*write) (int, error) {
	group := noGroup
	for _, w := range writes {
		if w.group != group && slices.Contains(t.readGroups, w.group) {
			if group != noGroup {
				return t.home, errSpread
			}
			group = w.group
		}
	}
	if group == noGroup {
		return t.home, nil
	}
	return group, nil
}

func (t *transaction) redis(args []any, wanted bool) (reply any, err error) {
	c := t.known(args)
	if c == nil {
		c, err = t.engine.parse(t.job.DB, args)
	}
	switch {
	case err != nil:
	case c.hasEffect() && !wanted:
		t.remember(c)
	default:
		if reply, err = t.foresee(c); err == nil && c.hasEffect() {
			t.remember(c)
		}
	}
	return reply, err
}

// known finds a read that has been fetched, which spares parsing it for each run.
func (t *transaction) known(args []any) *call {
	t.scratch = redcon.AppendArray(t.scratch[:0], len(args))
	for _, arg := range args {
		text, ok := arg.(string)
		if !ok {
			return nil
		}
		t.scratch = redcon.AppendBulkString(t.scratch, text)
	}
	if read := t.replies[string(t.scratch)]; read != nil {
		return read.call
	}
	return nil
}

// stored gives Redis's reply to a read, as it stands before the transaction's writes.
func (t *transaction) stored(c *call) (any, error) {
	t.noteRead(c)
	if read := t.ask(c); read != nil {
		return replyOf(read.reply)
	}
	name := string(t.scratch)
	if t.scouting {
		t.wanted[name], t.stalled = c, true
		return nil, errUnfetched
	}
	if t.broken == nil {
		t.broken = t.fetch(map[string]*call{name: c})
	}
	if t.broken != nil {
		return nil, t.broken
	}
	return replyOf(t.ask(c).reply)
}

// ask counts a use of a read, if it has been fetched. It leaves the read's name in scratch.
func (t *transaction) ask(c *call) *fetched {
	t.scratch = resp.AppendCommand(t.scratch[:0], c.Args...)
	read := t.replies[string(t.scratch)]
	if read != nil {
		read.asked++
	}
	return read
}

func (t *transaction) noteRead(c *call) {
	if c.group == noGroup {
		return
	}
	if t.home == noGroup {
		t.home = c.group
	}
	if !slices.Contains(t.readGroups, c.group) {
		t.readGroups = append(t.readGroups, c.group)
	}
}
