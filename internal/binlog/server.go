package binlog

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"readthrough/internal/mapping"
)

// Server is what a reader must know about the server at the other end.
type Server struct {
	// ID tells this server's positions from any other's.
	ID      string
	MariaDB bool
	// OrderedCommits says that transactions become visible in the order of the log.
	OrderedCommits bool

	variables map[string]string
}

// Identify asks the server who it is. It needs no grant.
func (c *Client) Identify(ctx context.Context) (Server, error) {
	variables, err := c.pairs(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_uuid', 'server_id',
		'hostname', 'port', 'datadir', 'log_bin', 'binlog_format', 'binlog_order_commits', 'lower_case_table_names',
		'log_replica_updates', 'log_slave_updates', 'wsrep_on', 'binlog_storage_engine')`)
	if err != nil {
		return Server{}, err
	}
	s := Server{
		ID:             variables["server_uuid"],
		MariaDB:        strings.Contains(variables["version"], "MariaDB"),
		OrderedCommits: variables["binlog_order_commits"] != "OFF",
		variables:      variables,
	}
	if s.MariaDB { // has no UUID, and server_id is often left at 1
		s.ID = strings.Join([]string{variables["server_id"], variables["hostname"], variables["port"], variables["datadir"]}, " ")
	}
	return s, nil
}

// Fold returns the spelling under which this server's names for one table are equal.
func (s Server) Fold(name mapping.TableName) mapping.TableName {
	if s.variables["lower_case_table_names"] == "0" {
		return name
	}
	return lower(name)
}

// Head returns the end of the log: every commit acknowledged so far lies before it.
func (c *Client) Head(ctx context.Context, server Server) (Position, error) {
	head, _, err := c.status(ctx, server)
	return head, err
}

// status returns the end of the log, and a test of whether a schema's changes are logged.
func (c *Client) status(ctx context.Context, server Server) (head Position, logged func(schema string) bool, err error) {
	var rows [][]string
	if !server.MariaDB {
		rows, err = c.texts(ctx, "SHOW BINARY LOG STATUS")
	}
	if server.MariaDB || hasCode(err, gomysql.ER_PARSE_ERROR) { // before MySQL 8.2
		rows, err = c.texts(ctx, "SHOW MASTER STATUS")
	}
	if err != nil {
		return Position{}, nil, err
	}
	if len(rows) == 0 {
		return Position{}, nil, errors.New("the server has no binlog")
	}
	file, offset, only, ignored := rows[0][0], rows[0][1], rows[0][2], rows[0][3]
	logged = func(schema string) bool {
		if only != "" {
			return slices.Contains(strings.Split(only, ","), schema)
		}
		return !slices.Contains(strings.Split(ignored, ","), schema)
	}
	head.File = file
	head.Offset, err = strconv.ParseUint(offset, 10, 64)
	return head, logged, err
}
