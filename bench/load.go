package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"readthrough/internal/testenv"
)

// load is one question that the benchmark answers.
type load struct {
	name  string  // group/case
	about string  // what one operation is, and how many clients send it
	share float64 // the part of -duration that a run takes; 0 is all of it
	once  bool    // a run is long and of fixed size: one round, no warm-up
	chart bool
	// prepare starts what the load needs. The rig stops it afterwards.
	prepare func(*rig) ([]contender, error)
}

type role int

const (
	subject   role = iota // the proxy
	rival                 // the fastest of these is the one to beat
	reference             // shown for orientation
)

// contender is one way to serve a load. Contenders of one name are configurations of one program:
// the fastest is reported.
type contender struct {
	name, config string
	role         role
	// run works for about the given time, and checks what it is answered.
	run func(time.Duration) (sample, error)
	// reset, if set, is called before each run and is not measured.
	reset func() error
	// proxy and redis are the processes whose CPU time is charged to the operations.
	proxy *testenv.Process
	redis []*testenv.Process
	// metrics is the HTTP address of a readthrough, for -during.
	metrics string
}

// sample is one run. A contender fills in ops and elapsed, and may fill in latencies (or their percentiles), a note,
// and the CPU time of processes that the harness doesn't know.
type sample struct {
	ops       int
	elapsed   time.Duration
	latencies []time.Duration
	p50, p99  time.Duration
	note      string

	proxyCPU, redisCPU, clientCPU time.Duration
	selects                       int
}

func (s sample) rate() float64 { return float64(s.ops) / s.elapsed.Seconds() }

func runLoad(s *settings, source *source, l load) (result, error) {
	r := &rig{settings: s, source: source}
	defer r.close()
	contenders, err := l.prepare(r)
	if err != nil {
		return result{}, err
	}
	for _, binary := range s.others {
		other, err := r.otherBuild(l, binary)
		if err != nil {
			return result{}, err
		}
		contenders = append(contenders, other)
	}
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return !s.targets.MatchString(c.name) })

	duration := time.Duration(float64(s.duration) * cmp.Or(l.share, 1))
	rounds := 1
	if !l.once {
		rounds = s.rounds
		if contenders, err = warmUp(contenders, 1+rounds/4, duration/5); err != nil {
			return result{}, err
		}
	}
	samples := make([][]sample, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders) // nobody always goes first
			taken, err := r.measure(contenders[i], duration)
			if err != nil {
				return result{}, fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			samples[i] = append(samples[i], taken)
		}
	}
	all := resultOf(contenders, samples)
	return result{load: l, scores: slices.DeleteFunc(slices.Clone(all.scores), all.outdone)}, nil
}

// warmUp runs every contender briefly, passes times in turn. It keeps the fastest configuration
// of each, and any other that is too close to the fastest rival for so short a trial to tell.
func warmUp(contenders []contender, passes int, duration time.Duration) ([]contender, error) {
	const tooClose = 0.85
	samples := make([][]sample, len(contenders))
	for range passes {
		for i, c := range contenders {
			if err := c.prepareRun(); err != nil {
				return nil, err
			}
			taken, err := c.run(duration)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			samples[i] = append(samples[i], taken)
		}
	}
	trial := resultOf(contenders, samples)
	var kept []contender
	for i, s := range trial.scores {
		if !trial.outdone(s) || s.rate >= tooClose*trial.inRole(rival).rate {
			kept = append(kept, contenders[i])
		}
	}
	return kept, nil
}

func (c contender) prepareRun() error {
	defer runtime.GC() // our own garbage is not collected on a contender's time
	if c.reset == nil {
		return nil
	}
	return c.reset()
}

// measure runs a contender once, and adds what the run cost each process.
func (r *rig) measure(c contender, duration time.Duration) (taken sample, err error) {
	if err := c.prepareRun(); err != nil {
		return sample{}, err
	}
	if r.settings.during != "" && c.metrics != "" {
		beside := exec.Command("sh", "-c", r.settings.during)
		beside.Env = append(os.Environ(), fmt.Sprint("PID=", c.proxy.Pid()), "METRICS="+c.metrics)
		beside.Stdout, beside.Stderr = os.Stderr, os.Stderr
		if err := beside.Start(); err != nil {
			return sample{}, err
		}
		defer func() { err = errors.Join(err, beside.Wait()) }()
	}
	before, err := r.spent(c)
	if err != nil {
		return sample{}, err
	}
	if taken, err = c.run(duration); err != nil {
		return sample{}, err
	}
	after, err := r.spent(c)
	taken.proxyCPU += after.proxyCPU - before.proxyCPU
	taken.redisCPU = after.redisCPU - before.redisCPU
	taken.clientCPU += after.clientCPU - before.clientCPU
	taken.selects = after.selects - before.selects
	return taken, err
}

// spent reads the counters that measure takes the difference of.
func (r *rig) spent(c contender) (total sample, err error) {
	total.clientCPU = cpuTime(os.Getpid())
	if c.proxy != nil {
		total.proxyCPU = cpuTime(c.proxy.Pid())
	}
	for _, redis := range c.redis {
		total.redisCPU += cpuTime(redis.Pid())
	}
	if r.countSelects {
		var name string
		err = r.source.db.DB.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_select'").Scan(&name, &total.selects)
	}
	return total, err
}
