package compat

import (
	"crypto/tls"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

// tour uses a lane, a connection of the client's own, a large value and a half-close.
func tour(t *testing.T, c client) {
	t.Helper()
	large := strings.Repeat("0123456789", 300_000)
	c.send("AUTH secret", "MULTI", "INCR n", "EXEC", "SUBSCRIBE a", "UNSUBSCRIBE")
	c.receive(ok, ok, queued, "*1", "*3", "*3")
	require.Equal(t, ok, c.Must(t, "SET", "large", large))
	c.send("GET large", "PING")
	require.NoError(t, c.CloseWrite())
	require.True(t, c.rest() == testenv.Bulk(large)+pong, "the replies differ")
}

func TestTLSWithClientCertificatesOnAllThreeSides(t *testing.T) {
	t.Parallel()
	front, back, sql := testenv.NewCerts(t), testenv.NewCerts(t), testenv.NewCerts(t)
	db := testenv.NewMySQL(t, sql.MySQLArgs()...).NewDatabase(t, members)
	db.Exec(t, "CREATE USER app IDENTIFIED BY 'pw' REQUIRE X509; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app")
	dsn := db.Server.Config(db.Name)
	dsn.User, dsn.Passwd = "app", "pw"
	options := func(redisCA, mysqlCA string) testenv.ProxyOptions {
		return testenv.ProxyOptions{Mapping: memberRules, MySQL: dsn.FormatDSN(), TLS: front, Args: []string{
			"--tls-client-ca", front.CA, "--binlog", "required",
			"--redis-ca", redisCA, "--redis-cert", back.ClientCert, "--redis-key", back.ClientKey,
			"--mysql-ca", mysqlCA, "--mysql-cert", sql.ClientCert, "--mysql-key", sql.ClientKey,
		}}
	}
	r := newRig(t, testenv.RedisOptions{Password: "secret", TLS: back, Args: []string{"--tls-auth-clients", "yes"}}, options(back.CA, sql.CA))
	connect := func(config *tls.Config) client { return client{testenv.NewConn(t, r.proxy.Addr, config), t} }

	tour(t, connect(front.ClientConfig()))
	c := connect(front.ClientConfig())
	c.expect("AUTH secret", ok)
	r.heat(c)
	db.Exec(t, "UPDATE member SET email = 'new' WHERE id = 1")
	require.Eventually(t, func() bool { return c.do("GET email:1") == testenv.Bulk("new") }, patience, poll)

	blocked := connect(front.ClientConfig())
	blocked.send("AUTH secret", "BLPOP q 0")
	r.awaitStat("blocked_clients", 1)
	require.NoError(t, blocked.Close())
	r.awaitStat("blocked_clients", 0)

	anonymous, foreign := front.ClientConfig(), front.ClientConfig()
	anonymous.Certificates, foreign.Certificates = nil, back.ClientConfig().Certificates
	for _, config := range []*tls.Config{nil, anonymous, foreign} {
		_, err := connect(config).Do("AUTH", "secret")
		require.Error(t, err)
	}

	for _, distrusting := range []testenv.ProxyOptions{options(front.CA, sql.CA), options(back.CA, front.CA)} {
		distrusting.Redis, distrusting.NoWait = r.redis.URL(), true
		p := testenv.NewProxy(t, distrusting)
		require.Eventually(t, func() bool { return strings.Contains(p.Logs(), "certificate signed by unknown authority") }, patience, poll)
	}
}

func TestUnixSocketsOnBothSides(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{Password: "secret"})
	socket := filepath.Join(redis.Dir, "proxy.sock") // t.TempDir may be too long for a socket
	p := testenv.NewProxy(t, testenv.ProxyOptions{Redis: "unix://:secret@" + redis.Socket, Listen: "unix://" + socket})
	tour(t, dial(t, socket))

	p.Kill()
	require.FileExists(t, socket)
	require.NoError(t, p.Restart())
	input := encode("AUTH secret", "GET n", "QUIT")
	require.Equal(t, ok+testenv.Bulk("1")+ok, play(dial(t, socket), input, rand.New(rand.NewPCG(1, 1))))

	require.Zero(t, p.Stop())
	_, err := os.Stat(socket)
	require.ErrorIs(t, err, os.ErrNotExist)
}
