package source

import (
	"context"
	"database/sql/driver"
	"net"
	"sync"

	"readthrough/internal/sqltext"
)

// connector makes every session alike, whatever the server's defaults are or become.
type connector struct {
	driver.Connector
	mutex    sync.Mutex
	timeZone string // of the first session: Plans read TIMESTAMP text in it
}

// session is the driver's connection, with its socket.
type session struct {
	driverConn
	socket net.Conn
}

// driverConn is what database/sql looks for in the driver's connection.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// dialing is the key under which a context holds the session that is being connected.
type dialing struct{}

func dial(ctx context.Context, network, address string) (_ net.Conn, err error) {
	s := ctx.Value(dialing{}).(*session)
	s.socket, err = new(net.Dialer).DialContext(ctx, network, address)
	return s.socket, err
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn := new(session)
	plain, err := c.Connector.Connect(context.WithValue(ctx, dialing{}, conn))
	if err != nil {
		return nil, err
	}
	conn.driverConn = plain.(driverConn)
	if err := c.prepare(ctx, conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (c *connector) prepare(ctx context.Context, conn *session) error {
	var zone string
	err := stream(ctx, conn, "SELECT @@time_zone LIMIT 1", nil, func(row []driver.Value) error {
		zone = string(rawText(nil, row[0], kindText))
		return nil
	})
	if err != nil {
		return err
	}
	c.mutex.Lock()
	if c.timeZone == "" {
		c.timeZone = zone
	}
	zone = c.timeZone
	c.mutex.Unlock()
	for _, statement := range []string{
		// The two limits would cut values short with no error.
		"SET autocommit = 1, sql_select_limit = 18446744073709551615, group_concat_max_len = 536870912, time_zone = " +
			string(sqltext.AppendText(nil, zone)),
		// A padded CHAR would name another key than the binlog's does.
		"SET sql_mode = REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')" +
			// MySQL's generated primary key comes first in the binlog's rows. MariaDB skips this comment.
			" /*!80030 , show_gipk_in_create_table_and_information_schema = ON */",
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
	} {
		if _, err := conn.ExecContext(ctx, statement, nil); err != nil {
			return err
		}
	}
	return nil
}
