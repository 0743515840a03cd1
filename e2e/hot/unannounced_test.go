package hot

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestAbsentFieldIsForgottenWhileHot(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, schema)
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{
		Mapping: strings.Replace(rules, "not_found_ttl: 1h", "not_found_ttl: 2s", 1),
		Redis:   testenv.NewRedis(t).URL(), MySQL: db.DSN, Args: []string{"--binlog", "off", "--threads", "1"},
	})
	s, conn := &stack{proxy: proxy}, testenv.NewConn(t, proxy.Addr)
	conn.Must(t, "HGET", "names", "1") // so that the key and its note outlive the absence
	require.Equal(t, "$-1\r\n", s.heat(t, conn, "HGET", "names", "4"))
	_, err := db.DB.Exec("INSERT INTO item VALUES (4, 'four', NULL)")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return conn.Must(t, "HGET", "names", "4") == testenv.Bulk("four") }, patience, 5*time.Millisecond)
}

func TestKeyThatIsMadeAfterItsSlotMoved(t *testing.T) {
	t.Parallel()
	const key = "blob:1"
	cluster := testenv.NewDeployment(t, testenv.Cluster)
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{
		Mapping: `rules: {blob: {key: "blob:{id}", type: opaque, table: item}}`,
		Redis:   cluster.URL(), Password: cluster.Servers[0].Password, MySQL: testenv.NewDatabase(t, schema).DSN,
		Args: []string{"--binlog", "off", "--threads", "1"},
	})
	ctx, client := t.Context(), proxy.Client
	require.NoError(t, client.Set(ctx, key, "", 0).Err())
	from, to := cluster.Holder(key), cluster.Masters()[0]
	if to == from {
		to = cluster.Masters()[1]
	}
	require.NoError(t, client.Del(ctx, key).Err())
	read := func() {
		for range 10 {
			client.Get(ctx, key)
		}
	}
	read()
	require.NoError(t, cluster.MoveSlot(int(from.Client.ClusterKeySlot(ctx, key).Val()), from, to))
	for _, value := range []string{"first", "second", "third"} {
		require.NoError(t, to.Client.Set(ctx, key, value, 0).Err())
		require.Equal(t, value, client.Get(ctx, key).Val())
		read()
	}
}
