package invalidate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/binlog"
	"readthrough/internal/testenv"
)

func TestALaggingReplicaOverTLS(t *testing.T) {
	t.Parallel()
	certs := testenv.NewCerts(t)
	primary := testenv.NewMySQL(t)
	db := primary.NewDatabase(t, members)
	replicate := func(args ...string) *testenv.MySQL {
		replica := testenv.NewMySQL(t, args...)
		script := fmt.Sprintf("CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT=%d, MASTER_USER='root', MASTER_PASSWORD='%s'", primary.Port, primary.Password)
		if !primary.MariaDB {
			script = strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "MASTER_", "SOURCE_").Replace(script) + ", SOURCE_SSL=1"
		}
		_, err := replica.Admin.Exec(script + "; START REPLICA")
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			var rows int
			return replica.Admin.QueryRow("SELECT COUNT(*) FROM "+db.Name+".member").Scan(&rows) == nil && rows == 3
		}, patience, 10*time.Millisecond)
		return replica
	}

	silent, err := binlog.Open(replicate("--log-slave-updates=OFF", "--loose-replica-preserve-commit-order=OFF").Config(db.Name))
	require.NoError(t, err)
	defer silent.Close()
	missing, err := silent.Missing(t.Context(), nil)
	require.NoError(t, err)
	require.Contains(t, strings.Join(missing, ""), "a replica that does not log what it replicates")

	replica := replicate("--log-slave-updates=ON", "--require-secure-transport=ON",
		"--ssl-ca="+certs.CA, "--ssl-cert="+certs.ServerCert, "--ssl-key="+certs.ServerKey)
	r := &rig{Database: db, t: t, redis: testenv.NewRedis(t), tls: certs.ClientConfig()}
	r.DSN = replica.Config(db.Name).FormatDSN()
	r.start(memberRule)
	_, err = replica.Admin.Exec("STOP REPLICA")
	require.NoError(t, err)
	r.Exec(t, "DELETE FROM member WHERE id = 1")
	r.plant("m:1", "m:2") // as a load from the replica would
	_, err = replica.Admin.Exec("START REPLICA")
	require.NoError(t, err)
	r.awaitKeys("m:2")
}
