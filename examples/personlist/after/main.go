// After prints every person. It has no SQL, and whoever changes a row need not tell it.
package main

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/gomodule/redigo/redis"

	"readthrough/examples/personlist/person"
)

func main() {
	pool := person.NewPool()
	ids, err := redis.Strings(person.Do(pool, "LRANGE", "mlist", 0, -1))
	if err != nil {
		log.Fatal(err)
	}
	for _, id := range ids {
		var p person.Person
		value, err := redis.Bytes(person.Do(pool, "GET", id))
		if err == nil {
			err = json.Unmarshal(value, &p)
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(p)
	}
}
