// Command readthrough is a Redis proxy that loads missing keys from MySQL.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9"
)

const description = `A Redis proxy that loads missing keys from MySQL. Point an app at it instead of Redis.

Examples:

    readthrough init --mysql 'app:secret@tcp(db:3306)/shop' > mapping.yaml
    readthrough check --mysql 'app:secret@tcp(db:3306)/shop'
    readthrough serve --mysql 'app:secret@tcp(db:3306)/shop' --redis redis://cache:6379
    redis-cli -p 6380 GET member:7`

// cli has a field for each subcommand. Its Run method may take a context.Context and a *slog.Logger.
type cli struct {
	LogLevel slog.Level `default:"info" help:"Least level to log: debug, info, warn or error."`

	Serve   serveCommand   `cmd:"" default:"withargs" help:"Run the proxy (the default)."`
	Init    initCommand    `cmd:"" help:"Print a working mapping for the tables of a database."`
	Check   checkCommand   `cmd:"" help:"Try the mapping against MySQL and Redis."`
	Warm    warmCommand    `cmd:"" help:"Load the keys of rules ahead of traffic."`
	Verify  verifyCommand  `cmd:"" help:"Compare what Redis holds with MySQL."`
	Job     runCommand     `cmd:"" name:"run" help:"Run a job over all its keys."`
	Health  healthCommand  `cmd:"" help:"Exit with 0 if a running proxy is ready."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	var commands cli
	parsed := kong.Parse(&commands, kong.Name("readthrough"), kong.Description(description),
		kong.DefaultEnvars("READTHROUGH"), kong.BindTo(ctx, (*context.Context)(nil)))
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: commands.LogLevel}))
	slog.SetDefault(log)
	redis.SetLogger(redisLog{log})
	if err := parsed.Run(log); err != nil {
		fmt.Fprintln(os.Stderr, "readthrough:", err)
		os.Exit(1)
	}
}

// redisLog takes go-redis's messages, which repeat errors that its callers report.
type redisLog struct{ log *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, "go-redis", "message", fmt.Sprintf(format, args...))
}
