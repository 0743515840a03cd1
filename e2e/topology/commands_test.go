package topology

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

// sameOnOneRedis are pipelines whose replies must not depend on the topology.
var sameOnOneRedis = [][]string{
	{"MSET a 1 b 2 c 3 d 4 a 5", "RPUSH l x", "MGET d l nope a a b", "EXISTS a a b nope", "TOUCH a b c nope", "DEL a a b nope", "UNLINK c d l"},
	{"MSET a 1 b", "MGET", "GET", "DEL", "SCAN x", "KEYS", "NOSUCH a", "WATCH", "EXEC", "DISCARD", "SUBSCRIBE", "EVAL x 5 a"},
	{"MSET a 1 b 2 c 3 d 4", "KEYS c*", "KEYS nope", "FLUSHDB", "MGET a b c d", "RANDOMKEY", "SET c 1", "RANDOMKEY"},
	{"SCRIPT FLUSH", "SCRIPT LOAD return(7)", "SCRIPT EXISTS " + returnsSeven + " 0000", "EVALSHA " + returnsSeven + " 1 a",
		"EVALSHA " + returnsSeven + " 1 b", "EVALSHA " + returnsSeven + " 1 c", "EVALSHA " + returnsSeven + " 0", "SCRIPT KILL"},
	{"MULTI", "PING", "INCR a", "ECHO x", "INCR a", "EXEC", "MULTI", "INCR b", "EXEC", "MULTI", "INCR c", "DISCARD", "MULTI", "EXEC", "MGET a b c"},
	{"MULTI", "INCR a", "GET", "EXEC", "MULTI", "NOSUCH", "INCR b", "EXEC", "MULTI", "MULTI", "INCR c", "LPOP c", "EXEC", "MGET a b c"},
	{"WATCH a", "GET b", "MULTI", "SET a w", "EXEC", "WATCH b", "SET b x", "MULTI", "SET b y", "EXEC", "WATCH c", "UNWATCH", "MULTI", "SET a z", "EXEC"},
	{"RPUSH q 1 2", "BLPOP q 0", "GET b", "BLPOP empty 0.01", "WAIT 0 0", "PUBLISH nobody x", "PUBSUB SHARDNUMSUB a b"},
	{"CLIENT SETNAME me", "CLIENT NO-EVICT on", "MGET a b c", "CLIENT GETNAME", "MULTI", "GET c", "CLIENT GETNAME", "EXEC"},
	{"MULTI", "SET a lost", "RESET", "GET a", "AUTH secret", "MGET a b c"},
}

const returnsSeven = "bc70ae583496ef68242126e5f723b4224435af02"

func (s *stack) sameReplies(t *testing.T) {
	reference := testenv.NewRedis(t, testenv.RedisOptions{Password: s.Servers[0].Password})
	random := rand.New(rand.NewPCG(3, 4))
	for _, greeting := range []string{"HELLO 2", "HELLO 3"} {
		conn, direct := s.conn(t, greeting), testenv.NewConn(t, reference.Addr)
		pipeline(t, direct, "AUTH "+reference.Password, greeting)
		for _, commands := range append([][]string{randomCommands(random)}, append(sameOnOneRedis, randomCommands(random))...) {
			want, got := pipeline(t, direct, commands...), pipeline(t, conn, commands...)
			for i := range commands {
				require.Equal(t, want[i], got[i], "%s: command %d of %.200q", greeting, i, commands)
			}
		}
	}
}

// randomCommands write and read a few keys in ways whose replies show any change of order.
func randomCommands(random *rand.Rand) []string {
	forms := []string{"APPEND K x", "GETDEL K", "GET K", "MGET K K K", "MSET K 1 K 2", "DEL K K", "EXISTS K K", "MSET {t}K 3 {t}K 4", "MGET {t}K {t}K", "APPEND {t}K y"}
	return append(each(1000, func(int) string {
		command := forms[random.IntN(len(forms))]
		for strings.Contains(command, "K") {
			command = strings.Replace(command, "K", fmt.Sprint("r", random.IntN(8)), 1)
		}
		return command
	}), "FLUSHALL")
}

func (s *stack) walks(t *testing.T) {
	client, ctx, keys := s.proxy.Client, t.Context(), numbered("walk:", 200)
	pipeline(t, s.conn(t), each(len(keys), func(i int) string { return "SET " + keys[i] + " 1" })...)
	require.Empty(t, client.Get(ctx, "name:9999").Val(), "this leaves a key of the proxy's own")

	var scanned []string
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		page, next, err := client.Scan(ctx, cursor, "", 7).Result()
		require.NoError(t, err)
		scanned, cursor = append(scanned, page...), next
	}
	require.ElementsMatch(t, keys, scanned)
	require.ElementsMatch(t, keys, client.Keys(ctx, "*").Val())
	require.InDelta(t, len(keys), client.DBSize(ctx).Val(), 10)

	library := "#!lua name=lib\nredis.register_function('echo', function(keys) return keys[1] end)"
	require.NoError(t, client.FunctionLoadReplace(ctx, library).Err())
	for _, key := range keys[:20] {
		require.Equal(t, key, client.FCall(ctx, "echo", []string{key}).Val())
	}
}

func (s *stack) blocking(t *testing.T) {
	keys := s.keyOnEachMaster(t, "queue:")
	for i, master := range s.Masters() {
		conn, other := s.conn(t), "after"+keys[i]
		send(t, conn, "BLPOP "+keys[i]+" 0", "SET "+other+" 1")
		awaitInfo(t, "blocked_clients:1", master)
		require.Nil(t, s.Holder(other), "a later command waits, whichever node it is for")
		require.NoError(t, s.proxy.Client.RPush(t.Context(), keys[i], "item").Err())
		require.Equal(t, []string{testenv.Encode(keys[i], "item"), ok}, receive(t, conn, 2))

		send(t, conn, "BLPOP "+keys[i]+" 0")
		awaitInfo(t, "blocked_clients:1", master)
		require.NoError(t, conn.Close())
		awaitInfo(t, "blocked_clients:0", master)
	}
}

func (s *stack) watch(t *testing.T) {
	conn := s.conn(t)
	for _, key := range s.keyOnEachMaster(t, "watched:") {
		require.Equal(t, ok, conn.Must(t, "WATCH", key))
		require.NoError(t, s.proxy.Client.Set(t.Context(), key, "theirs", 0).Err())
		require.Equal(t, []string{ok, queued, "*-1\r\n", testenv.Bulk("theirs")}, pipeline(t, conn, "MULTI", "SET "+key+" mine", "EXEC", "GET "+key))
	}
}

// logins share a lane, on which Redis 8 leaves wrong ones unanswered.
func (s *stack) logins(t *testing.T) {
	right, wrong := "AUTH "+s.Servers[0].Password, "AUTH wrong"
	conns := each(30, func(int) *testenv.Conn { return testenv.NewConn(t, s.proxy.Addr) })
	require.NoError(t, s.proxy.Signal(syscall.SIGSTOP)) // so that they arrive together
	for i, conn := range conns {
		send(t, conn, []string{right, wrong, "HELLO 3 AUTH default wrong"}[i%3], "GET nothing")
	}
	require.NoError(t, s.proxy.Signal(syscall.SIGCONT))
	for i, conn := range conns {
		require.Regexp(t, []string{`^\+OK\r\n\$-1`, `^-WRONGPASS.*\n-NOAUTH`}[min(i%3, 1)], strings.Join(receive(t, conn, 2), ""))
	}
	own := s.conn(t, "CLIENT ID")
	require.Regexp(t, `^\+PONG\r\n-WRONGPASS.*\n\+PONG\r\n\+OK\r\n$`, strings.Join(pipeline(t, own, "PING", wrong, "PING", right), ""))
}

func (s *stack) permissions(t *testing.T) {
	require.NoError(t, s.proxy.Client.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">pw", "~name:*", "~stock:*", "+@all").Err())
	stranger := testenv.NewConn(t, s.proxy.Addr)
	for _, reply := range pipeline(t, stranger, "GET a", "GET b", "MGET a b c", "RENAME a b", "MULTI", "KEYS *", "CLUSTER SLOTS") {
		require.Contains(t, reply, "-NOAUTH")
	}
	conn := s.conn(t, "AUTH app pw")
	require.Equal(t, []string{testenv.Encode("n1", "n2", "n3"), ":2\r\n", ":3\r\n", ":4\r\n", ok},
		pipeline(t, conn, "MGET name:1 name:2 name:3", "INCR stock:1", "INCR stock:2", "INCR stock:3", "MSET name:4 a name:5 b name:6 c"))
	for _, reply := range pipeline(t, conn, "MGET name:1 name:2 item:1", "HGET item:1 name", "HSET item:2 name x") {
		require.Contains(t, reply, "-NOPERM")
	}
	require.Nil(t, s.Holder("item:1"))
}
