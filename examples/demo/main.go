// Demo runs the example mapping on a private Redis and MySQL, shows a read-through, and stays up until Ctrl-C.
// Start it with make demo.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"readthrough/internal/testenv"
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if err := run(ctx, os.Stdout, ".", "bin/readthrough"); err != nil && ctx.Err() == nil {
		log.Fatal("demo: ", err)
	}
	stop()
	fmt.Println("\nThe servers are stopped and their folders removed.")
}

// run uses the example files of the repository at root, and returns when ctx ends.
func run(ctx context.Context, out io.Writer, root, binary string) error {
	mapping, err := os.ReadFile(filepath.Join(root, "mapping.yaml"))
	if err != nil {
		return err
	}
	tables, err := os.ReadFile(filepath.Join(root, "examples", "shop.sql"))
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "Starting a private Redis, a MySQL with examples/shop.sql, and the proxy with mapping.yaml...")
	redis, err := testenv.StartRedis(testenv.RedisOptions{Args: []string{"--enable-debug-command", "no"}})
	if err != nil {
		return err
	}
	defer redis.Close()
	mysql, err := testenv.StartMySQL()
	if err != nil {
		return err
	}
	defer mysql.Close()
	shop, err := mysql.CreateDatabase("shop", string(tables))
	if err != nil {
		return err
	}
	defer shop.DB.Close()
	proxy, err := testenv.StartProxy(testenv.ProxyOptions{
		Binary: binary, Mapping: string(mapping), Redis: redis.URL(), Env: []string{"READTHROUGH_MYSQL=" + shop.DSN},
	})
	if err != nil {
		return err
	}
	defer proxy.Close()

	if err := (tour{out, proxy, shop}).give(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-proxy.Done():
		return fmt.Errorf("the proxy ended:\n%s", proxy.Logs())
	}
}
