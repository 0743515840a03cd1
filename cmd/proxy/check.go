package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"readthrough/internal/mapping"
	"readthrough/internal/preflight"
)

type checkCommand struct {
	mappingFlag
	redisFlags
	mysqlFlags

	Binlog string `default:"auto" enum:"auto,required,off" group:"MySQL" help:"As for serve: auto, required or off."`
	Strict bool   `help:"Exit with 1 on warnings too."`
	JSON   bool   `help:"Print the report as JSON."`
}

func (*checkCommand) Help() string {
	return `It changes nothing. It also prints the GRANT and ACL that the proxy needs, and exits with 1 on an error.

Examples:

    readthrough check --mysql 'app:secret@tcp(db:3306)/shop' --redis redis://cache:6379
    readthrough check --mapping next.yaml --binlog required --strict`
}

func (c *checkCommand) Run(ctx context.Context) error {
	report, err := c.check(ctx)
	if err != nil {
		report = &preflight.Report{}
		report.AddErrors(err)
	}
	if c.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(report); err != nil {
			return err
		}
	} else {
		report.Print(os.Stdout, os.Stderr)
	}
	failures, warnings := len(report.Messages(preflight.Error)), len(report.Messages(preflight.Warning))
	if failures > 0 || c.Strict && warnings > 0 {
		return fmt.Errorf("check failed (errors: %d, warnings: %d)", failures, warnings)
	}
	return nil
}

func (c *checkCommand) check(ctx context.Context) (*preflight.Report, error) {
	file, err := mapping.Load(c.Mapping)
	if err != nil {
		return nil, err
	}
	options := preflight.Options{File: file, Binlog: c.Binlog}
	if c.MySQL != "" || len(file.Rules) > 0 {
		if options.DB, err = c.openMySQL(); err != nil {
			return nil, err
		}
		defer options.DB.Close()
	}
	if options.Topology, err = c.openRedis(ctx); err != nil {
		return nil, err
	}
	defer options.Topology.Close()
	return preflight.Run(ctx, options), nil
}
