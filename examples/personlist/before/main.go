// Before prints every person, caching a list of ids and each person as JSON.
// With -birthday it first adds a year to one person's age.
package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	_ "github.com/go-sql-driver/mysql"
	"github.com/gomodule/redigo/redis"

	"readthrough/examples/personlist/person"
)

type app struct {
	pool *redis.Pool
	db   *sql.DB
}

func main() {
	birthday := flag.Int("birthday", 0, "the `id` of the person to age")
	flag.Parse()
	db, err := sql.Open("mysql", os.Getenv("MYSQL_DSN"))
	a := app{person.NewPool(), db}
	if err == nil && *birthday != 0 {
		err = a.age(*birthday)
	}
	if err == nil {
		err = a.list()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (a app) age(id int) error {
	if _, err := a.db.Exec("UPDATE person SET age = age + 1 WHERE id = ?", id); err != nil {
		return err
	}
	_, err := person.Do(a.pool, "DEL", id)
	return err
}

func (a app) list() error {
	ids, err := redis.Strings(a.read("LRANGE", "mlist", 0, -1))
	if err != nil {
		return err
	}
	for _, id := range ids {
		var p person.Person
		value, err := redis.Bytes(a.read("GET", id))
		if err != nil {
			return err
		}
		if err := json.Unmarshal(value, &p); err != nil {
			return err
		}
		fmt.Println(p)
	}
	return nil
}

// read runs a command. If it finds nothing, it fills the cache and runs it again.
func (a app) read(command string, args ...any) (any, error) {
	reply, err := person.Do(a.pool, command, args...)
	list, isList := reply.([]any)
	if missed := reply == nil || isList && len(list) == 0; err != nil || !missed {
		return reply, err
	}
	fmt.Fprintln(os.Stderr, "not in the cache:", args[0])
	if err := a.fill(); err != nil {
		return nil, err
	}
	return person.Do(a.pool, command, args...)
}

func (a app) fill() error {
	rows, err := a.db.Query("SELECT id, name, age, rmb FROM person ORDER BY id")
	if err != nil {
		return err
	}
	defer rows.Close()
	conn := a.pool.Get()
	defer conn.Close()
	failed := conn.Send("DEL", "mlist")
	for rows.Next() {
		var p person.Person
		if err := rows.Scan(&p.ID, &p.Name, &p.Age, &p.RMB); err != nil {
			return err
		}
		value, err := json.Marshal(p)
		failed = errors.Join(failed, err,
			conn.Send("SETNX", p.ID, value), conn.Send("EXPIRE", p.ID, 300),
			conn.Send("LPUSH", "mlist", p.ID), conn.Send("EXPIRE", "mlist", 300))
	}
	_, err = conn.Do("")
	return errors.Join(failed, err, rows.Err())
}
