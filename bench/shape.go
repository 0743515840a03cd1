package main

import (
	"fmt"
	"slices"
	"strings"

	"readthrough/internal/testenv"
)

// shape is a table cached as one of the mapping's types. It knows the rule, the read and its reply,
// and what an app would store by hand.
type shape struct {
	kind     string
	table    table
	settings string // more of the rule, as ", name: value"
}

func (s shape) key(id int) string { return "item:" + s.table.id(id) }

func (s shape) columns() []string {
	switch s.kind {
	case "json":
		return []string{"id", "f0"}
	case "json_array", "zset":
		return []string{"f0", "n"}
	}
	return s.table.textColumns()
}

func (s shape) ordered() bool { return s.kind == "list" || s.kind == "json_array" }

// unordered reports whether Redis keeps the value in a hash table, whose order is its own.
func (s shape) unordered() bool { return s.kind == "set" || (s.kind == "hash" && s.table.size > 64) }

// rule is an entry of the mapping's rules.
func (s shape) rule() string { return s.ruleNamed("item") }

func (s shape) ruleNamed(name string) string {
	settings := s.settings
	if s.ordered() {
		settings += ", order_by: n"
	}
	return fmt.Sprintf("  %[1]s: {key: \"%[1]s:{id}\", type: %s, table: %s, columns: [%s]%s}\n",
		name, s.kind, s.table.name(), strings.Join(s.columns(), ", "), settings)
}

// command reads the whole value.
func (s shape) command(key string) []string {
	switch s.kind {
	case "hash":
		return []string{"HGETALL", key}
	case "list":
		return []string{"LRANGE", key, "0", "-1"}
	case "set":
		return []string{"SMEMBERS", key}
	case "zset":
		return []string{"ZRANGE", key, "0", "-1"}
	}
	return []string{"GET", key}
}

// read is the whole value of an id, asked for and answered.
func (s shape) read(id int) exchange {
	rows := s.table.rows(id, s.columns())
	e := exchange{request: testenv.Encode(s.command(s.key(id))...)}
	switch s.kind {
	case "hash":
		e.reply = testenv.Encode(s.pairs(rows[0])...)
	case "list", "set", "zset":
		e.reply = testenv.Encode(firsts(rows)...)
	default:
		e.reply = testenv.Bulk(s.text(rows))
	}
	return e
}

// set writes a string key's own value, which leaves the replies to its readers known.
func (s shape) set(id int) exchange {
	return exchange{testenv.Encode("SET", s.key(id), s.table.cell(id, 0, "f0")), "+OK\r\n"}
}

// mget reads string keys.
func (s shape) mget(ids []int) exchange {
	command, values := []string{"MGET"}, []string(nil)
	for _, id := range ids {
		command, values = append(command, s.key(id)), append(values, s.table.cell(id, 0, "f0"))
	}
	return exchange{testenv.Encode(command...), testenv.Encode(values...)}
}

// store is the commands with which an app caches rows, with the mapping's default TTL.
func (s shape) store(key string, rows [][]string) [][]string {
	expire := []string{"EXPIRE", key, "300"}
	switch s.kind {
	case "hash":
		return [][]string{append([]string{"HSET", key}, s.pairs(rows[0])...), expire}
	case "list": // the one write that a second reader must not repeat
		return [][]string{{"MULTI"}, {"DEL", key}, append([]string{"RPUSH", key}, firsts(rows)...), expire, {"EXEC"}}
	case "set":
		return [][]string{append([]string{"SADD", key}, firsts(rows)...), expire}
	case "zset":
		add := []string{"ZADD", key}
		for _, row := range rows {
			add = append(add, row[1], row[0])
		}
		return [][]string{add, expire}
	}
	return [][]string{{"SET", key, s.text(rows), "EX", "300"}}
}

// text is the value of the types that are stored as a string. Generated texts need no escaping.
func (s shape) text(rows [][]string) string {
	switch s.kind {
	case "json":
		return `{"id":` + rows[0][0] + `,"f0":"` + rows[0][1] + `"}`
	case "json_array":
		objects := make([]string, len(rows))
		for i, row := range rows {
			objects[i] = `{"f0":"` + row[0] + `","n":` + row[1] + `}`
		}
		return "[" + strings.Join(objects, ",") + "]"
	}
	return rows[0][0]
}

func (s shape) pairs(row []string) []string {
	var pairs []string
	for i, column := range s.columns() {
		pairs = append(pairs, column, row[i])
	}
	return pairs
}

func firsts(rows [][]string) []string {
	values := slices.Grow([]string(nil), len(rows))
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values
}
