package testenv_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestRedisComesBackOnItsPort(t *testing.T) {
	certs := testenv.NewCerts(t)
	redis := testenv.NewRedis(t, testenv.RedisOptions{Password: "secret", TLS: certs})
	require.NoError(t, redis.Client.Set(t.Context(), "k", "v", 0).Err())
	require.Zero(t, redis.Stop())
	require.NoError(t, redis.Restart())

	conn := testenv.NewConn(t, redis.Addr, certs.ClientConfig())
	require.Contains(t, conn.Must(t, "GET", "k"), "-NOAUTH")
	require.Equal(t, "+OK\r\n", conn.Must(t, "AUTH", "secret"))
	require.Equal(t, "$-1\r\n", conn.Must(t, "GET", "k"))
}

func TestFailedStartShowsTheServersOutput(t *testing.T) {
	_, err := testenv.StartRedis(testenv.RedisOptions{Args: []string{"--no-such-setting", "1"}})
	require.ErrorContains(t, err, "no-such-setting")
}

func TestConnFramesEveryReplyType(t *testing.T) {
	conn := testenv.NewConn(t, testenv.NewRedis(t).Socket)
	conn.Must(t, "HELLO", "3")
	for kind := range strings.FieldsSeq("string integer double bignum null array set map attrib verbatim true") {
		require.NotContains(t, conn.Must(t, "DEBUG", "PROTOCOL", kind), "-ERR")
		require.Equal(t, testenv.Bulk(kind), conn.Must(t, "ECHO", kind))
	}
}

func TestMySQLKeepsCommitsOverACrash(t *testing.T) {
	server := testenv.NewMySQL(t)
	db := server.NewDatabase(t, "CREATE TABLE t (id INT); INSERT INTO t VALUES (7)")
	require.NoError(t, server.Restart())

	var id, logBin int
	var format string
	require.NoError(t, db.DB.QueryRow("SELECT id, @@log_bin, @@binlog_format FROM t").Scan(&id, &logBin, &format))
	require.Equal(t, []any{7, 1, "ROW"}, []any{id, logBin, format})
}

func TestServersEndWithAKilledParent(t *testing.T) {
	if os.Getenv("TESTENV_PARENT") != "" {
		redis := testenv.NewRedis(t)
		fmt.Println(redis.Addr, redis.Dir)
		redis.Wait()
		return
	}
	parent := exec.Command(os.Args[0], "-test.run="+t.Name())
	parent.Env = append(os.Environ(), "TESTENV_PARENT=1")
	stdout, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var addr, dir string
	_, err = fmt.Fscan(bufio.NewReader(stdout), &addr, &dir)
	require.NoError(t, err)
	require.DirExists(t, dir)

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	require.Eventually(t, func() bool { _, err := os.Stat(dir); return err != nil }, time.Minute, 20*time.Millisecond)
	_, err = net.Dial("tcp", addr)
	require.Error(t, err)
}
