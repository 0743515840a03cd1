package source_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/source"
	"readthrough/internal/testenv"
)

func TestEveryColumnType(t *testing.T) {
	const point = "\x00\x00\x00\x00\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0?\x00\x00\x00\x00\x00\x00\x00@"
	types := []struct {
		column, literal, plain, json string // json "" is plain as it is, and `"` is plain quoted
		key                          string // "" is plain, and "-" cannot be a key
	}{
		{"TINYINT", "-128", "-128", "", ""},
		{"BOOLEAN", "2", "2", "", ""},
		{"TINYINT UNSIGNED", "255", "255", "", ""},
		{"SMALLINT", "-32768", "-32768", "", ""},
		{"MEDIUMINT UNSIGNED", "16777215", "16777215", "", ""},
		{"INT", "-2147483648", "-2147483648", "", ""},
		{"INT(8) ZEROFILL", "42", "42", "", ""},
		{"BIGINT", "9007199254740993", "9007199254740993", "", ""},
		{"BIGINT", "-9223372036854775808", "-9223372036854775808", "", ""},
		{"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615", "", ""},
		{"DECIMAL(38,19)", "1234567890123456789.1234567890123456789", "1234567890123456789.1234567890123456789", "", ""},
		{"DECIMAL(10,2)", "-0.5", "-0.50", "", ""},
		{"DECIMAL(8,2) ZEROFILL", "0.5", "0.50", "", ""},
		{"DECIMAL(8,0) ZEROFILL", "0", "0", "", ""},
		{"FLOAT", "1.2345678", "1.23457", "", "-"},
		{"DOUBLE", "0.1e0 + 0.2e0", "0.30000000000000004", "", "-"},
		{"DOUBLE", "1e300", "1e+300", "", "-"},
		{"DOUBLE", "-1.5e-7", "-1.5e-7", "", "-"},
		{"DOUBLE", "123456789012", "123456789012", "", "-"},
		{"BIT(1)", "1", "1", "", ""},
		{"BIT(64)", "0xFFFFFFFFFFFFFFFE", "18446744073709551614", "", ""},
		{"YEAR", "2024", "2024", "", ""},
		{"DATE", "'2020-02-29'", "2020-02-29", `"`, ""},
		{"DATE", "'0000-00-00'", "0000-00-00", `"`, "-"},
		{"TIME", "'-838:59:59'", "-838:59:59", `"`, ""},
		{"TIME(3)", "'01:02:03.4'", "01:02:03.400", `"`, ""},
		{"DATETIME", "'2020-05-01 17:30:00'", "2020-05-01T09:30:00Z", `"`, "2020-05-01 17:30:00"},
		{"DATETIME(6)", "'9999-12-31 23:59:59.999999'", "9999-12-31T15:59:59.999999Z", `"`, "9999-12-31 23:59:59.999999"},
		{"DATETIME", "'0000-00-00 00:00:00'", absent, "null", "-"},
		{"DATETIME", "'2020-00-10 00:00:00'", absent, "null", "-"},
		{"TIMESTAMP(3) NULL", "FROM_UNIXTIME(1588325400.25)", "2020-05-01T09:30:00.250Z", `"`, "2020-05-01 17:30:00.250"},
		{"TIMESTAMP NULL", "0", absent, "null", "-"},
		{"CHAR(8)", "'ab  '", "ab", `"`, ""},
		{"VARCHAR(20)", "'ab  '", "ab  ", `"`, ""},
		{"VARCHAR(20)", "''", "", `"`, ""},
		{"VARCHAR(20)", "'null'", "null", `"`, ""},
		{"VARCHAR(20)", "NULL", absent, "null", "-"},
		{"VARCHAR(20)", `'<é😀\\"''\n\0'`, "<é😀\\\"'\n\x00", `"<é😀\\\"'\n\u0000"`, ""},
		{"VARCHAR(20) COLLATE utf8mb4_bin", "'Ab'", "Ab", `"`, ""},
		{"VARCHAR(20) CHARSET latin1", "'café'", "café", `"`, ""},
		{"VARCHAR(20) CHARSET gbk", "'中文'", "中文", `"`, ""},
		{"VARCHAR(20) CHARSET utf16", "'中文'", "中文", `"`, ""},
		{"TINYTEXT", "'t'", "t", `"`, ""},
		{"TEXT", "'t'", "t", `"`, ""},
		{"MEDIUMTEXT", "'t'", "t", `"`, ""},
		{"LONGTEXT COLLATE utf8mb4_bin", "'[1]'", "[1]", `"`, ""},
		{"ENUM('a','it''s')", "2", "it's", `"`, ""},
		{"SET('a','b','c')", "'c,a'", "a,c", `"`, ""},
		{"BINARY(4)", "0xFF00", "\xff\x00\x00\x00", `"/wAAAA=="`, ""},
		{"VARBINARY(4)", "0x27FF5C", "'\xff\\", `"J/9c"`, ""},
		{"TINYBLOB", "0xFF", "\xff", `"/w=="`, ""},
		{"BLOB", "''", "", `"`, ""},
		{"MEDIUMBLOB", "0xFF", "\xff", `"/w=="`, ""},
		{"LONGBLOB", "0xFF", "\xff", `"/w=="`, ""},
		{"JSON", `'{"a": [1, "x y"], "b": 9007199254740993}'`, `{"a": [1, "x y"], "b": 9007199254740993}`, `{"a":[1,"x y"],"b":9007199254740993}`, "-"},
		{"JSON", `'"text"'`, `"text"`, "", "-"},
		{"POINT", "POINT(1, 2)", point, `"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="`, ""},
	}
	if testenv.SharedMySQL(t).MariaDB {
		text := types[0]
		text.json = `"`
		for column, value := range map[string]string{"UUID": "123e4567-e89b-12d3-a456-426655440000", "INET6": "2001:db8::1", "INET4": "192.0.2.1"} {
			text.column, text.literal, text.plain = column, "'"+value+"'", value
			types = append(types, text)
		}
	}
	var columns, literals []string
	for i, c := range types {
		columns, literals = append(columns, fmt.Sprintf("c%d %s", i, c.column)), append(literals, c.literal)
	}
	values := strings.Join(literals, ",")
	f := newFixture(t, `SET sql_mode = '', time_zone = '+08:00'; CREATE TABLE t (id INT PRIMARY KEY, `+strings.Join(columns, ",")+`) CHARSET utf8mb4;
		INSERT INTO t VALUES (1, `+values+`); INSERT INTO t (id) VALUES (2); SET sql_mode = DEFAULT, time_zone = DEFAULT`)
	// The options that an app's own DSN often has must change nothing.
	f = f.with("time_zone=%27%2B08%3A00%27&parseTime=true&charset=latin1&loc=Asia%2FTokyo&columnsWithAlias=true")

	var rules strings.Builder
	for i, c := range types {
		fmt.Fprintf(&rules, `
  plain%[1]d: {key: "{id}", type: string, table: t, columns: [c%[1]d]}
  json%[1]d: {key: "{id}", type: json, table: t, columns: [c%[1]d as v]}
  merged%[1]d: {key: "{id:int}", type: json, sql: "SELECT c%[1]d AS v FROM t WHERE id = :id", depends_on: {}}
  single%[1]d: {key: "{id:int}", type: json, sql: "SELECT t.c%[1]d v FROM t WHERE id = :id LIMIT 1", depends_on: {}}`, i)
		if c.key != "-" {
			fmt.Fprintf(&rules, "\n  key%[1]d: {key: 'k:{c%[1]d}', type: string, table: t, columns: [id]}", i)
		}
	}
	catalog, err := f.source.Bind(t.Context(), parse(t, "defaults: {timeout: 30s}\nrules:"+rules.String()))
	require.NoError(t, err)
	plans := map[string]*source.Plan{}
	for _, plan := range catalog.Plans {
		plans[plan.Name] = plan
	}
	for i, c := range types {
		t.Run(c.column, func(t *testing.T) {
			plan := func(name string) *source.Plan { return plans[fmt.Sprint(name, i)] }
			assert.Equal(t, []string{c.plain, absent}, load(t, plan("plain"), "1", "2"))
			member := map[string]string{"": c.plain, `"`: `"` + c.plain + `"`}[c.json]
			if len(c.json) > 1 {
				member = c.json
			}
			for _, name := range []string{"json", "merged", "single"} {
				assert.Equal(t, []string{`{"v":` + member + `}`, `{"v":null}`, absent}, load(t, plan(name), "1", "2", "3"), name)
			}
			if key := "k:" + c.key; c.key != "-" {
				if c.key == "" {
					key += c.plain
				}
				others := []string{key + " ", key + "0", "k:😀", "k:\xff\xfe", "k:2020-02-30", "k:99:99:99", "k:1000-01-01 00:00:00", "k:3"}
				got := load(t, plan("key"), append(others, key)...)
				assert.Equal(t, []string{absent, absent, absent, absent, absent, absent, absent, absent, "1"}, got)
				assert.Equal(t, keys(key), targetsOf(t, plan("key")))
			}
		})
	}
}

func TestTimeFormatsAndZones(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, d DATETIME(3), ts TIMESTAMP NULL, day DATE);
		INSERT INTO t VALUES (1, '2020-07-01 12:00:00.5', FROM_UNIXTIME(1593604800), '2020-07-01'), (2, '9999-12-31 23:59:59', NULL, NULL)`)
	f = f.with("time_zone=%27%2B08%3A00%27")
	for settings, want := range map[string]string{
		"":                                              `{"d":"2020-07-01T04:00:00.500Z","ts":"2020-07-01T12:00:00Z","day":"2020-07-01"}`,
		"time_zone: Europe/Paris":                       `{"d":"2020-07-01T10:00:00.500Z","ts":"2020-07-01T12:00:00Z","day":"2020-07-01"}`,
		"time_zone: UTC, time_format: unix":             `{"d":1593604800,"ts":1593604800,"day":"2020-07-01"}`,
		"time_zone: UTC, time_format: unix_ms":          `{"d":1593604800500,"ts":1593604800000,"day":"2020-07-01"}`,
		"time_format: mysql":                            `{"d":"2020-07-01 12:00:00.500","ts":"2020-07-01 20:00:00","day":"2020-07-01"}`,
		"time_format: mysql, time_zone: -05:00":         `{"d":"2020-07-01 12:00:00.500","ts":"2020-07-01 07:00:00","day":"2020-07-01"}`,
		"time_zone: UTC, encode: {day: unix, d: mysql}": `{"d":"2020-07-01 12:00:00.500","ts":"2020-07-01T12:00:00Z","day":1593561600}`,
	} {
		assert.Equal(t, want, load(t, f.plan(`key: "{id}", type: json, table: t, columns: [d, ts, day], `+settings), "1")[0], settings)
	}
	assert.Equal(t, "9999-12-31T23:59:59.000-05:00", load(t, f.plan(`key: "{id}", type: string, table: t, columns: d, time_zone: -05:00`), "2")[0])
}

func TestSystemZoneWithDaylightSaving(t *testing.T) {
	testenv.SharedMySQL(t) // must not inherit the zone
	t.Setenv("TZ", "CST6CDT,M3.2.0,M11.1.0")
	// Clocks went back at 07:00 UTC, so rows 1 and 2 both read 01:30.
	database := testenv.NewMySQL(t, "--default-time-zone=SYSTEM").NewDatabase(t, `SET time_zone = '+00:00';
		CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP NULL, d DATETIME);
		INSERT INTO t VALUES (1, '2021-11-07 06:30:00', '2021-03-14 01:59:59'), (2, '2021-11-07 07:30:00', '2021-03-14 03:00:00')`)
	f := &fixture{Database: database, t: t, source: open(t, database.DSN)}
	plan := f.plan(`key: "{id}", type: hash, table: t, columns: [ts, d]`)
	want := []string{"ts|2021-11-07T06:30:00Z|d|2021-03-14T07:59:59Z", "ts|2021-11-07T07:30:00Z|d|2021-03-14T08:00:00Z"}
	require.Equal(t, want, load(t, plan, "1", "2"))
	start, _ := time.Date(2021, 7, 1, 0, 0, 0, 0, plan.SessionZone).ZoneBounds()
	require.Equal(t, "2021-03-14T08:00:00Z", start.UTC().Format(time.RFC3339))

	// New sessions stay in the zone that the plan was bound in, and ignore other risky defaults.
	database.Exec(t, `SET GLOBAL time_zone = '+03:00', GLOBAL autocommit = 0, GLOBAL sql_select_limit = 1; SET GLOBAL TRANSACTION ISOLATION LEVEL READ UNCOMMITTED`)
	f.source.SQL().SetMaxIdleConns(0)
	writer, err := database.DB.Begin()
	require.NoError(t, err)
	defer func() { _ = writer.Rollback() }()
	_, err = writer.Exec("UPDATE t SET d = NULL")
	require.NoError(t, err)
	require.Equal(t, want, load(t, plan, "1", "2"))
	require.Equal(t, []string{"2021-11-07 01:30:00"}, load(t, f.plan(`key: "{id}", type: string, table: t, columns: ts, time_format: mysql`), "1"))
	require.Equal(t, []string{"1|2"}, load(t, f.plan(`key: all, type: list, sql: SELECT id FROM t ORDER BY id, depends_on: {}`), "all"))
}

func TestFormats(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id BIGINT PRIMARY KEY, first_name VARCHAR(20), NICK_NAME VARCHAR(20), `order` INT, flag CHAR(1), "+
		`doc TEXT, uid BINARY(16), at DATETIME);
		INSERT INTO t VALUES (1, 'A"n', NULL, 0, 'Y', '{"a": 1}', 0x123e4567e89b12d3a456426655440000, '2020-05-01 09:30:00')`)
	for _, c := range [][2]string{
		{`type: json, columns: [first_name, NICK_NAME, order], names: camel`, `{"firstName":"A\"n","nickName":null,"order":0}`},
		{`type: json, columns: [id as _id, first_name], names: pascal`, `{"_Id":1,"FirstName":"A\"n"}`},
		{`type: json, columns: [nick_name, id, nick_name as n], omit_null: true`, `{"id":1}`},
		{`type: json, columns: "id, order as key, id as @id"`, `{"id":1,"key":0,"@id":1}`},
		{`type: json, columns: [id = 1 as enabled, "concat(flag, ', ', id) as label"], encode: {enabled: bool}`, `{"enabled":true,"label":"Y, 1"}`},
		{`type: json, columns: [id, order, flag, doc], encode: {id: string, order: bool, flag: bool, doc: raw}`, `{"id":"1","order":false,"flag":true,"doc":{"a":1}}`},
		{`type: json, columns: [uid, uid as h, flag], encode: {uid: uuid, h: hex, flag: base64}`,
			`{"uid":"123e4567-e89b-12d3-a456-426655440000","h":"123e4567e89b12d3a456426655440000","flag":"WQ=="}`},
		{`type: json, columns: [flag, nick_name, id, at], encode: {flag: sql_null, nick_name: sql_null, id: sql_null, at: sql_null}`,
			`{"flag":{"String":"Y","Valid":true},"nick_name":{"String":"","Valid":false},"id":{"Int64":1,"Valid":true},"at":{"Time":"2020-05-01T09:30:00Z","Valid":true}}`},
		{`type: json, columns: ["json_object('k', id) as j", "'12.5' as n"], encode: {n: number}`, `{"j":{"k":1},"n":12.5}`},
		{`type: string, columns: first_name, encode: {first_name: json}`, `"A\"n"`},
		{`type: hash, columns: [id, first_name as firstName, nick_name, order], encode: {firstName: json, order: bool}`, `id|1|firstName|"A\"n"|order|false`},
		{`type: json, columns: [id, at as created], time_format: unix_ms, template: ["com.shop.User", {id: $id, at: [java.util.Date, $created]}]`,
			`["com.shop.User",{"id":1,"at":["java.util.Date",1588325400000]}]`},
		{`type: json, columns: [id, nick_name], omit_null: true, template: {z: 1.50, data: $*, "@c": $$x, $*: , l: [$nick_name, null, true, "1"], e: {}}`,
			`{"z":1.50,"data":{"id":1},"@c":"$x","id":1,"l":[null,null,true,"1"],"e":{}}`},
		{`type: string, columns: first_name, encode: {first_name: bool}`, `error: rule r: encode column first_name as bool: a value is neither true nor false`},
		{`type: json, columns: first_name, encode: {first_name: raw}`, `error: rule r: column first_name: a value is not valid JSON`},
	} {
		assert.Equal(t, []string{c[1], absent}, load(t, f.plan(`key: "{id}", table: t, time_zone: UTC, `+c[0]), "1", "2"), c[0])
	}
}
