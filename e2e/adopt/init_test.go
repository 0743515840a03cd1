package adopt

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestInitWritesAWorkingMapping(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, strings.ReplaceAll(`
		CREATE TABLE member (id INT PRIMARY KEY, name TEXT, password_hash TEXT, apiKey TEXT, passenger TEXT, shipping TEXT);
		INSERT INTO member VALUES (1, 'ann', 'x', 'y', 'p', 's');
		CREATE TABLE "order items: {x}" ("order" INT, at DATETIME, code VARCHAR(9), "first, name" TEXT, "no" INT, "a""b${c}" INT, 名前 INT,
			PRIMARY KEY ("order", at, code));
		INSERT INTO "order items: {x}" VALUES (1, '2020-01-01', 'a:b', 'f', 2, 3, 4);
		CREATE TABLE tag (label VARCHAR(9) UNIQUE, n INT); INSERT INTO tag VALUES ('red', 5);
		CREATE TABLE log (line TEXT); CREATE TABLE reading (x DOUBLE PRIMARY KEY); CREATE TABLE secrets (token CHAR(9) PRIMARY KEY);
		CREATE VIEW names AS SELECT name FROM member`, `"`, "`"))
	written := testenv.Run(t, "init", "--mysql", db.DSN+"?time_zone=%27%2B08%3A00%27")
	require.Zero(t, written.Code, written.Stderr)
	for _, line := range []string{`time_zone: "+08:00"`, "secrets: password_hash, apiKey", "#   log: no primary", "#   reading: no primary", "#   names: a view", "#   secrets: every"} {
		assert.Contains(t, written.Stdout, line)
	}

	redis := testenv.NewRedis(t)
	checked := check(t, written.Stdout, "--strict", "--mysql", db.DSN, "--redis", redis.URL())
	require.Zero(t, checked.Code, checked)
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{Mapping: written.Stdout, Redis: redis.URL(), MySQL: db.DSN})
	for key, want := range map[string]string{
		"member:1": `{"id":1,"name":"ann","passenger":"p","shipping":"s"}`,
		"tag:red":  `{"label":"red","n":5}`,
		"order_items___x_:1:2020-01-01 00:00:00|a:b": `{"order":1,"at":"2019-12-31T16:00:00Z","code":"a:b","first, name":"f","no":2,"a` + "`" + `b${c}":3,"名前":4}`,
	} {
		assert.Equal(t, want, proxy.Client.Get(t.Context(), key).Val())
	}

	some := testenv.Run(t, "init", "--mysql", db.DSN, "--type", "hash", "tag")
	assert.Contains(t, some.Stdout, "type: hash")
	assert.NotContains(t, some.Stdout, "table: member")
	typo := testenv.Run(t, "init", "--mysql", db.DSN, "membr")
	assert.Equal(t, testenv.Output{Code: 1, Stderr: "readthrough: unknown table \"membr\"; did you mean \"member\"?\n"}, typo)
}
