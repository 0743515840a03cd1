//go:build deploy

package deploy

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

const patience = 60 * time.Second

// shop is a proxy with two rules, and traffic of which the hit rate is known.
type shop struct {
	mysql  *testenv.MySQL
	redis  *testenv.Redis
	proxy  *testenv.Proxy
	db     *testenv.Database
	lastID int
}

func newShop(t *testing.T) *shop {
	s := &shop{mysql: testenv.NewMySQL(t), redis: testenv.NewRedis(t)}
	s.db = s.mysql.NewDatabase(t, `
CREATE TABLE member (id INT PRIMARY KEY, email VARCHAR(50));
INSERT INTO member WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 900)
  SELECT id, CONCAT('member', id, '@example.com') FROM n`)
	s.proxy = testenv.NewProxy(t, testenv.ProxyOptions{Redis: s.redis.URL(), MySQL: s.db.DSN, Mapping: `
rules:
  member: {key: "member:{id}", type: json, table: member, columns: [id, email]}
  email: {key: "email:{id}", type: string, table: member, columns: [email]}
jobs:
  count_members: {keys: "member:*", steps: [count]}
`})
	return s
}

// read reads the keys of n new rows: member four times and email once. So the
// hit rate is 3/4 for member, 0 for email and 3/5 overall.
func (s *shop) read(t *testing.T, n int) {
	for range n {
		s.lastID++
		for _, rule := range []string{"member", "member", "member", "member", "email"} {
			require.NoError(t, s.proxy.Client.Get(t.Context(), fmt.Sprint(rule, ":", s.lastID)).Err())
		}
	}
}
