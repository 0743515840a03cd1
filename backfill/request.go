package backfill

import (
	"sync"
	"sync/atomic"
	"time"

	"readthrough/internal/source"
	"readthrough/internal/store"
)

// Outcome is the answer to a Request.
type Outcome struct {
	// Cached says that Redis could answer for the entry, a moment ago.
	Cached bool
	// Absent says that there is no value.
	Absent bool
	// Items are the value, if this request's load read it and Redis held no other.
	Items []string
	// Buffers are set when no other request has the Items.
	Buffers source.Buffers
	// Waited says that the request waited for MySQL.
	Waited bool
	Err    error
}

// Waiter is given requests that have their outcome, on some goroutine of the loader's. It may keep the slice.
type Waiter interface{ Loaded([]*Request) }

// Request asks for one entry to be in Redis.
type Request struct {
	store.Entry
	// For is the submitter's own.
	For     any
	Outcome Outcome

	group *group
	// waited is set once the request has seen another proxy's lease.
	waited   bool
	answered atomic.Bool
}

// group is requests that were submitted together, and share a deadline.
type group struct {
	filler    *Filler
	waiter    Waiter
	submitted time.Time
	timer     *time.Timer
	left      atomic.Int64
}

// answers are handed over together, so that a waiter is woken once and a pipeline's replies leave in one write.
type answers []*Request

// add gives the outcome to those of the requests that have none yet.
func (a *answers) add(requests []*Request, outcome Outcome) {
	for _, request := range requests {
		if !request.answered.Swap(true) {
			request.Outcome, *a = outcome, append(*a, request)
		}
	}
}

func (a answers) deliver() {
	counted, told := 0, 0
	for i, request := range a {
		g, end := request.group, i+1
		if end < len(a) && a[end].group == g {
			continue
		}
		g.filler.waiting.Add(int64(counted - end))
		if g.left.Add(int64(counted-end)) == 0 {
			g.timer.Stop()
		}
		if counted = end; end == len(a) || a[end].group.waiter != g.waiter {
			g.waiter.Loaded(a[told:end])
			told = end
		}
	}
}

func failRequests(requests []*Request, err error) {
	var failed answers
	failed.add(requests, Outcome{Err: err})
	failed.deliver()
}

type waitGroup struct{ sync.WaitGroup }

func (w *waitGroup) Loaded(requests []*Request) { w.Add(-len(requests)) }

// Ensure submits a request for each entry and waits for their outcomes.
// loaderFor gives the loader of an entry's plan.
func Ensure(entries []store.Entry, loaderFor func(*source.Plan) *Loader) []Outcome {
	var done waitGroup
	done.Add(len(entries))
	requests, byPlan := make([]Request, len(entries)), map[*source.Plan][]*Request{}
	for i, entry := range entries {
		requests[i].Entry = entry
		byPlan[entry.Plan] = append(byPlan[entry.Plan], &requests[i])
	}
	for plan, batch := range byPlan {
		loaderFor(plan).Submit(batch, &done)
	}
	done.Wait()
	outcomes := make([]Outcome, len(entries))
	for i := range requests {
		outcomes[i] = requests[i].Outcome
	}
	return outcomes
}
