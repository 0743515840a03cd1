package mapping

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func everything(t testing.TB) string {
	text, err := os.ReadFile("testdata/everything.yaml")
	require.NoError(t, err)
	return string(text)
}

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	file, err := Parse("mapping.yaml", []byte(text))
	require.NoError(t, err)
	return file
}

func TestEverySetting(t *testing.T) {
	file := mustParse(t, everything(t))
	member, stock, cast := *file.Rules[0], file.Rules[1], file.Rules[2]
	assert.Equal(t, "Asia/Shanghai", member.TimeZone.String())
	assert.Equal(t, 16, member.LineOf("where"))
	assert.Equal(t, Rule{
		Name: "member", Line: 11, Type: JSON, DB: 2, TTL: 36 * time.Hour, Timeout: 2 * time.Second, HotStaleness: 10 * time.Millisecond,
		MaxRows: 20, Shadow: true, MissOnError: true, Table: TableName{"shop", "tb.member"}, Columns: []Column{{"id", 3}, {"create_time as créé", 3}},
		Where: "deleted_at IS NULL", ExpiresAt: "valid_until", Names: "camel", Encode: []Encoding{{"id", "string", 18}}, TimeFormat: "unix_ms",
		OmitNull: true, Key: member.Key, Template: member.Template, TimeZone: member.TimeZone, lines: member.lines,
	}, member)
	assert.True(t, stock.OwnedByRedis && stock.Hot)
	assert.Zero(t, stock.TTL)
	assert.Zero(t, cast.TTL)
	assert.Equal(t, []string{"string", "hash", "string"}, []string{member.RedisType(), stock.RedisType(), cast.RedisType()})
	assert.Equal(t, []Dependency{{TableName{Name: "film_actor"}, map[string]string{"id": "film_id"}, 47}, {TableName{Name: "actor"}, nil, 48}}, cast.DependsOn)
	assert.Equal(t, []*Job{{Name: "ages", Line: 51, Keys: "person:*", DB: 1, Trigger: "sync", Steps: []Step{
		{Op: "filter", Arg: "int(value.age) > 0", Line: 56},
		{Op: "groupby", Options: map[string]string{"key": "value.age", "initial": "0"}, Line: 57},
		{Op: "count", Line: 58},
	}}}, file.Jobs)
	assert.Empty(t, mustParse(t, "rules: {}").Rules)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	text := everything(t)
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	for name, variant := range map[string]string{
		"BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"no last newline": strings.TrimSpace(text), "empty second document": text + "---\n", "tab after a colon": strings.ReplaceAll(text, "type: ", "type:\t"),
		"letter case of values": strings.NewReplacer(": json", ": JSON", ": true", ": Yes", ": none", ": None").Replace(text),
		"unquoted key":          strings.ReplaceAll(text, `"member:{id}"`, "member:{id}"),
	} {
		assert.Equal(t, mustParse(t, text), mustParse(t, variant), name)
	}
}

func TestMistakesGiveLineAndFix(t *testing.T) {
	const rule = "rules:\n  r:\n    type: json\n    table: t\n    columns: [id]\n    key: k\n"
	edit := func(old, text string) string {
		return strings.Replace(rule, old, text, 1) + "    hot: true\n\n# the end\n"
	}
	add := func(line string) string { return edit("key: k\n", "key: k\n    "+line+"\n") }
	for text, want := range map[string]string{
		"":                                        `1: the file is empty; write "rules: {}"`,
		"```yaml\n" + rule:                        `1: this line is a Markdown fence`,
		edit("type: ", "type:\u00a0"):             `3: mapping values are not allowed in this context; check this line's indentation, and that it reads "name: value" (this line has a no-break space`,
		"defaults: {}":                            `1: no "rules:" section`,
		"rules: {}\n---\nrules: {}":               `3: a second YAML document`,
		edit("rules", "Rules"):                    `1: unknown section "Rules"; did you mean "rules"?`,
		"rules:\n  - key: k":                      `1: rules must hold "name: value" lines`,
		edit("    table", "\ttable"):              `4: this line is indented with a tab; use spaces`,
		edit("    table", "   table"):             `4: did not find expected key; check this line's indentation`,
		edit("    table", "     table"):           `4: mapping values are not allowed in this context; check this line's indentation`,
		edit("table: t", "table:t"):               `4: could not find expected ':'; check this line's indentation, and that it reads "name: value"`,
		edit("table: t", "table: caf\xe9"):        `4: this line is not UTF-8; save the file as UTF-8`,
		edit("table: t", "table: a.b.c"):          `4: "a.b.c" is not a table name`,
		edit("table: t", "table: `order`"):        `4: found character that cannot start any token; put quotes around`,
		edit("key: k", "key: {id}"):               `6: YAML reads {id} as a map; put quotes around it: key: "{id}"`,
		edit("key: k", "key: {id}:name"):          `6: did not find expected key; put quotes around`,
		edit("key: k", `key: "m:{id}`):            `6: found unexpected end of stream; close the quote`,
		edit("key: k", "key: “m:{id}”"):           `6: key is in typographic quotes`,
		edit("key: k", `key: "m:{id"`):            `6: key: "{" is never closed`,
		edit("key: k", `key: "{a}{b}"`):           `6: key: nothing separates {b}`,
		edit("key: k", `key: "{id:itn}"`):         `6: key: unknown placeholder type "itn"; use one of: int, string`,
		edit("key: k", `key: "__rt:{id}"`):        `6: rule r uses __rt:`,
		edit("key: k", "key:"):                    `6: key has no value`,
		edit("    key: k\n", ""):                  `2: rule r has no key`,
		edit("[id]", "*"):                         `5: did not find expected alphabetic or numeric character; for all columns write "*"`,
		edit("[id]", "[id"):                       `5: did not find expected ',' or ']'; close the "["`,
		edit("[id]", "[concat(a, b) as c]"):       `5: YAML splits "concat(a, ..." at its comma`,
		edit("[id]", "[]"):                        `2: rule r has no columns`,
		edit("columns", "colums"):                 `5: unknown setting "colums"; did you mean "columns"?`,
		edit("json", "jsno"):                      `3: unknown type "jsno"; did you mean "json"?`,
		add("TTL: 5m"):                            `7: unknown setting "TTL"; did you mean "ttl"?`,
		add("notFoundTtl: 5m"):                    `7: unknown setting "notFoundTtl"; did you mean "not_found_ttl"?`,
		add("table: u"):                           `7: "table" is already set on line 4`,
		rule + "  r: {}":                          `7: "r" is already set on line 2`,
		add("ttl: 5 minutes"):                     `7: ttl must be a time from 1ms to 100 years such as 300 (seconds)`,
		add("ttl: 0"):                             `7: ttl must be a time`,
		add("ttl: -5m"):                           `7: ttl must be a time`,
		add("ttl: 999999d"):                       `7: ttl must be a time`,
		add("db: -1"):                             `7: db must be a whole number from 0`,
		add("omit_null: maybe"):                   `7: omit_null must be true or false`,
		add("time_zone: Mars/Olympus"):            `7: unknown time_zone "Mars/Olympus"`,
		add("where: !deleted"):                    `7: where: YAML reads "!" as a tag`,
		add("where: ! deleted"):                   `7: where: YAML reads "!" as a tag`,
		add("where: a = ${MAPPING_TEST_UNSET}"):   `7: environment variable MAPPING_TEST_UNSET is not set`,
		add("encode: {id: boll}"):                 `7: unknown encoding "boll"; did you mean "bool"?`,
		add(`template: '{"id": $id}'`):            `7: rule r has a template that uses no column`,
		add("template: {id:$id}"):                 `7: template member "id:$id" has no value`,
		add("order_by: id"):                       `7: rule r has order_by, but type json is one row`,
		add("sql: SELECT 1"):                      `7: rule r has both table and sql`,
		add("depends_on: {t: id}"):                `7: depends_on: write "t: all" or`,
		add("depends_on: {t: {a: b}}"):            `7: depends_on takes {placeholder: column}: unknown placeholder "a"`,
		add("owner: redis\n    ttl: 1m"):          `8: rule r has owner: redis, so its keys must not expire`,
		"rules: {r: {key: k, type: set, sql: x}}": `1: rule r has sql but no depends_on`,
		"jobs:\n  j:\n    keys: k\n    step: []":  `4: unknown job setting "step"; did you mean "steps"?`,
		"jobs:\n  j:\n    keys: k\n    steps:\n      map: a\n      sum: b": `4: a step is one "name: expression"`,
	} {
		_, err := Parse("mapping.yaml", []byte(text))
		if assert.Error(t, err, text) {
			assert.True(t, strings.HasPrefix(err.Error(), "mapping.yaml:"+want) && !strings.Contains(err.Error(), "\n"), "want %s\n got %v", want, err)
		}
	}
}

func TestEachMistakeIsReportedOnce(t *testing.T) {
	_, err := Parse("m", []byte("x-a: &a {tll: 1}\nrules:\n  a: {<<: *a}\n  b: {<<: *a, hot: 2}"))
	require.EqualError(t, err, "m:1: unknown setting \"tll\"; did you mean \"ttl\"?\nm:4: hot must be true or false, not \"2\"")
}

func TestEnvironment(t *testing.T) {
	t.Setenv("MAPPING_TEST_PREFIX", "a: b\n${X}")
	rule := mustParse(t, `rules: {r: {key: "$${id}", type: opaque, table: t, where: "${MAPPING_TEST_PREFIX}$ ${MAPPING_TEST_UNSET:-x}"}}`).Rules[0]
	assert.Equal(t, "a: b\n${X}$ x", rule.Where, "a value is neither YAML nor expanded again")
	assert.Equal(t, "$", rule.Key.Prefix())
}

func TestLimits(t *testing.T) {
	bomb := "x-0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i, i-1)
	}
	for text, want := range map[string]string{
		strings.Repeat("#", maxFileBytes+1):                             "larger than 4 MiB",
		"rules: " + strings.Repeat("[", 100) + strings.Repeat("]", 100): "nested more than 64 levels",
		"rules: " + strings.Repeat("[", 100_000):                        "nested more than 64 levels",
		"rules: &a {<<: *a}":                                            "an alias contains itself",
		bomb:                                                            "with its aliases written out",
		"x-a: &a " + strings.Repeat("x", 1<<20) + "\nx-b: [" + strings.Repeat("*a,", 40) + "]": "with its aliases written out",
	} {
		_, err := Parse("m", []byte(text))
		assert.ErrorContains(t, err, want)
	}
	_, err := Load("/dev/zero")
	assert.ErrorContains(t, err, "larger than 4 MiB")
}

func TestFingerprint(t *testing.T) {
	text := everything(t)
	changes := func(old, with string) bool {
		require.Contains(t, text, old)
		return mustParse(t, text).Rules[0].Fingerprint() != mustParse(t, strings.Replace(text, old, with, 1)).Rules[0].Fingerprint()
	}
	for old, with := range map[string]string{
		"member:{id}": "m:{id}", "type: json": "type: json_array", "IS NULL": "IS NOT NULL", "créé": "at", "camel": "pascal", "id: string": "id: bool",
		"shop.User": "shop.Member", "unix_ms": "unix", "Shanghai": "Tokyo", "omit_null: true": "omit_null: false", ":-2": ":-3", "valid_until": "x", "shop.`": "s.`",
	} {
		assert.True(t, changes(old, with), old)
	}
	for old, with := range map[string]string{"1d12h": "1m", "hot: false": "hot: true", "timeout: 2": "timeout: 3", "shadow": "serve", "x-member": "\nx-member"} {
		assert.False(t, changes(old, with), old)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{everything(f), "rules: {}", "\xff\xfer\x00", "rules: &a {<<: [*a]}", "? [a]\n: b", "rules:\n\tr: {id}:x", "--- !!binary\n..."} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse("m", data)
		if err != nil {
			require.Regexp(t, `^m:[1-9]\d*: `, err.Error())
			return
		}
		for _, rule := range file.Rules {
			require.NotEmpty(t, rule.Fingerprint()+rule.Key.Glob())
			require.Positive(t, rule.Timeout)
			require.Positive(t, rule.MaxRows)
			require.GreaterOrEqual(t, rule.TTL, time.Duration(0))
		}
	})
}
