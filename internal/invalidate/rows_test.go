package invalidate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/store"
	"readthrough/internal/testenv"
)

const (
	members = `CREATE TABLE member (id INT PRIMARY KEY, name VARCHAR(300), team INT, unmapped INT);
		INSERT INTO member VALUES (1, 'ann', 10, 0), (2, 'bob', 20, 0), (3, NULL, 20, 0);`
	memberRule = "member: {key: 'm:{id}', type: json, table: member, columns: [id, name]}"
	nameRule   = "name: {key: 'n:{name}', type: json, table: member, columns: [id, team]}"
	family     = `CREATE TABLE a (id INT PRIMARY KEY, note INT); INSERT INTO a VALUES (1, 0), (2, 0);
		CREATE TABLE b (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE c (id INT PRIMARY KEY, b INT, FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL);
		INSERT INTO b VALUES (1, 1), (2, 2); INSERT INTO c VALUES (1, 1), (2, 2);`
	familyRules = `b: {key: 'b:{id}', type: json, table: b, columns: [id, a]}
c: {key: 'c:{id}', type: json, table: c, columns: [id, b]}
bs: {key: 'bs:{a}', type: json_array, table: b, columns: [id], order_by: id}`
)

// Each case plants the keys of gone and kept, runs its SQL, and must be left with exactly those of kept.
func TestWhichKeysAChangeDrops(t *testing.T) {
	t.Parallel()
	compress := "SET binlog_transaction_compression = ON;"
	if testenv.SharedMySQL(t).MariaDB {
		compress = "SET GLOBAL log_bin_compress = ON;"
	}
	both := memberRule + "\n" + nameRule
	for name, test := range map[string]struct{ schema, rules, change, gone, kept string }{
		"insert, update and delete": {
			members, both, "INSERT INTO member VALUES (4, 'dan', 0, 0); UPDATE member SET team = 0 WHERE id = 1; DELETE FROM member WHERE id = 3",
			"m:4 n:dan n:ann m:3", "m:1 m:2 n:bob n: other",
		},
		"an update of the key column": {members, both, "UPDATE member SET name = 'amy' WHERE id = 1", "m:1 n:ann n:amy", "m:2 n:bob"},
		"a rollback":                  {members, both, "BEGIN; DELETE FROM member; ROLLBACK", "", "m:1 n:ann"},
		"an unmapped column":          {members, both, "UPDATE member SET unmapped = 1", "", "m:1 n:ann"},
		"a column in where": {
			members, "member: {key: 'm:{id}', type: json, table: member, columns: [id], where: unmapped = 0}",
			"UPDATE member SET unmapped = 1 WHERE id = 1", "m:1", "m:2",
		},
		"a minimal row image": {
			members, both, "SET binlog_row_image = MINIMAL; UPDATE member SET name = 'amy' WHERE id = 1", "m:1 n:ann n:amy n:bob", "m:2",
		},
		"compression": {members, memberRule, compress + "UPDATE member SET name = REPEAT('x', 290) WHERE id = 1", "m:1", "m:2"},
		"TRUNCATE":    {members, memberRule, "TRUNCATE member", "m:1 m:9", "m:01 m:x other"},
		"a cut-over by RENAME": {
			members + "CREATE TABLE _new LIKE member", memberRule, "RENAME TABLE member TO _old, _new TO member", "m:1 m:2", "other",
		},
		"DDL on another table": {members, memberRule, "CREATE TABLE _new LIKE member; ALTER TABLE _new ADD member INT; DROP TABLE _new", "", "m:1"},
		"DML as a statement, through a trigger": {
			members + "CREATE TABLE other (id INT); CREATE TRIGGER t AFTER INSERT ON other FOR EACH ROW DELETE FROM member WHERE id = NEW.id",
			memberRule, "SET binlog_format = STATEMENT; INSERT INTO other VALUES (1)", "m:1 m:2", "other",
		},
		"a redefined view": {
			members + "CREATE VIEW v AS SELECT id, name FROM member",
			"v: {key: 'v:{id}', type: json, table: v, columns: [id, name], depends_on: {member: {id: id}}}\n" + memberRule,
			"CREATE OR REPLACE VIEW v AS SELECT id, UPPER(name) AS name FROM member", "v:1 v:2", "m:1",
		},
		"depends_on": {
			members, `team: {key: 't:{n:int}', type: json_array, sql: 'SELECT name FROM member WHERE team = :n', depends_on: {member: {n: team}}}
all: {key: 'a:{n:int}', type: json_array, sql: 'SELECT name FROM member WHERE team > :n', depends_on: {member: all}}
count: {key: count, type: string, sql: 'SELECT COUNT(*) FROM member', depends_on: {member: all}}
never: {key: 'z:{n:int}', type: json_array, sql: 'SELECT name FROM member WHERE team = :n', depends_on: {}}`,
			"UPDATE member SET team = 30 WHERE id = 1", "t:10 t:30 a:1 a:2 count", "t:20 z:10",
		},
		"a cascade of deletes":                     {family, familyRules, "DELETE FROM a WHERE id = 1", "b:1 b:2 c:1 c:2 bs:1", "bs:2"},
		"a cascade of updates":                     {family, familyRules, "UPDATE a SET id = 5 WHERE id = 1", "b:1 b:2 bs:1 bs:5", "c:1 bs:2"},
		"a parent's change that does not cascade":  {family, familyRules, "UPDATE a SET note = 1; INSERT INTO a VALUES (3, 0)", "", "b:1 c:1 bs:1"},
		"a table with neither a key nor row locks": {"CREATE TABLE member (id INT, name TEXT) ENGINE=MyISAM", memberRule, "INSERT INTO member VALUES (1, 'a')", "m:1", "m:2"},
		"an earlier rule's key": {
			members, "first: {key: 'n:ann', type: string, table: member, columns: [team], where: id = 1, owner: redis}\n" + nameRule,
			"DELETE FROM member", "n:bob", "n:ann",
		},
		"shadow, and values that Redis owns": {
			members, `shadow: {key: 's:{id}', type: json, table: member, columns: [id], mode: shadow}
stock: {key: 'o:{id}', type: string, table: member, columns: [team], owner: redis}
opaque: {key: 'p:{id}', type: opaque, table: member}`,
			"DELETE FROM member WHERE id = 1; TRUNCATE member", "p:1 p:2", "s:1 s:2 o:1 o:2",
		},
		"more rows than are named one by one": {
			members + "CREATE TABLE n (i INT); INSERT INTO n VALUES " + tuples(320), memberRule,
			"INSERT INTO member (id) SELECT 10 + x.i * 320 + y.i FROM n x, n y", "m:1 m:50", "other",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, test.schema)
			f := r.start(test.rules)
			r.plant(strings.Fields(test.gone + " " + test.kept)...)
			r.Exec(t, test.change)
			require.NoError(t, f.stop())
			r.settle(test.rules)
			require.ElementsMatch(t, strings.Fields(test.kept), r.keys())
		})
	}
}

// MariaDB logs these deletions as updates, or as statements. MySQL has no such tables, and gets plain ones.
func TestADeleteFromASystemVersionedTable(t *testing.T) {
	t.Parallel()
	const (
		period = `, since %s GENERATED ALWAYS AS ROW START, till %[1]s GENERATED ALWAYS AS ROW END, PERIOD FOR SYSTEM_TIME (since, till)`
		rules  = `a: {key: 'a:{id}', type: json, table: a, columns: [id]}
bs: {key: 'bs:{a}', type: json_array, table: b, columns: [id], order_by: id}`
	)
	for name, test := range map[string]struct{ columns, kept string }{
		"a hidden period":          {"", "a:2 bs:2"},
		"a declared period":        {fmt.Sprintf(period, "TIMESTAMP(6)"), "a:2 bs:2"},
		"a period of transactions": {fmt.Sprintf(period, "BIGINT UNSIGNED"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			table := "CREATE TABLE a (id INT PRIMARY KEY" + test.columns + ") WITH SYSTEM VERSIONING;"
			if !testenv.SharedMySQL(t).MariaDB {
				table, test.kept = "CREATE TABLE a (id INT PRIMARY KEY);", "a:2 bs:2"
			}
			r := newRig(t, table+`CREATE TABLE b (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE);
				INSERT INTO a (id) VALUES (1), (2); INSERT INTO b VALUES (1, 1), (2, 2)`)
			f := r.start(rules)
			r.plant("a:1", "a:2", "bs:1", "bs:2")
			r.Exec(t, "DELETE FROM a WHERE id = 1")
			require.NoError(t, f.stop())
			r.settle(rules)
			require.ElementsMatch(t, strings.Fields(test.kept), r.keys())
		})
	}
}

func tuples(count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d)", i)
	}
	return strings.Join(rows, ",")
}

// The key that a change drops is the one under which the row loads, and no sweep makes up for a wrong one.
func TestKeysAreSpelledAsSelectSpellsThem(t *testing.T) {
	t.Parallel()
	columns := []struct{ definition, value, key string }{
		{"TINYINT UNSIGNED", "255", "255"},
		{"SMALLINT UNSIGNED", "65535", "65535"},
		{"MEDIUMINT UNSIGNED", "16777215", "16777215"},
		{"MEDIUMINT", "-8388608", "-8388608"},
		{"INT(12) UNSIGNED ZEROFILL", "4294967295", "4294967295"},
		{"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"},
		{"BIGINT", "-9223372036854775808", "-9223372036854775808"},
		{"DECIMAL(20,4)", "-0.5", "-0.5000"},
		{"DECIMAL(30,0)", "1000000000000000001", "1000000000000000001"},
		{"BIT(64)", "18446744073709551615", "18446744073709551615"},
		{"YEAR", "2020", "2020"},
		{"ENUM('a', 'it''s', 'b,c')", "'it''s'", "it's"},
		{"SET('a', 'b', 'c')", "'c,a'", "a,c"},
		{"BINARY(16)", "X'ff01'", "\xff\x01" + strings.Repeat("\x00", 14)},
		{"VARBINARY(16)", "X'ff00'", "\xff\x00"},
		{"CHAR(100)", "'é '", "é"},
		{"VARCHAR(100)", "'😀 '", "😀 "},
		{"VARCHAR(10) CHARSET latin1", "'é€'", "é€"},
		{"VARCHAR(10) CHARSET gbk", "'汉字'", "汉字"},
		{"CHAR(10) CHARSET utf16", "'ab'", "ab"},
		{"DATE", "'2020-02-29'", "2020-02-29"},
		{"DATETIME(3)", "'2020-02-29 01:02:03.4'", "2020-02-29 01:02:03.400"},
		{"TIMESTAMP(2)", "'2020-02-29 01:02:03'", "2020-02-29 01:02:03.00"},
	}
	if testenv.SharedMySQL(t).MariaDB {
		for _, uuid := range []string{"123e4567-e89b-12d3-a456-426655440000", "123e4567-e89b-42d3-a456-426655440001"} {
			columns = append(columns, struct{ definition, value, key string }{"UUID", "'" + uuid + "'", uuid})
		}
	}
	var schema, rules, changes, keys []string
	for i, column := range columns {
		schema = append(schema, fmt.Sprintf("CREATE TABLE t%d (k %s NOT NULL PRIMARY KEY, v INT)", i, column.definition))
		rules = append(rules, fmt.Sprintf("r%d: {key: '%[1]d:{k}', type: string, table: t%[1]d, columns: [v]}", i))
		changes = append(changes, fmt.Sprintf("INSERT INTO t%d VALUES (%s, 7)", i, column.value))
		keys = append(keys, fmt.Sprintf("%d:%s", i, column.key))
	}
	r := newRig(t, strings.Join(schema, ";"))
	f := r.start(strings.Join(rules, "\n"))
	r.plant(keys...)
	r.Exec(t, strings.Join(changes, ";"))
	r.awaitKeys()
	require.Zero(t, f.count("sweeps_total"))
	for i, plan := range f.Catalog().Plans {
		results, _ := plan.Load(t.Context(), targets(keys[i]))
		require.Equal(t, []string{"7"}, results[0].Items, columns[i].definition)
	}
}

func TestFieldsNotesAndForeignTypes(t *testing.T) {
	t.Parallel()
	r := newRig(t, members)
	rules := memberRule + `
fields: {key: 'team:{team}', field: '{id}', type: json, table: member, columns: [name]}
stock: {key: 'o:{id}', type: string, table: member, columns: [team], owner: redis}
hash: {key: 'h:{id}', type: hash, table: member, columns: [name]}`
	f := r.start(rules)
	r.do("HSET", "team:20", "2", "x", "3", "x")
	r.do("HSET", store.NoteKey("team:20"), "*", "C", "f2", "L", "f9", "A")
	r.do("RPUSH", "m:2", "not a string, so not the rule's")
	r.do("MSET", store.NoteKey("m:4"), "A", store.NoteKey("m:9"), "L", store.NoteKey("o:4"), "A", store.NoteKey("o:2"), "E", store.NoteKey("x"), "A")
	notes := func() any { return r.do("KEYS", store.Prefix+"n:*") }

	r.Exec(t, "UPDATE member SET name = 'bo', team = team WHERE id = 2; INSERT INTO member VALUES (4, 'dan', 0, 0)")
	require.NoError(t, f.stop())
	r.settle(rules)
	require.Equal(t, []any{"3"}, r.do("HKEYS", "team:20"))
	require.Equal(t, []any{"f9"}, r.do("HKEYS", store.NoteKey("team:20")))
	require.ElementsMatch(t, []string{store.NoteKey("team:20"), store.NoteKey("m:9"), store.NoteKey("o:2"), store.NoteKey("x")}, notes())
	require.ElementsMatch(t, []string{store.ChangedKey("h:2"), store.ChangedKey("h:4")}, r.do("KEYS", store.Prefix+"c:*"))

	r.Exec(t, "TRUNCATE member")
	r.settle(rules)
	require.Equal(t, []string{"m:2"}, r.keys())
	require.ElementsMatch(t, []string{store.NoteKey("o:2"), store.NoteKey("x")}, notes())
}

func TestReorderedColumnsAreNeverMisread(t *testing.T) {
	t.Parallel()
	const reorder = "ALTER TABLE member MODIFY team INT FIRST;" // as an integer, it passes for id
	for name, unlogged := range map[string]string{"logged": reorder, "unlogged": "SET sql_log_bin = 0;" + reorder + "SET sql_log_bin = 1;"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "CREATE TABLE member (id INT PRIMARY KEY, team INT, name INT); INSERT INTO member VALUES (1, 10, 0)")
			r.start(memberRule)
			r.Exec(t, unlogged)
			for range 3 { // the first round may be the sweep's doing
				r.plant("m:1")
				r.Exec(t, "UPDATE member SET name = name + 1")
				r.awaitKeys()
			}
		})
	}
	t.Run("between the event and its reading", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, members)
		r.settle(memberRule)
		r.plant("m:1")
		r.Exec(t, "UPDATE member SET name = 'amy' WHERE id = 1;"+reorder)
		r.settle(memberRule)
		require.Empty(t, r.keys())
	})
}

func TestAColumnThatTheUserCannotSeeIsNotTakenForTheKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, "CREATE TABLE member (secret INT, id INT PRIMARY KEY, name INT); INSERT INTO member VALUES (99, 1, 0)")
	r.connectWith(replication, "SELECT (id, name) ON member")
	r.start(memberRule)
	r.plant("m:1")
	r.Exec(t, "UPDATE member SET name = 2")
	r.awaitKeys()
}

// MySQL puts it first, and can be set to leave it out of information_schema. MariaDB has none.
func TestAGeneratedPrimaryKeyIsNotTakenForTheKey(t *testing.T) {
	t.Parallel()
	server := testenv.NewMySQL(t, "--loose-sql-generate-invisible-primary-key=ON", "--loose-show-gipk-in-create-table-and-information-schema=OFF")
	db := server.NewDatabase(t, "CREATE TABLE member (id BIGINT, name BIGINT, KEY (id)); INSERT INTO member VALUES (7, 0), (8, 0)")
	r := &rig{Database: db, t: t, redis: testenv.NewRedis(t)}
	r.connectWith(replication, "SELECT ON member")
	r.start(memberRule)
	r.plant("m:7", "m:8")
	r.Exec(t, "UPDATE member SET name = 2 WHERE id = 7")
	r.awaitKeys("m:8")
}

func TestTheLeastGrantsSeeCascades(t *testing.T) {
	t.Parallel()
	r := newRig(t, family)
	r.connectWith(replication, "SELECT ON b", "SELECT ON c")
	r.start(familyRules)
	r.plant("b:1", "c:1")
	r.Exec(t, "DELETE FROM a WHERE id = 1")
	r.awaitKeys()
}
