package binlog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"readthrough/internal/sqltext"
)

// Missing lists the settings and grants that keep us from seeing every change to the schemas,
// each with its remedy. An error means that the server could not be asked.
func (c *Client) Missing(ctx context.Context, schemas []string) ([]string, error) {
	server, err := c.Identify(ctx)
	if err != nil {
		return nil, err
	}
	var missing []string
	on := server.variables["log_bin"] == "ON"
	if !on {
		missing = append(missing, "log_bin is OFF: start the server with --log-bin")
	}
	if format := server.variables["binlog_format"]; format != "ROW" && format != "" {
		missing = append(missing, fmt.Sprintf("binlog_format is %s: set binlog_format=ROW", format))
	}
	if !on {
		return missing, nil
	}
	if strings.EqualFold(server.variables["binlog_storage_engine"], "innodb") { // such a log has no file offsets to resume from
		return append(missing, "binlog_storage_engine is InnoDB: start the server without it"), nil
	}
	if c.hidesReplicatedChanges(ctx, server) {
		missing = append(missing, "the server is a replica that does not log what it replicates: "+
			"start it with --log-replica-updates (MariaDB: --log-slave-updates)")
	}

	var grants []string
	head, logged, err := c.status(ctx, server)
	switch {
	case hasCode(err, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR):
		grants = append(grants, "REPLICATION CLIENT")
	case err != nil:
		return nil, err
	default:
		for _, schema := range schemas {
			if !logged(schema) {
				missing = append(missing, fmt.Sprintf("binlog_do_db or binlog_ignore_db leaves out schema %s: remove the filter", schema))
			}
		}
	}
	if allowed, err := c.mayStream(ctx, server, head); err != nil {
		return nil, err
	} else if !allowed {
		grants = append(grants, "REPLICATION SLAVE")
	}
	if len(grants) > 0 {
		missing = append(missing, fmt.Sprintf("the user lacks a grant: GRANT %s ON *.* TO %s", strings.Join(grants, ", "), c.account(ctx)))
	}
	return missing, nil
}

// hidesReplicatedChanges errs on the side of no where the server won't say whether it is a replica.
func (c *Client) hidesReplicatedChanges(ctx context.Context, server Server) bool {
	if server.variables["log_replica_updates"] == "ON" || server.variables["log_slave_updates"] == "ON" {
		return false
	}
	if server.MariaDB {
		status, _ := c.pairs(ctx, "SHOW GLOBAL STATUS LIKE 'Slaves_running'") // needs no grant, unlike SHOW REPLICA STATUS
		if running := status["Slaves_running"]; server.variables["wsrep_on"] == "ON" || running != "" && running != "0" {
			return true
		}
	}
	channels, _ := c.texts(ctx, "SHOW REPLICA STATUS")
	return len(channels) > 0
}

// mayStream tries it, because grants can come through roles.
func (c *Client) mayStream(ctx context.Context, server Server, head Position) (bool, error) {
	err := c.Follow(ctx, server, head, firstBoundary{})
	if refusal, ok := errors.AsType[*gomysql.MyError](err); ok &&
		(refusal.Code == gomysql.ER_ACCESS_DENIED_ERROR || refusal.Code == gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR) {
		return false, nil
	}
	if errors.Is(err, errSeenEnough) || errors.Is(err, ErrGap) {
		return true, nil
	}
	return false, err
}

var errSeenEnough = errors.New("the stream works")

type firstBoundary struct{}

func (firstBoundary) Rows(Rows) error           { return nil }
func (firstBoundary) Statement(Statement) error { return nil }
func (firstBoundary) Boundary(Boundary) error   { return errSeenEnough }

// account is the user as GRANT spells it.
func (c *Client) account(ctx context.Context) string {
	var current string
	if err := c.db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&current); err != nil {
		return sqltext.QuoteName(c.config.User)
	}
	return sqltext.QuoteAccount(current)
}
