package source

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
)

// listing says where a rule's placeholder values can be read.
type listing struct {
	keys   []parameter
	from   string
	filter string
	pageBy *parameter // a key column with an index in its own order, or nil
}

// Each calls visit with every target that has rows, at most batch at a time, in flat memory. On a field rule
// the targets are fields. visit may keep the slice, and may call Load.
func (p *Plan) Each(ctx context.Context, batch int, visit func([]Target) error) error {
	switch {
	case p.db == nil:
		return p.failure(errUnbound)
	case len(p.parameters) == 0:
		return visit([]Target{{Key: p.Key.Prefix()}})
	case p.listing == nil:
		return p.failure(fmt.Errorf("%w: no table in depends_on gives every placeholder", ErrNotEnumerable))
	}
	// A connection outside the pool, so that the visitor's loads never wait for it.
	pool := sql.OpenDB(p.db.connector)
	defer func() { _ = pool.Close() }()
	conn, err := pool.Conn(ctx)
	if err != nil {
		return p.failure(err)
	}
	defer func() { _ = conn.Close() }()
	if _, err := conn.ExecContext(ctx, "SET net_write_timeout = 3600"); err != nil {
		return p.failure(err)
	}
	var targets []Target
	var stopped error
	err = p.listing.scan(ctx, conn, func(values []string) error {
		if target, ok := p.Target(values); ok {
			if targets = append(targets, target); len(targets) >= batch {
				stopped, targets = visit(targets), nil
			}
		}
		return stopped
	})
	switch {
	case stopped != nil:
		return stopped
	case err != nil:
		return p.failure(withoutData(err))
	case len(targets) > 0:
		return visit(targets)
	}
	return nil
}

// scan reads the table a page at a time where it can: one long query would block DDL, and with it every load.
func (l *listing) scan(ctx context.Context, conn *sql.Conn, visit func([]string) error) error {
	const pageRows = 10_000
	if l.pageBy == nil {
		return l.page(ctx, conn, "TRUE", visit)
	}
	column := l.pageBy.column
	for after := column + " IS NOT NULL"; ; {
		var last []byte
		err := streamOn(ctx, conn, fmt.Sprintf("SELECT %[1]s FROM %s WHERE %s ORDER BY %[1]s LIMIT 1 OFFSET %[4]d", column, l.from, after, pageRows-1),
			nil, func(row []driver.Value) error {
				last = l.pageBy.appendLiteral(nil, string(rawText(nil, row[0], l.pageBy.kind)))
				return nil
			})
		if err != nil {
			return err
		}
		if last == nil {
			return l.page(ctx, conn, after, visit)
		}
		if err := l.page(ctx, conn, after+" AND "+column+" <= "+string(last), visit); err != nil {
			return err
		}
		after = column + " > " + string(last)
	}
}

func (l *listing) page(ctx context.Context, conn *sql.Conn, condition string, visit func([]string) error) error {
	var columns, exact []string
	for _, key := range l.keys {
		if columns = append(columns, key.column); key.kind.text() {
			exact = append(exact, "CAST("+key.column+" AS BINARY)") // DISTINCT alone would merge "ann" and "Ann"
		}
	}
	if l.filter != "" {
		condition += " AND " + l.filter
	}
	var kinds []kind
	var digits [32]byte
	values := make([]string, len(l.keys))
	return streamOn(ctx, conn, "SELECT DISTINCT "+strings.Join(slices.Concat(columns, exact), ", ")+" FROM "+l.from+" WHERE "+condition,
		func(head heading) error { kinds = head.kinds; return nil },
		func(row []driver.Value) error {
			for i := range values {
				if row[i] == nil {
					return nil
				}
				values[i] = string(rawText(digits[:], row[i], kinds[i]))
			}
			return visit(values)
		})
}
