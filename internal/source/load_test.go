package source_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
)

const posts = `CREATE TABLE post (id INT PRIMARY KEY, author INT, title VARCHAR(20), score DECIMAL(5,1), KEY (author, score));
	INSERT INTO post VALUES (1, 1, 'a', 5), (2, 2, 'b', 1), (3, 1, 'c', 2), (4, 1, NULL, 2), (5, 2, 'e', NULL);
	CREATE TABLE author (id INT PRIMARY KEY, name VARCHAR(20)); INSERT INTO author VALUES (1, 'ann'), (2, 'bob')`

func TestExampleMapping(t *testing.T) {
	schema, err := os.ReadFile("../../examples/shop.sql")
	require.NoError(t, err)
	text, err := os.ReadFile("../../mapping.yaml")
	require.NoError(t, err)
	catalog, err := newFixture(t, string(schema)).source.Bind(t.Context(), parse(t, string(text)))
	require.NoError(t, err)
	for key, want := range map[string]string{
		"tb_member:id:7": `{"id":7,"username":"ann","createTime":"2020-05-01T09:30:00Z"}`,
		"member:2":       "id|2|username|cho|balance|0.00",
		"email:ann":      "ann@example.com",
		"email:dev":      absent,
		"mlist":          "3|2|1",
		"prices":         "24.90|Kettle|18.00|Teapot|6.50|Mug",
		"purchases:7":    `[{"name":"Kettle","quantity":1},{"name":"Mug","quantity":4}]`,
	} {
		plan, _ := catalog.Match(0, []byte(key))
		assert.Equal(t, []string{want}, load(t, plan, key))
	}
}

func TestCollections(t *testing.T) {
	f := newFixture(t, posts)
	for rule, want := range map[string][]string{
		"type: list, columns: id, where: title\u00a0IS\u00a0NULL":          {"4", absent, absent},
		`type: list, columns: id`:                                          {"1|3|4", "2|5", absent},
		`type: list, columns: id, order_by: score desc`:                    {"1|3|4", "2|5", absent},
		`type: list, columns: title, order_by: [id desc]`:                  {"c|a", "e|b", absent},
		`type: list, columns: [title as id], where: id < 4`:                {"a|c", "b", absent},
		`type: list, columns: [id, title], where: id > 3`:                  {`{"id":4,"title":null}`, `{"id":5,"title":"e"}`, absent},
		`type: set, columns: id, template: [$id], where: id = 1 OR id = 2`: {"[1]", "[2]", absent},
		`type: zset, columns: [title, score]`:                              {"5.0|a|2.0|c", "1.0|b", absent},
		`type: json_array, columns: id, order_by: id desc`:                 {`[{"id":4},{"id":3},{"id":1}]`, `[{"id":5},{"id":2}]`, "[]"},
		`type: json_array, columns: title, template: $title`:               {`["a","c",null]`, `["b","e"]`, "[]"},
		`type: list, columns: id, max_rows: 2`:                             {"error: rule r: a key has more than max_rows (2) rows", "2|5", absent},
	} {
		plan := f.plan(`key: "{author}", table: post, ` + rule)
		assert.Equal(t, want, load(t, plan, "1", "2", "3"), rule)
		assert.Equal(t, 1, queriesFor(t, plan, "1", "2", "3"), rule)
	}
}

func TestFieldRules(t *testing.T) {
	f := newFixture(t, posts)
	field := func(key, name string) source.Target { return source.Target{Key: key, Field: name, HasField: true} }
	for _, rows := range []string{`table: post, columns: title`, `depends_on: {}, sql: "SELECT title FROM post WHERE id = :id AND author = :author"`} {
		plan := f.plan(`key: "by:{author}", field: "p{id}", type: string, ` + rows)
		targets := []source.Target{field("by:1", "p1"), field("by:1", "p2"), field("by:1", "p4"), field("by:1", "p01"), field("by:1", ""), {Key: "by:3"}}
		assert.Equal(t, []string{"p1|a", absent, absent, absent, absent, absent}, loadTargets(t, plan, targets))
		results, queries := plan.Load(t.Context(), append(keys("by:1", "by:2"), field("by:2", "p5")))
		assert.ElementsMatch(t, []string{"p1", "a", "p3", "c"}, results[0].Items)
		assert.ElementsMatch(t, []string{"p2", "b", "p5", "e"}, results[1].Items)
		assert.Equal(t, []string{"p5", "e"}, results[2].Items)
		assert.Equal(t, 2, queries)
		assert.Contains(t, targetsOf(t, plan), field("by:2", "p5"))
	}
	assert.Equal(t, []string{`1|{"name":"ann"}|2|{"name":"bob"}`}, load(t, f.plan(`key: all, field: "{id}", type: json, table: author, columns: name`), "all"))
	twins := f.plan(`key: all, field: "{author}", type: string, table: post, columns: id`)
	const several = "error: rule r: several rows have the same key and field"
	assert.Equal(t, []string{several, several}, loadTargets(t, twins, []source.Target{{Key: "all"}, field("all", "1")}))
}

func TestSQLIsBatchedOnlyWhereThatIsSafe(t *testing.T) {
	f := newFixture(t, posts)
	for _, c := range []struct {
		kind, sql string
		queries   int
		want      []string
	}{
		{"list", "SELECT p.id FROM post p JOIN author a ON a.id = p.author WHERE a.id = :a ORDER BY p.score DESC", 1, []string{"1|3|4", "2|5", absent}},
		{"list", "select /*+ NO_ICP(post) */ id from post where id between 2 and 4 and :a = author order by 1;", 1, []string{"3|4", "2", absent}},
		{"json", "SELECT a.*, (SELECT count(*) FROM post WHERE author = a.id) n FROM author a WHERE id = :a", 1,
			[]string{`{"id":1,"name":"ann","n":3}`, `{"id":2,"name":"bob","n":2}`, absent}},
		{"string", "SELECT count(*) FROM post WHERE author = :a", 3, []string{"3", "2", "0"}},
		{"list", "SELECT id FROM post WHERE author = :a ORDER BY id DESC LIMIT 2", 3, []string{"4|3", "5|2", absent}},
		{"list", "SELECT id FROM post WHERE id = 5 OR id > 2 AND author = :a ORDER BY id", 3, []string{"3|4|5", "5", "5"}},
		{"list", "SELECT row_number() OVER (ORDER BY id) FROM post WHERE author = :a ORDER BY id", 3, []string{"1|2|3", "1|2", absent}},
		{"list", "SELECT DISTINCT author > 0 FROM post WHERE author = :a ORDER BY 1", 3, []string{"1", "1", absent}},
		{"list", "SELECT id FROM post WHERE author = :a + 1 ORDER BY id", 3, []string{"2|5", absent, absent}},
		{"list", "SELECT id FROM post ORDER BY id LIMIT :a", 3, []string{"1", "1|2", "1|2|3"}},
		{"string", "SELECT 10-:a", 3, []string{"9", "8", "7"}},
		{"list", "WITH mine AS (SELECT id FROM post WHERE author = :a) SELECT id FROM mine ORDER BY id", 3, []string{"1|3|4", "2|5", absent}},
		{"list", "(SELECT name FROM author WHERE id = :a) UNION (SELECT 'z') ORDER BY 1", 3, []string{"ann|z", "bob|z", "z"}},
	} {
		plan := f.plan(fmt.Sprintf(`key: "{a:int}", type: %s, sql: %q, depends_on: {}`, c.kind, c.sql))
		assert.Equal(t, c.want, load(t, plan, "1", "2", "3"), c.sql)
		assert.Equal(t, c.queries, queriesFor(t, plan, "1", "2", "3"), c.sql)
		assert.Equal(t, c.queries > 1, plan.MaxBatch() == 1, c.sql)
	}
	tooMany := f.plan(`key: "{a:int}", type: list, max_rows: 2, depends_on: {}, sql: "SELECT id FROM post WHERE author = :a ORDER BY id LIMIT 9"`)
	assert.Equal(t, []string{"error: rule r: a key has more than max_rows (2) rows", "2|5"}, load(t, tooMany, "1", "2"))
}

func TestExpiresAt(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, v INT, until DATETIME, seconds BIGINT, ms BIGINT);
		INSERT INTO t VALUES (1, 10, '2100-01-01', 4102444800, 4102444800000), (2, 20, '2001-01-01', 978307200, 978307200000),
			(3, 30, NULL, NULL, NULL), (4, 40, '2200-01-01', NULL, NULL)`)
	for _, rule := range []string{
		`table: t, columns: v, expires_at: until`, `table: t, columns: v, expires_at: seconds`, `table: t, columns: v, expires_at: ms`,
		`table: t, columns: [v, seconds + 0 as e], expires_at: e`, `sql: "SELECT until, v FROM t WHERE id = :id", depends_on: {}, expires_at: until`,
	} {
		results, _ := f.plan(`key: "{id}", type: string, time_zone: UTC, `+rule).Load(t.Context(), keys("1", "2", "3"))
		assert.Equal(t, []string{"10", absent, "30"}, []string{show(results[0]), show(results[1]), show(results[2])}, rule)
		assert.EqualValues(t, 4102444800, results[0].ExpiresAt.Unix(), rule)
		assert.Zero(t, results[2].ExpiresAt)
	}
	results, _ := f.plan(`key: all, type: list, table: t, columns: v, expires_at: until, time_zone: UTC`).Load(t.Context(), keys("all"))
	assert.Equal(t, "10|30|40", show(results[0]))
	assert.EqualValues(t, 4102444800, results[0].ExpiresAt.Unix())
}

func TestTimeoutLeavesNoQueryRunning(t *testing.T) {
	f := newFixture(t, posts)
	running := func() bool {
		var count int
		require.NoError(t, f.DB.QueryRow("SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO IS NOT NULL AND ID <> CONNECTION_ID()").Scan(&count))
		return count > 0
	}
	const endless = "(SELECT count(*) FROM post a, post b, post c, post d, post e, post f, post g, post h, post i, post j, post k, post l, post m, post n, post o " +
		"WHERE a.id+b.id+c.id+d.id+e.id+f.id+g.id+h.id+i.id+j.id+k.id+l.id+m.id+n.id+o.id > author.id)"
	for _, rule := range []string{
		`table: author, columns: name, where: "` + endless + ` > 0"`,
		`sql: "WITH w AS (SELECT 1) SELECT /*+ NO_ICP(author) */ ` + endless + ` AS n FROM author WHERE id = :id"`,
		`sql: "(SELECT ` + endless + ` AS n FROM author WHERE id = :id) UNION (SELECT 1)"`,
	} {
		results, _ := f.plan(`key: "{id}", type: string, timeout: 100ms, depends_on: {}, `+rule).Load(t.Context(), keys("1", "2"))
		for _, result := range results {
			assert.True(t, source.Unreachable(result.Err), "%v", result)
		}
		require.Eventually(t, func() bool { return !running() }, 10*time.Second, 20*time.Millisecond, rule)
	}

	plan := f.plan(`key: "{id}", type: string, table: author, columns: name, timeout: 100ms`)
	locker, err := f.DB.Conn(t.Context())
	require.NoError(t, err)
	defer locker.Close()
	_, err = locker.ExecContext(t.Context(), "LOCK TABLES author WRITE")
	require.NoError(t, err)
	defer func() { _, _ = locker.ExecContext(context.Background(), "UNLOCK TABLES") }()
	results, _ := plan.Load(t.Context(), keys("1"))
	assert.True(t, source.Unreachable(results[0].Err), "%v", results[0])
	require.Eventually(t, func() bool { return !running() }, 10*time.Second, 20*time.Millisecond)
}

func TestAPlanOutlivesDDLOrFails(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9)); INSERT INTO t VALUES (1, 2, '3')`)
	const rule = `key: "{id}", type: json, table: t, columns: "*"`
	table := f.plan(rule)
	star := f.plan(`key: "{id}", type: json, sql: "SELECT * FROM t WHERE id = :id", depends_on: {t: all}`)
	f.Exec(t, "ALTER TABLE t MODIFY b INT FIRST, MODIFY a VARCHAR(9), ADD c INT AFTER b")
	assert.Equal(t, []string{`{"id":1,"a":"2","b":3}`}, load(t, table, "1"))
	assert.Contains(t, load(t, star, "1")[0], "columns have changed")
	assert.Equal(t, []string{`{"b":3,"c":null,"id":1,"a":"2"}`}, load(t, f.plan(rule), "1"))
	assert.NotEqual(t, table.Fingerprint(), f.plan(rule).Fingerprint())
	assert.Equal(t, f.plan(rule+", ttl: 1d").Fingerprint(), f.plan(rule).Fingerprint())

	f.Exec(t, "ALTER TABLE t DROP a")
	results, queries := table.Load(t.Context(), keys("1", "2"))
	assert.ErrorContains(t, results[1].Err, "Unknown column 'a'")
	assert.False(t, source.Unreachable(results[1].Err))
	assert.Equal(t, 1, queries)
}

func TestEach(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), plain INT, KEY (name));
		INSERT INTO t SELECT n, CONCAT(IF(n % 2, 'x', 'X'), n DIV 6), n % 1000 FROM `+numbers+` WHERE n < 24000`)
	for rule, want := range map[string]int{
		`key: "{id}", table: t, columns: id, where: id >= 1000`:                                   23000,
		`key: "{name}", table: t, columns: id`:                                                    8000,
		`key: "{plain}", table: t, columns: id`:                                                   1000,
		`key: all, table: t, columns: id`:                                                         1,
		`key: "{p}", sql: "SELECT count(*) FROM t WHERE plain = :p", depends_on: {t: {p: plain}}`: 1000,
	} {
		targets := targetsOf(t, f.plan("type: set, "+rule))
		distinct := map[source.Target]bool{}
		for _, target := range targets {
			distinct[target] = true
		}
		assert.Equal(t, []int{want, want}, []int{len(targets), len(distinct)}, rule)
	}
	stop := errors.New("stop")
	visit := func([]source.Target) error { return stop }
	assert.Equal(t, stop, f.plan(`key: "{id}", type: string, table: t, columns: id`).Each(t.Context(), 10, visit))
	assert.ErrorIs(t, f.plan(`key: "{n}", type: string, sql: "SELECT :n", depends_on: {}`).Each(t.Context(), 10, visit), source.ErrNotEnumerable)
}

func TestLargeValuesShrinkTheBatch(t *testing.T) {
	plan := newFixture(t, posts).plan(`key: "{id}", type: string, table: post, columns: ["repeat(title, 1000000) as text"]`)
	assert.Equal(t, 500, plan.MaxBatch())
	assert.Equal(t, []string{strings.Repeat("a", 1000000)}, load(t, plan, "1"))
	assert.Less(t, plan.MaxBatch(), 10)
}

func TestExplain(t *testing.T) {
	f := newFixture(t, members)
	assert.Equal(t, "SELECT `id`, `m`.`name` AS _rt1 FROM `"+f.Name+"`.`m` WHERE `m`.`name` = 'o''neil' AND (id > 0) LIMIT 100001",
		f.plan(`key: "k:{name}", type: string, table: m, columns: id, where: id > 0`).Explain(source.Target{Key: "k:o'neil"}))
	assert.Equal(t, "SELECT count(*) FROM m WHERE id > 7",
		f.plan(`key: "{n:int}", type: string, sql: "SELECT count(*) FROM m WHERE id > :n", depends_on: {}`).Explain(source.Target{Key: "7"}))
}

func BenchmarkLoad(b *testing.B) {
	f := newFixture(b, `CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(40), email VARCHAR(60), balance DECIMAL(10,2), created DATETIME);
		INSERT INTO t SELECT n, CONCAT('member ', n), CONCAT('member', n, '@example.com'), n / 7, NOW() FROM `+numbers)
	targets := make([]source.Target, 100_000)
	for i := range targets {
		targets[i].Key = fmt.Sprint("m:", i*7919%len(targets))
	}
	for _, kind := range []mapping.Type{mapping.JSON, mapping.Hash} {
		for _, size := range []int{1, 25, 500} {
			plan := f.plan(`key: "m:{id}", table: t, columns: "*", type: ` + kind.String())
			b.Run(fmt.Sprintf("%s/batch=%d", kind, size), func(b *testing.B) {
				b.ReportAllocs()
				for at := 0; b.Loop(); at = (at + size) % len(targets) {
					if results, _ := plan.Load(b.Context(), targets[at:at+size]); len(results[0].Items) == 0 {
						b.Fatal(results[0].Err)
					}
				}
				b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "keys/s")
			})
		}
	}
}
