package adopt

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func blocks(text, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestRecipes(t *testing.T) {
	page, err := os.ReadFile("../../docs/recipes.md")
	require.NoError(t, err)
	sections := strings.Split(string(page), "\n## ")
	more := map[string]func(*testing.T, *redis.Client){"A Go struct": decodesInGo, "A `{data": outlivesItsKey}
	for _, section := range sections[1:] {
		title, _, _ := strings.Cut(section, "\n")
		var also func(*testing.T, *redis.Client)
		for start, test := range more {
			if strings.HasPrefix(title, start) {
				also = test
				delete(more, start)
			}
		}
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			db := testenv.NewDatabase(t, blocks(sections[0], "sql")[0])
			const witness = "\n  witness: {key: 'witness:{id}', type: string, table: product, columns: stock}"
			proxy := testenv.NewProxy(t, testenv.ProxyOptions{Mapping: blocks(section, "yaml")[0] + witness, Redis: testenv.NewRedis(t).URL(), MySQL: db.DSN})
			replay(t, blocks(section, "console")[0], proxy.Client, db)
			if also != nil {
				also(t, proxy.Client)
			}
		})
	}
	require.Empty(t, more, "recipes that the page has lost")
}

// replay runs a transcript, in which "..." is a number.
func replay(t *testing.T, transcript string, client *redis.Client, db *testenv.Database) {
	reply := ""
	for line := range strings.SplitSeq(strings.TrimSpace(transcript), "\n") {
		if statement, ok := strings.CutPrefix(line, "mysql> "); ok {
			before := client.Get(t.Context(), "witness:1").Val()
			db.Exec(t, statement)
			eventually(t, "the change reaches the proxy", func() bool { return client.Get(t.Context(), "witness:1").Val() != before })
		} else if command, ok := strings.CutPrefix(line, "> "); ok {
			reply = do(t, client, command)
		} else {
			require.Regexp(t, "^"+strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, `\d+`)+"$", reply)
		}
	}
}

func do(t *testing.T, client redis.UniversalClient, command string) string {
	t.Helper()
	var args []any
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	reply, err := client.Do(t.Context(), args...).Result()
	if err != redis.Nil { //nolint:errorlint // go-redis never wraps it
		require.NoError(t, err, command)
	}
	return fmt.Sprint(reply)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, 30*time.Second, 10*time.Millisecond, what)
}

func decodesInGo(t *testing.T, client *redis.Client) {
	type User struct {
		ID         int64
		UserName   string
		Nickname   sql.NullString
		Active     bool
		CreateTime time.Time
	}
	for key, want := range map[string]User{
		"cache:user:id:7": {7, "ann", sql.NullString{}, true, time.Date(2020, 5, 1, 9, 30, 0, 0, time.UTC)},
		"cache:user:id:8": {8, "bob", sql.NullString{String: "Bobby", Valid: true}, false, time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		var got User
		decoder := json.NewDecoder(strings.NewReader(do(t, client, "GET "+key)))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&got))
		require.Equal(t, want, got)
	}
}

func outlivesItsKey(t *testing.T, client *redis.Client) {
	var envelope struct{ ExpireTime int64 }
	require.NoError(t, json.Unmarshal([]byte(do(t, client, "GET cache:product:1")), &envelope))
	left := client.PTTL(t.Context(), "cache:product:1").Val()
	require.Positive(t, left)
	require.Greater(t, envelope.ExpireTime, time.Now().Add(left).UnixMilli())
}
