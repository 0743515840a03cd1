package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"readthrough/internal/testenv"
)

const (
	key    = "tb_member:id:7"
	update = "UPDATE tb_member SET username = 'annie' WHERE id = 7"
)

// tour shows what the proxy does. Everything that it prints is observed.
type tour struct {
	out   io.Writer
	proxy *testenv.Proxy
	shop  *testenv.Database
}

func (t tour) give(ctx context.Context) error {
	fmt.Fprintln(t.out, "\nRedis is empty, so the first read goes through to MySQL. The second does not.")
	var value string
	for range 2 {
		var err error
		if value, err = t.get(ctx); err != nil {
			return err
		}
	}
	hits, total, err := t.lookups()
	if err != nil {
		return err
	}
	fmt.Fprintf(t.out, "\nHit rate so far: %.0f%% (%.0f of %.0f reads)\n", 100*hits/total, hits, total)

	fmt.Fprintf(t.out, "\nA change in MySQL reaches readers through the binlog, with no DEL.\n\n  mysql> %s\n", update)
	if err := t.change(ctx, value); err != nil {
		return err
	}
	t.invite()
	return nil
}

// get reads the key, and asks the metrics how it was served.
func (t tour) get(ctx context.Context) (string, error) {
	hitsBefore, _, err := t.lookups()
	if err != nil {
		return "", err
	}
	start := time.Now()
	value, err := t.proxy.Client.Get(ctx, key).Result()
	if err != nil {
		return "", fmt.Errorf("GET %s: %w", key, err)
	}
	took := time.Since(start)
	hits, _, err := t.lookups()
	outcome := "miss"
	if hits > hitsBefore {
		outcome = "hit"
	}
	t.show(value, outcome+", "+milliseconds(took))
	return value, err
}

func (t tour) change(ctx context.Context, old string) error {
	if _, err := t.shop.DB.ExecContext(ctx, update); err != nil {
		return err
	}
	for committed := time.Now(); time.Since(committed) < 30*time.Second; time.Sleep(200 * time.Microsecond) {
		value, err := t.proxy.Client.Get(ctx, key).Result()
		if err != nil {
			return fmt.Errorf("GET %s: %w", key, err)
		}
		if value != old {
			t.show(value, milliseconds(time.Since(committed))+" after the commit")
			return nil
		}
	}
	return fmt.Errorf("the change did not arrive. The proxy's log:\n%s", t.proxy.Logs())
}

func (t tour) lookups() (hits, total float64, err error) {
	hits, hitsErr := t.proxy.ReadMetric("readthrough_lookups_total", "result", "hit")
	total, err = t.proxy.ReadMetric("readthrough_lookups_total")
	return hits, total, errors.Join(hitsErr, err)
}

func (t tour) show(value, remark string) {
	fmt.Fprintf(t.out, "\n  redis> GET %s\n  %s   (%s)\n", key, value, remark)
}

func (t tour) invite() {
	_, port, _ := strings.Cut(t.proxy.Addr, ":")
	client := "mysql"
	if t.shop.Server.MariaDB {
		client = "mariadb"
	}
	fmt.Fprintf(t.out, `
Try it from another terminal:

  redis-cli -p %[1]s HGETALL member:7
  redis-cli -p %[1]s GET purchases:7
  redis-cli -p %[1]s RT.EXPLAIN email:bob
  %s --no-defaults -S %s -uroot -p%s shop

Status page:  http://%s/
Live mapping: %s (a copy; edits apply when you save)

Ctrl-C stops everything.
`, port, client, t.shop.Server.Socket, t.shop.Server.Password, t.proxy.MetricsAddr, t.proxy.MappingPath)
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
