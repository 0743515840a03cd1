package jobs

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/backfill"
	"readthrough/internal/command"
	"readthrough/internal/mapping"
	"readthrough/internal/resp"
	"readthrough/internal/source"
	"readthrough/internal/testenv"
	"readthrough/internal/upstream"
	"readthrough/metrics"
)

// fixture is an engine that stands for one proxy.
type fixture struct {
	*Engine
	t *testing.T
}

func newFixture(t *testing.T, url string) fixture {
	topology, err := upstream.Open(t.Context(), upstream.Options{URL: url})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, topology.Close()) })
	table, err := topology.Nodes()[0].Commands(t.Context())
	require.NoError(t, err)
	return fixture{New(Options{
		Topology: topology, Metrics: metrics.New("test"), Log: slog.New(slog.DiscardHandler), Commands: func() *command.Table { return table },
		Mapped: func(int, []byte) (*source.Plan, *backfill.Loader) { return nil, nil },
	}), t}
}

func newSingle(t *testing.T) fixture { return newFixture(t, testenv.NewRedis(t).URL()) }

// compileJob makes the job "j", whose first step is on line 6.
func compileJob(keys, trigger string, steps ...string) (*Set, error) {
	text := fmt.Sprintf("jobs:\n  j:\n    keys: %q\n    db: 0\n    steps:\n", keys)
	for _, step := range steps {
		text += "      - " + step + "\n"
	}
	if trigger != "" {
		text += "    trigger: " + trigger + "\n"
	}
	file, err := mapping.Parse("mapping.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	return Compile(file)
}

func mustCompile(t *testing.T, keys, trigger string, steps ...string) *Set {
	set, err := compileJob(keys, trigger, steps...)
	require.NoError(t, err)
	return set
}

// do runs a command whose first argument is a key.
func (f fixture) do(args ...any) any {
	reply, err := f.Topology.Client(fmt.Sprint(args[1]), 0).Do(f.t.Context(), args...).Result()
	require.NoError(f.t, failure(err))
	return reply
}

// fill makes the hashes item:1 to item:count, whose field n is their number.
func (f fixture) fill(count int) {
	var out outbox
	for n := 1; n <= count; n++ {
		key := fmt.Sprint("item:", n)
		out.add(f.Topology, key, redis.NewCmd(f.t.Context(), "HSET", key, "n", n))
	}
	out.send(f.t.Context(), f.Topology, 0)
}

func (f fixture) batch(keys string, steps ...string) (results []any, errors []string) {
	require.NoError(f.t, f.Run(f.t.Context(), mustCompile(f.t, keys, "", steps...).jobs[0], Output{
		Result: func(result any) { results = append(results, result) },
		Error:  func(err *StepError) { errors = append(errors, err.Error()) },
	}))
	return results, errors
}

// write sends a command as the proxy does, and gives the events without starting them.
func (f fixture) write(set *Set, args ...string) []*Event {
	call := f.Commands().Parse(resp.AppendCommand(nil, args...))
	f.do(plain(args).([]any)...)
	return set.Events(0, call, call.AppendKeys(nil))
}

// trigger starts the events together, and waits as the writer would.
func (f fixture) trigger(events ...*Event) {
	done := make(chan struct{})
	if f.Trigger(events, func() { close(done) }) {
		<-done
	}
}

// together makes the events one transaction's worth, whatever the scheduler does.
func (f fixture) together(events []*Event) {
	s := f.state(events[0].Job)
	s.working = true
	f.Trigger(events, func() {})
	f.work(s)
}

func (f fixture) status(set *Set) Status { return f.Statuses(set)[0] }
