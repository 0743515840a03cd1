//go:build clients

package clients

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	redigo "github.com/gomodule/redigo/redis"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// say prints a step's replies. An error takes the place of its reply, where the test will see it.
func say(out io.Writer, step string, replies ...any) {
	for i, reply := range replies {
		switch reply := reply.(type) {
		case nil:
			replies[i] = "nil"
		case []byte:
			replies[i] = string(reply)
		}
	}
	fmt.Fprintln(out, append([]any{step}, replies...)...)
}

func replyOf(reply any, err error) any {
	switch {
	case errors.Is(err, redis.Nil):
		return nil
	case err != nil:
		return err
	}
	return reply
}

func pause(in io.Reader) error {
	_, err := in.Read(make([]byte, 1))
	return err
}

func redigoTour(_ context.Context, port string, in *os.File, out io.Writer) error {
	pool := &redigo.Pool{MaxIdle: poolSize, Dial: func() (redigo.Conn, error) { return redigo.Dial("tcp", "127.0.0.1:"+port) }}
	defer pool.Close()
	held := make([]redigo.Conn, poolSize)
	var group errgroup.Group
	for i := range held {
		held[i] = pool.Get()
		defer held[i].Close()
		group.Go(func() error { _, err := held[i].Do("INCR", "pooled"); return err })
	}
	conn, other := held[0], held[1]
	if err := group.Wait(); err != nil {
		return err
	}
	say(out, "pool", replyOf(conn.Do("GET", "pooled")))
	if err := pause(in); err != nil {
		return err
	}

	// A failed Send breaks the connection, so the Do after it reports the error.
	send := func(command string, args ...any) { _ = conn.Send(command, args...) }
	all := func(reply any, err error) []any {
		replies, err := redigo.Values(reply, err)
		if err != nil {
			return []any{err}
		}
		return replies
	}
	member, err := redigo.StringMap(conn.Do("HGETALL", "member:1"))
	say(out, "read-through", replyOf(conn.Do("GET", "email:1")), replyOf(member["name"], err), replyOf(conn.Do("GET", "email:404")))

	for id := 1; id <= 3; id++ {
		send("GET", fmt.Sprint("email:", id))
		send("INCR", "piped")
	}
	say(out, "pipeline", all(conn.Do(""))...)

	send("WATCH", "email:4")
	send("MULTI")
	send("GET", "email:4")
	send("INCR", "balance")
	say(out, "transaction", all(conn.Do("EXEC"))...)

	_, watchErr := conn.Do("WATCH", "balance")
	if _, err := other.Do("INCR", "balance"); err != nil || watchErr != nil {
		return errors.Join(watchErr, err)
	}
	send("MULTI")
	send("INCR", "balance")
	outcome := replyOf(conn.Do("EXEC"))
	if outcome == nil {
		outcome = "aborted"
	}
	say(out, "conflict", outcome, replyOf(conn.Do("GET", "balance")))

	if err := redigoSubscribe(pool.Get(), other, out); err != nil {
		return err
	}
	say(out, "afterwards", replyOf(conn.Do("INCR", "pooled")))
	return pause(in)
}

func redigoSubscribe(conn, publisher redigo.Conn, out io.Writer) error {
	subscriber := redigo.PubSubConn{Conn: conn}
	err := subscriber.Subscribe("news")
	for err == nil {
		switch event := subscriber.Receive().(type) {
		case redigo.Subscription:
			_, err = publisher.Do("PUBLISH", "news", "hello")
		case redigo.Message:
			say(out, "message", event.Channel, event.Data)
			return subscriber.Close() // unsubscribes, and gives the connection back to the pool
		case error:
			err = event
		}
	}
	return err
}

func goRedisTour(ctx context.Context, port string, in *os.File, out io.Writer) error {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, PoolSize: poolSize})
	defer client.Close()
	held := make([]*redis.Conn, poolSize)
	var group errgroup.Group
	for i := range held {
		held[i] = client.Conn()
		group.Go(func() error { return held[i].Incr(ctx, "pooled").Err() })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	say(out, "pool", replyOf(held[0].Get(ctx, "pooled").Result()))
	if err := pause(in); err != nil {
		return err
	}
	for _, conn := range held {
		conn.Close()
	}

	get := func(key string) any { return replyOf(client.Get(ctx, key).Result()) }
	var replies []any
	collect := func(commands []redis.Cmder, err error) error {
		replies = nil
		for _, command := range commands {
			replies = append(replies, replyOf(command.(*redis.Cmd).Result()))
		}
		return err
	}
	member, err := client.HGetAll(ctx, "member:1").Result()
	say(out, "read-through", get("email:1"), replyOf(member["name"], err), get("email:404"))

	pipeline := client.Pipeline()
	for id := 1; id <= 3; id++ {
		pipeline.Do(ctx, "GET", fmt.Sprint("email:", id))
		pipeline.Do(ctx, "INCR", "piped")
	}
	if err := collect(pipeline.Exec(ctx)); err != nil {
		return err
	}
	say(out, "pipeline", replies...)

	transact := func(tx *redis.Tx) error {
		transaction := tx.TxPipeline()
		transaction.Do(ctx, "GET", "email:4")
		transaction.Do(ctx, "INCR", "balance")
		return collect(transaction.Exec(ctx))
	}
	if err := client.Watch(ctx, transact, "email:4"); err != nil {
		return err
	}
	say(out, "transaction", replies...)

	var outcome any = client.Watch(ctx, func(tx *redis.Tx) error {
		return errors.Join(client.Incr(ctx, "balance").Err(), transact(tx))
	}, "balance")
	if err, _ := outcome.(error); errors.Is(err, redis.TxFailedErr) {
		outcome = "aborted"
	}
	say(out, "conflict", outcome, get("balance"))

	subscriber := client.Subscribe(ctx, "news")
	_, err = subscriber.Receive(ctx)
	if err := errors.Join(err, client.Publish(ctx, "news", "hello").Err()); err != nil {
		return err
	}
	message, err := subscriber.ReceiveMessage(ctx)
	if err := errors.Join(err, subscriber.Close()); err != nil {
		return err
	}
	say(out, "message", message.Channel, message.Payload)

	say(out, "afterwards", replyOf(client.Incr(ctx, "pooled").Result()))
	return pause(in)
}
