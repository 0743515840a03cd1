package freshness

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

var (
	operations = flag.Int64("operations", 0, "keep the convergence test going for at least this many reads and writes")
	seed       = flag.Uint64("seed", 1, "seed of the convergence test")
)

const (
	items, shelves = 90, 6
	writers        = 3

	itemTable = "CREATE TABLE item (id INT PRIMARY KEY, tag VARCHAR(20) NOT NULL, shelf INT NOT NULL, n INT NOT NULL, KEY (tag), KEY (shelf))"
	// The slow rule keeps loads in flight for long enough to be overtaken by writes.
	itemRules = `
defaults: {ttl: 1h, not_found_ttl: 1h}
rules:
  number: {key: "n:{id}", type: string, table: item, columns: [n]}
  item: {key: "item:{id}", type: hash, table: item, columns: [shelf, n]}
  tag: {key: "tag:{tag}", type: string, table: item, columns: [n]}
  ids: {key: "ids:{shelf}", type: set, table: item, columns: [id]}
  shelf: {key: "shelf:{shelf}", field: "{id}", type: string, table: item, columns: [n]}
  slow:
    key: "slow:{id:int}"
    type: string
    sql: SELECT n + SLEEP(0.03) FROM item WHERE id = :id
    depends_on: {item: {id: id}}
`
)

// convergence runs rounds of writes and reads, each with one fault, and compares every key with MySQL after each.
type convergence struct {
	t       *testing.T
	mysql   holder
	db      *testenv.Database
	proxies []*testenv.Proxy
	clients []*redis.Client // of the proxies, and quick to give up on a dead one
	random  *rand.Rand
	// settle is how long a key may differ before it counts as stale.
	settle time.Duration

	writing       [writers]atomic.Int64 // the row that each writer is at, which is where readers go
	reads, writes atomic.Int64
	reordered     bool
}

func newConvergence(t *testing.T, mysql holder, redisURL, binary string) *convergence {
	t.Helper()
	c := &convergence{t: t, mysql: mysql, db: mysql.NewDatabase(t, itemTable), random: rand.New(rand.NewPCG(*seed, 0)), settle: patience}
	for i := range 2 {
		c.proxies = append(c.proxies, testenv.NewProxy(t, testenv.ProxyOptions{
			Mapping: itemRules, Redis: redisURL, MySQL: c.db.DSN, Binary: binary, Args: []string{"--binlog", "required"},
		}))
		options := c.proxies[i].Options()
		options.DialerRetries = 1
		c.clients = append(c.clients, redis.NewClient(options))
		t.Cleanup(func() { c.clients[i].Close() })
	}
	return c
}

func TestConvergence(t *testing.T) {
	t.Parallel()
	mysql := newHolder(t)
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		c := newConvergence(t, mysql, d.URL(), "")
		require.Empty(t, c.run(*operations))
		require.Positive(t, c.proxies[0].Metric(t, "readthrough_lookups_total", "result", "hit"), "nothing was cached")
	})
}

// run returns the stale keys of the first round that leaves any.
func (c *convergence) run(operations int64) (stale []string) {
	faults := []func(){c.killLeader, c.killStandby, c.cutBinlog, c.alterTable, c.holdCommits}
	rounds := 0
	for ; rounds == 0 || c.reads.Load()+c.writes.Load() < operations; rounds += len(faults) {
		for _, i := range c.random.Perm(len(faults)) {
			if stale = c.round(faults[i]); len(stale) > 0 {
				return stale
			}
		}
	}
	c.t.Logf("seed %d: %d rounds, %d writes, %d reads, no stale key", *seed, rounds, c.writes.Load(), c.reads.Load())
	return nil
}

func (c *convergence) round(fault func()) (stale []string) {
	var stopWriting, stopReading atomic.Bool
	var writing, reading sync.WaitGroup
	for w := range writers {
		writes := c.fork()
		writing.Go(func() {
			for !stopWriting.Load() {
				c.write(w, writes)
			}
		})
		for _, slow := range []bool{false, true} {
			reads := c.fork()
			reading.Go(func() {
				for !stopReading.Load() {
					c.read(w, slow, reads)
				}
			})
		}
	}
	func() {
		defer func() {
			stopWriting.Store(true)
			writing.Wait()
			stopReading.Store(true)
			reading.Wait()
		}()
		c.await(&c.writes, 60)
		fault()
		c.await(&c.writes, 20)
	}()

	want := c.expected()
	for deadline := time.Now().Add(c.settle); ; time.Sleep(50 * time.Millisecond) {
		if stale = c.differences(want); len(stale) == 0 || time.Now().After(deadline) {
			return stale
		}
	}
}

func (c *convergence) fork() *rand.Rand { return rand.New(rand.NewPCG(c.random.Uint64(), 0)) }

func (c *convergence) await(counter *atomic.Int64, more int64) {
	target := counter.Load() + more
	require.Eventually(c.t, func() bool { return counter.Load() >= target }, 2*patience, time.Millisecond)
}

// write changes one of the writer's own rows. A tag is "<id>a" or "<id>b".
func (c *convergence) write(writer int, random *rand.Rand) {
	id, n, shelf := random.IntN(items/writers)*writers+writer, random.IntN(1e9), random.IntN(shelves)
	if last := int(c.writing[writer].Load()); last%writers == writer && random.IntN(2) == 0 {
		id = last // overtakes the loads that the last write caused
	}
	c.writing[writer].Store(int64(id))
	update := fmt.Sprintf("UPDATE item SET n = %d WHERE id = %d", n, id)
	statements := []string{
		update, update,
		fmt.Sprintf("REPLACE INTO item (id, tag, shelf, n) VALUES (%d, '%[1]da', %d, %d)", id, shelf, n),
		fmt.Sprintf("INSERT IGNORE INTO item (id, tag, shelf, n) VALUES (%d, '%[1]db', %d, %d)", id, shelf, n),
		fmt.Sprintf("BEGIN; UPDATE item SET tag = '%db', shelf = %d WHERE id = %[1]d; %[3]s; COMMIT", id, shelf, update),
		fmt.Sprintf("BEGIN; %s; ROLLBACK", update),
		fmt.Sprintf("XA START '%s%d'; %s; XA END '%[1]s%[2]d'; XA COMMIT '%[1]s%[2]d' ONE PHASE", c.db.Name, writer, update),
		fmt.Sprintf("DELETE FROM item WHERE id = %d", id),
	}
	_, err := c.db.DB.Exec("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;" + statements[random.IntN(len(statements))])
	assert.NoError(c.t, err)
	c.writes.Add(1)
	time.Sleep(time.Duration(random.IntN(6000)) * time.Microsecond) // readers get a turn at each row
}

// read asks one proxy about the writer's row: for the slow key, or for all the others
// in a pipeline with those of two more rows, which keeps the cache full.
func (c *convergence) read(writer int, slow bool, random *rand.Rand) {
	commands := commandsFor(int(c.writing[writer].Load()), random.IntN(shelves))
	if slow {
		commands = commands[:1]
	} else {
		commands = commands[1:]
		for range 2 {
			commands = append(commands, commandsFor(random.IntN(items), random.IntN(shelves))[1:]...)
		}
	}
	for _, cmd := range ask(c.clients[random.IntN(2)], commands) {
		if _, err := reply(cmd); err == nil {
			c.reads.Add(1)
		}
	}
	time.Sleep(time.Millisecond) // leaves some of a small machine to other tests
}

func commandsFor(id, shelf int) []string {
	return strings.Split(fmt.Sprintf("GET slow:%d,GET n:%[1]d,HGETALL item:%[1]d,GET tag:%[1]da,GET tag:%[1]db,"+
		"HGET shelf:%[2]d %[1]d,HGETALL shelf:%[2]d,SMEMBERS ids:%[2]d", id, shelf), ",")
}

func ask(client *redis.Client, commands []string) []*redis.Cmd {
	pipeline := client.Pipeline()
	replies := make([]*redis.Cmd, len(commands))
	for i, command := range commands {
		replies[i] = pipeline.Do(context.Background(), words(command)...)
	}
	_, _ = pipeline.Exec(context.Background()) // each reply has its own error
	return replies
}

func words(command string) (args []any) {
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	return args
}

// reply spells an answer so that order does not matter, and absence is "".
func reply(cmd *redis.Cmd) (string, error) {
	if cmd.Err() == redis.Nil { //nolint:errorlint // returned as it is
		return "", nil
	}
	if text, ok := cmd.Val().(string); ok {
		return text, nil
	}
	members, err := cmd.StringSlice()
	if cmd.Name() == "hgetall" {
		for i := range len(members) / 2 {
			members[i] = members[2*i] + "=" + members[2*i+1]
		}
		members = members[:len(members)/2]
	}
	slices.Sort(members)
	return strings.Join(members, " "), err
}

// expected works out every command's reply from the table, without the proxy's help.
func (c *convergence) expected() map[string]string {
	want := map[string]string{}
	for id := range items {
		for shelf := range shelves {
			for _, command := range commandsFor(id, shelf) {
				want[command] = ""
			}
		}
	}
	add := func(value, format string, args ...any) {
		command := fmt.Sprintf(format, args...)
		want[command] = strings.Join(slices.Sorted(strings.FieldsSeq(want[command]+" "+value)), " ")
	}
	rows, err := c.db.DB.Query("SELECT id, tag, shelf, n FROM item")
	require.NoError(c.t, err)
	defer rows.Close()
	for rows.Next() {
		var id, tag, shelf, n string
		require.NoError(c.t, rows.Scan(&id, &tag, &shelf, &n))
		add(n, "GET n:%s", id)
		add(n, "GET slow:%s", id)
		add(n, "GET tag:%s", tag)
		add("shelf="+shelf+" n="+n, "HGETALL item:%s", id)
		add(n, "HGET shelf:%s %s", shelf, id)
		add(id+"="+n, "HGETALL shelf:%s", shelf)
		add(id, "SMEMBERS ids:%s", shelf)
	}
	require.NoError(c.t, rows.Err())
	return want
}

// differences reads through both proxies, so that remembered absence and the hot caches are compared too.
func (c *convergence) differences(want map[string]string) (stale []string) {
	commands := slices.Sorted(maps.Keys(want))
	for _, p := range c.proxies {
		var replies []*redis.Cmd
		for few := range slices.Chunk(commands, 12) { // many slow keys in one batch would outlast the time-out
			replies = append(replies, ask(p.Client, few)...)
		}
		for i, command := range commands {
			if got, err := reply(replies[i]); err != nil || got != want[command] {
				stale = append(stale, fmt.Sprintf("%s: %q (%v), not %q", command, got, err, want[command]))
			}
		}
	}
	return stale
}

func (c *convergence) killLeader()  { c.kill("following") }
func (c *convergence) killStandby() { c.kill("standby") }

func (c *convergence) kill(state string) {
	var victim int
	require.Eventually(c.t, func() bool {
		victim = slices.IndexFunc(c.proxies, func(p *testenv.Proxy) bool { return inState(p, state) })
		return victim >= 0
	}, patience, 10*time.Millisecond, "no proxy is %s", state)
	require.NoError(c.t, c.proxies[victim].Restart())
}

func (c *convergence) cutBinlog() {
	var ids sql.NullString
	require.Eventually(c.t, func() bool {
		err := c.db.DB.QueryRow("SELECT GROUP_CONCAT(id) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'").Scan(&ids)
		return err == nil && ids.Valid
	}, patience, 10*time.Millisecond)
	for id := range strings.SplitSeq(ids.String, ",") {
		_, _ = c.db.DB.Exec("KILL " + id) // it may have ended
	}
}

// alterTable swaps integer columns, which a reader with the wrong schema would not notice.
func (c *convergence) alterTable() {
	c.reordered = !c.reordered
	c.db.Exec(c.t, "ALTER TABLE item MODIFY n INT NOT NULL "+map[bool]string{true: "FIRST", false: "AFTER shelf"}[c.reordered]+
		", COMMENT '"+strconv.Itoa(c.random.Int())+"', ALGORITHM=COPY")
}

// holdCommits has readers reload rows whose change is in the binlog but not yet visible.
func (c *convergence) holdCommits() {
	require.NoError(c.t, c.mysql.holdCommits(true))
	defer func() { require.NoError(c.t, c.mysql.holdCommits(false)) }()
	c.await(&c.reads, 900)
}
