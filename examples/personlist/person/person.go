// Package person is what the two versions of the example have in common.
package person

import (
	"fmt"
	"os"
	"time"

	"github.com/gomodule/redigo/redis"
)

// Person is cached as JSON under its bare id.
type Person struct {
	ID   int     `json:"id"`
	Name string  `json:"name"`
	Age  int     `json:"age"`
	RMB  float64 `json:"rmb"`
}

func (p Person) String() string {
	return fmt.Sprintf("%d %s, aged %d, has %.2f", p.ID, p.Name, p.Age, p.RMB)
}

// NewPool connects to REDIS_PORT, which is Redis's port or the proxy's.
func NewPool() *redis.Pool {
	return &redis.Pool{
		MaxIdle:   3,
		MaxActive: 3,
		Dial: func() (redis.Conn, error) {
			return redis.Dial("tcp", "127.0.0.1:"+os.Getenv("REDIS_PORT"), redis.DialPassword(os.Getenv("REDIS_PASSWORD")))
		},
		TestOnBorrow: func(conn redis.Conn, _ time.Time) error {
			_, err := conn.Do("PING")
			return err
		},
	}
}

// Do runs one command on a connection borrowed from the pool.
func Do(pool *redis.Pool, command string, args ...any) (any, error) {
	conn := pool.Get()
	defer conn.Close()
	return conn.Do(command, args...)
}
