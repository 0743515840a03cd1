//go:build clients

package clients

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

const examples = "../../examples"

// stage is the servers of one example, with a password on Redis.
type stage struct {
	t        *testing.T
	database *testenv.Database
	redis    *testenv.Redis
	proxy    *testenv.Proxy
}

func newStage(t *testing.T, example string, args ...string) *stage {
	t.Parallel()
	s := &stage{t: t, redis: testenv.NewRedis(t, testenv.RedisOptions{Password: "open-sesame"})}
	s.database = testenv.NewDatabase(t, s.file("schema.sql"))
	s.proxy = testenv.NewProxy(t, testenv.ProxyOptions{
		Mapping: s.file(example + "/mapping.yaml"), Redis: s.redis.URL(), MySQL: s.database.DSN, Password: s.redis.Password, Args: args,
	})
	return s
}

func (s *stage) file(name string) string {
	text, err := os.ReadFile(filepath.Join(examples, name))
	require.NoError(s.t, err)
	return string(text)
}

func (s *stage) java(args ...string) []string {
	require.NoError(s.t, javaExamples())
	classpath := examples + "/target/classes" + string(os.PathListSeparator) + examples + "/target/lib/*"
	return java(classpath, append([]string{"-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"}, args...)...)
}

func (s *stage) golang(folder string) []string {
	binary := filepath.Join(s.t.TempDir(), "example")
	require.NoError(s.t, once("go", "build", "-o", binary, filepath.Join(examples, folder))())
	return []string{binary}
}

// run runs a program against Redis or the proxy. It returns its output, and what it had to ask MySQL for.
func (s *stage) run(addr string, command []string) (output string, missed []string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	mysql := s.database.Server
	cmd.Env = append(os.Environ(), "REDIS_PORT="+portOf(s.t, addr), "REDIS_PASSWORD="+s.redis.Password, "MYSQL_DSN="+s.database.DSN,
		fmt.Sprintf("JDBC_URL=jdbc:mysql://root:%s@%s/%s?allowPublicKeyRetrieval=true", mysql.Password, mysql.Addr, s.database.Name))
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(s.t, cmd.Run(), &stderr)
	for _, match := range regexp.MustCompile("not in the cache: (.*)").FindAllStringSubmatch(stderr.String(), -1) {
		missed = append(missed, match[1])
	}
	return stdout.String(), missed
}

// direct requires the output of a program that talks to a cold Redis, and so has to use MySQL itself.
func (s *stage) direct(command []string, want string) {
	s.t.Helper()
	output, missed := s.run(s.redis.Addr, command)
	require.Equal(s.t, want, output)
	require.NotEmpty(s.t, missed)
}

// proxied requires the output of a program behind the proxy, and that it missed the absent rows only.
func (s *stage) proxied(command []string, want string, absent ...string) {
	s.t.Helper()
	output, missed := s.run(s.proxy.Addr, command)
	require.Equal(s.t, want, output)
	require.Equal(s.t, absent, missed)
}

func (s *stage) drop(keys ...string) {
	require.NoError(s.t, s.proxy.Client.Del(s.t.Context(), keys...).Err())
}

func (s *stage) queries() float64 { return s.proxy.Metric(s.t, "readthrough_mysql_queries_total") }

func TestMemberAsJSON(t *testing.T) {
	s := newStage(t, "memberjson")
	before, after := s.java("memberjson.Before", "1", "2", "404"), s.java("memberjson.After", "1", "2", "404")
	const want = `1 ann <ann@example.com>: 12.5 points, 100.10 money, joined 2020-05-01T09:30:00Z, last seen 2024-02-29T23:59:59Z
2 zoë <zoe@example.com>: 0.0 points, 0.00 money, joined 2020-06-01T00:00:00Z, last seen never
null
`
	keys := []string{"tb_member:id:1", "tb_member:id:2"}
	s.direct(before, want)
	theirs := s.redis.Client.MGet(t.Context(), keys...).Val()

	for _, step := range []func(){
		func() { s.proxied(before, want, "404") },
		func() { s.proxied(after, want) },
	} {
		s.drop(keys...)
		step()
		for i, ours := range s.redis.Client.MGet(t.Context(), keys...).Val() {
			require.JSONEq(t, theirs[i].(string), ours.(string), "the mapping gives what fastjson gave")
		}
	}
}

func TestMemberAsHash(t *testing.T) {
	s := newStage(t, "memberhash")
	before, after := s.java("memberhash.Before"), s.java("memberhash.After")
	const want = `1 ann <ann@example.com>: phone 555-0101, 100.10 money
2 zoë <zoe@example.com>: phone 555-0102, 0.00 money
3 cai <cai@example.com>: phone 555-0199, 7.00 money
`
	s.direct(before, regexp.MustCompile("<.*>").ReplaceAllString(want, "<null>"))
	s.proxied(after, want) // the hashes that lack an email are completed, and the edit stays

	for _, program := range [][]string{before, after} {
		s.drop("memberVO", "member:2", "member:3")
		queries := s.queries()
		s.proxied(program, want)
		require.EqualValues(t, 3, s.queries()-queries, "all the HGETs of one member cost one SELECT")
		require.Positive(t, s.redis.Client.TTL(t.Context(), "member:3").Val())
	}
}

const people = "3 cai, aged 31, has 999.99\n2 bob, aged 45, has 0.00\n1 ann, aged 24, has 10.50\n"

func TestListOfPeople(t *testing.T) {
	s := newStage(t, "personlist", "--binlog", "off") // so that only the app's DEL can freshen a key
	before, after := s.golang("personlist/before"), s.golang("personlist/after")
	s.direct(before, people)
	s.proxied(after, people)
	require.Zero(t, s.queries(), "what the app cached is served as it is")

	for _, program := range [][]string{before, after} {
		s.drop("mlist", "1", "2", "3")
		s.proxied(program, people)
	}
	s.proxied(append(before, "-birthday", "2"), strings.Replace(people, "45", "46", 1))
}

func TestListOfPeopleFollowsMySQL(t *testing.T) {
	s := newStage(t, "personlist", "--binlog", "required")
	after := s.golang("personlist/after")
	s.proxied(after, people)
	s.database.Exec(t, "UPDATE person SET age = 46 WHERE id = 2; INSERT INTO person VALUES (4, 'dee', 19, 1)")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		output, _ := s.run(s.proxy.Addr, after)
		assert.Equal(c, "4 dee, aged 19, has 1.00\n"+strings.Replace(people, "45", "46", 1), output)
	}, patience, 20*time.Millisecond)
}

func TestExpiringEntries(t *testing.T) {
	s := newStage(t, "expiring")
	program := func(class string) []string { return s.java("expiring."+class, "WELCOME", "FLASH", "BYGONE") }
	const want = "WELCOME takes off 10%\nFLASH takes off 40%\nBYGONE is not valid\n"

	s.proxied(program("Sweeper"), "WELCOME swept\nFLASH swept\nBYGONE swept\n")
	require.Zero(t, s.queries(), "the sweeper loads nothing")

	s.direct(program("Before"), want)
	s.drop("coupon:WELCOME", "coupon:FLASH")
	s.proxied(program("Before"), want, "BYGONE")
	s.drop("coupon:WELCOME", "coupon:FLASH")
	s.proxied(program("After"), want)
	require.InDelta(t, 55, s.redis.Client.TTL(t.Context(), "coupon:WELCOME").Val().Minutes(), 5, "the rule's ttl")
	require.InDelta(t, 15, s.redis.Client.TTL(t.Context(), "coupon:FLASH").Val().Minutes(), 5, "the row's own expiry")

	queries := s.queries()
	s.proxied(program("Sweeper"), "WELCOME kept\nFLASH kept\nBYGONE swept\n")
	require.Equal(t, queries, s.queries())
}
