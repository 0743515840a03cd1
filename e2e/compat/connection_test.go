package compat

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestHandshakesKeepAClientOnALane(t *testing.T) {
	eachPlainRig(t, func(t *testing.T, r rig) {
		c, direct := r.client(), r.admin()
		c.expect("HELLO 3", "%")
		direct.expect("HELLO 3", "%")
		for _, command := range []string{"CLIENT SETINFO LIB-NAME app", "CLIENT MAINT_NOTIFICATIONS ON", "NOSUCH a", "CLIENT SETNAME app", "GET none"} {
			require.Equal(t, direct.do(command), c.do(command), command)
		}
		r.awaitAllOnLanes()
		require.Contains(t, c.do("INFO server"), fmt.Sprintf("\r\ntcp_port:%d\r\n", r.redis.Port))
	})
}

func TestNameDoesNotOutliveItsClient(t *testing.T) {
	eachPlainRig(t, func(t *testing.T, r rig) {
		c := r.client()
		c.expect("CLIENT SETNAME gone", ok)
		c.expect("CLIENT GETNAME", testenv.Bulk("gone"))
		for range 4 {
			r.client().expect("CLIENT GETNAME", null)
		}
		c.expect("CLIENT GETNAME", testenv.Bulk("gone"))
		require.NoError(t, c.Close())
		require.Eventually(t, func() bool {
			return !strings.Contains(r.redis.Client.ClientList(t.Context()).Val(), "name=gone")
		}, patience, poll)
	})
}

func TestSelect(t *testing.T) {
	eachPlainRig(t, func(_ *testing.T, r rig) {
		c, direct := r.client(), r.admin()
		c.send("SELECT 1", "SET a 1", "SELECT 99", "SET b 1")
		c.receive(ok, ok, "-ERR DB index is out of range", ok)
		r.client().expect("DBSIZE", ":0")
		direct.expect("SELECT 1", ok)
		direct.expect("EXISTS a b", ":2")
	})
}

// A few dials are allowed for: the proxy leaves a lane that a busy machine has made slow.
func (r rig) requireFewDials(rounds int, round func()) {
	r.t.Helper()
	round()
	before := r.stat("total_connections_received")
	for range rounds {
		round()
	}
	require.Less(r.t, r.stat("total_connections_received")-before, rounds/50)
}

func TestTransactionsReuseOneConnection(t *testing.T) {
	eachPlainRig(t, func(_ *testing.T, r rig) {
		c := r.client()
		r.requireFewDials(1000, func() {
			c.expect("WATCH k", ok)
			c.send("MULTI", "GET k", "EXEC")
			c.receive(ok, queued, "*1\r\n"+null)
		})
		r.awaitAllOnLanes()
	})
}

func TestAuthBeforeEveryCommandDialsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.RedisOptions{Password: "secret"}, testenv.ProxyOptions{Args: []string{"--threads", "1"}})
	pooled := r.client()
	r.requireFewDials(500, func() {
		fresh := r.client()
		for _, c := range []client{pooled, fresh} {
			c.expect("AUTH secret", ok)
			c.expect("GET k", null)
		}
		require.NoError(t, fresh.Close())
	})
	pooled.expect("AUTH wrong", "-WRONGPASS")
	pooled.expect("GET k", null)
	r.awaitAllOnLanes()
}

func TestBlockedClientThatLeavesTakesNothing(t *testing.T) {
	eachPlainRig(t, func(t *testing.T, r rig) {
		for _, commands := range [][]string{{"BLPOP q 0"}, {"BLPOP q 0", "QUIT"}, {"XREAD BLOCK 0 STREAMS s $"}} {
			c := r.client()
			c.send(commands...)
			r.awaitStat("blocked_clients", 1)
			require.NoError(t, c.Close())
			r.awaitStat("blocked_clients", 0)
		}
		c := r.client()
		c.send("RPUSH q item", "LLEN q")
		c.receive(":1", ":1")
	})
}

func TestSubscriber(t *testing.T) {
	eachPlainRig(t, func(t *testing.T, r rig) {
		c := r.client()
		c.send("SUBSCRIBE a b", "PING")
		c.receive("*3\r\n$9\r\nsubscribe\r\n$1\r\na", "*3\r\n$9\r\nsubscribe\r\n$1\r\nb", testenv.Encode("pong", ""))
		r.client().expect("PUBLISH b hello", ":1")
		c.send("UNSUBSCRIBE", "PING")
		c.receive(encode("message b hello"), "*3\r\n$11\r\nunsubscribe", "*3\r\n$11\r\nunsubscribe", pong)
		r.awaitAllOnLanes()

		c.expect("SUBSCRIBE a", "*3")
		r.redis.Kill()
		require.Empty(t, c.rest())
	})
}

func TestMonitor(t *testing.T) {
	eachPlainRig(t, func(t *testing.T, r rig) {
		c := r.client()
		c.expect("MONITOR", ok)
		r.client().expect("SET seen 1", ok)
		for line := ""; !strings.HasSuffix(line, `"SET" "seen" "1"`+"\r\n"); {
			line = c.Next(t)
		}
	})
}

func TestScriptErrorsKeepRepliesAligned(t *testing.T) {
	eachPlainRig(t, func(_ *testing.T, r rig) {
		c := r.client()
		c.send("ECHO a", "EVAL return{err='word'} 0", "ECHO b", "EVALSHA "+strings.Repeat("f", 40)+" 0", "ECHO c")
		c.receive(testenv.Bulk("a"), "-word\r\n", testenv.Bulk("b"), "-NOSCRIPT", testenv.Bulk("c"))
	})
}

// The script's write is in, and its reply not out, when the connection goes.
func TestLostWriteIsNotSentAgain(t *testing.T) {
	eachPlainRig(t, func(t *testing.T, r rig) {
		idle, writer, direct := r.client(), r.client(), r.admin()
		idle.expect("PING", pong)
		writer.expect("PING", pong)
		require.Equal(t, ok, direct.Must(t, "CONFIG", "SET", "client-output-buffer-limit", "normal 1mb 0 0"))
		require.NoError(t, writer.Send("EVAL", "redis.call('INCR', 'n') return string.rep('x', 4e6)", "0"))
		require.Empty(t, writer.rest())
		idle.expect("GET n", testenv.Bulk("1"))

		// State that was lost with a connection must not be carried on without.
		for _, command := range []string{"WATCH n", "MULTI", "CLIENT TRACKING on"} {
			c := r.client()
			c.expect(command, ok)
			direct.expect("CLIENT KILL TYPE normal", ":")
			require.Empty(t, c.rest(), command)
		}
		direct.expect("GET n", testenv.Bulk("1"))
	})
}

func TestWaitCountsOnlyReplicasThatHaveTheWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.RedisOptions{Args: strings.Fields("--user app on >pw ~app* +@all --user nowait on >pw ~* +@all -wait")},
		testenv.ProxyOptions{})
	replica := testenv.NewRedis(t, testenv.RedisOptions{Args: []string{"--replicaof", "127.0.0.1", fmt.Sprint(r.redis.Port)}})
	r.awaitStat("connected_slaves", 1)
	for _, setUp := range []string{"PING", "CLIENT ID", "AUTH app pw"} {
		c := r.client()
		c.do(setUp)
		for _, write := range []string{"SET app 1", "GETEX app EX 100"} {
			c.do(write)
			c.expect("WAIT 1 0", ":1")
			require.NoError(t, replica.Signal(syscall.SIGSTOP))
			c.do(write)
			c.expect("WAIT 1 20", ":0")
			require.NoError(t, replica.Signal(syscall.SIGCONT))
		}
	}
	r.admin().expect("KEYS *", encode("app"))

	c := r.client()
	c.send("AUTH nowait pw", "SET k v", "WAIT 1 0")
	c.receive(ok, ok, "-NOPERM")
}

func TestPauseAndBusyScriptCanBeEnded(t *testing.T) {
	eachPlainRig(t, func(t *testing.T, r rig) {
		writer, other := r.client(), r.client()
		other.expect("CLIENT PAUSE 600000 WRITE", ok)
		writer.send("SET k v")
		r.awaitStat("blocked_clients", 1)
		other.expect("GET k", null)
		other.expect("CLIENT UNPAUSE", ok)
		writer.receive(ok)

		other.expect("CONFIG SET busy-reply-threshold 10", ok)
		other.expect("SELECT 1", ok)
		require.NoError(t, writer.Send("EVAL", "while true do end", "0"))
		for reply := ""; !strings.HasPrefix(reply, "-BUSY"); {
			reply = other.do("PING")
		}
		other.expect("SCRIPT KILL", ok)
		writer.receive("-ERR Script killed")
	})
}
