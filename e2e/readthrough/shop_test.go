package readthrough

import (
	"fmt"
	"strconv"
	"strings"
)

// The shop has a person for each id up to people, and collections for each id up to collectors.
// An even id has no email.
const (
	people     = 1200
	collectors = 3

	shopRules = `
defaults: {ttl: 1h, not_found_ttl: 1h}
rules:
  name:   {key: "name:{id}", type: string, table: person, columns: [name]}
  email:  {key: "email:{id}", type: string, table: person, columns: [email]}
  visits: {key: "visits:{id}", type: string, table: person, columns: [visits]}
  json:   {key: "json:{id}", type: json, table: person, columns: [id, name]}
  person: {key: "person:{id}", type: hash, table: person, columns: [id, name as firstName, email, visits]}
  array:  {key: "array:{owner}", type: json_array, table: item, columns: [label], order_by: label}
  list:   {key: "list:{owner}", type: list, table: item, columns: [label], order_by: label}
  queue:  {key: "queue:{owner}", type: list, table: item, columns: [label], order_by: label, owner: redis}
  stock:  {key: "stock:{id}", type: string, table: person, columns: [visits], owner: redis}
  set:    {key: "set:{owner}", type: set, table: item, columns: [label]}
  zset:   {key: "zset:{owner}", type: zset, table: item, columns: [label, score]}
  fields: {key: "fields:{owner}", field: "{label}", type: string, table: item, columns: [score]}
`
)

// labels are an owner's items, in order: a b c d for the first, b c d e for the second.
func labels(owner int) []string { return strings.Split("abcdefgh"[owner-1:owner+3], "") }

func score(owner, position int) string { return strconv.Itoa(10*owner + position) }

func shopSchema() string {
	var persons, items []string
	for id := 1; id <= people; id++ {
		persons = append(persons, fmt.Sprintf("(%d, 'name-%[1]d', IF(%[1]d %% 2, '%[1]d@example.com', NULL), %d)", id, 100*id))
	}
	for owner := 1; owner <= collectors; owner++ {
		for i, label := range labels(owner) {
			items = append(items, fmt.Sprintf("(%d, '%s', %s)", owner, label, score(owner, i)))
		}
	}
	return `CREATE TABLE person (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, email VARCHAR(40), visits BIGINT NOT NULL);
		CREATE TABLE item (owner INT, label VARCHAR(20), score INT NOT NULL, PRIMARY KEY (owner, label));
		INSERT INTO person VALUES ` + strings.Join(persons, ",") + "; INSERT INTO item VALUES " + strings.Join(items, ",")
}

// shopInRedis gives the commands that store the keys of the first few ids, without the proxy's help.
func shopInRedis() (commands []string) {
	add := func(format string, args ...any) { commands = append(commands, fmt.Sprintf(format, args...)) }
	add("SET array:0 []")
	for id := 1; id <= collectors; id++ {
		add(`MSET name:%d name-%[1]d visits:%[1]d %d stock:%[1]d %[2]d json:%[1]d {"id":%[1]d,"name":"name-%[1]d"}`, id, 100*id)
		add("HSET person:%d id %[1]d firstName name-%[1]d", id)
		if id%2 == 1 {
			add("HSET person:%d email %[1]d@example.com", id)
			add("SET email:%d %[1]d@example.com", id)
		}
		add("HSET person:%d visits %d", id, 100*id)
		add(`SET array:%d [{"label":"%s"}]`, id, strings.Join(labels(id), `"},{"label":"`))
		for i, label := range labels(id) {
			add("RPUSH list:%d %s", id, label)
			add("RPUSH queue:%d %s", id, label)
			add("SADD set:%d %s", id, label)
			add("ZADD zset:%d %s %s", id, score(id, i), label)
			add("HSET fields:%d %s %s", id, label, score(id, i))
		}
	}
	return commands
}
