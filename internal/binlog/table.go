package binlog

import (
	"context"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"readthrough/internal/mapping"
	"readthrough/internal/sqltext"
)

// Table is what the log leaves unsaid about a table.
type Table struct {
	Name    mapping.TableName
	Columns []Column // in the table's order
	// Partial says that columns may be missing, anywhere.
	Partial bool
	// LockKey has the positions of the primary key's columns, if the table has row locks.
	LockKey []int
}

// Column is one column of a Table, in information_schema's terms.
type Column struct {
	Name     string
	DataType string // "int", "varchar"
	Unsigned bool
	Charset  string
	Octets   int64    // to which BINARY is padded
	Members  []string // of ENUM and SET
}

// AwaitDDL returns once DDL on the table that is already in the log has taken effect, and reports whether
// the table has row locks. A SELECT waits for the DDL's metadata lock, which information_schema does not.
func (c *Client) AwaitDDL(ctx context.Context, name mapping.TableName) (rowLocks bool, err error) {
	_, err = c.db.ExecContext(ctx, "SELECT 1 FROM "+sqltext.QuoteName(name.Schema, name.Name)+" LIMIT 0")
	if hasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR, gomysql.ER_VIEW_INVALID,
		gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR, gomysql.ER_DBACCESS_DENIED_ERROR) {
		return false, nil
	}
	if err != nil && !hasCode(err, gomysql.ER_LOCK_WAIT_TIMEOUT) { // a lock held that long is someone else's
		return false, err
	}
	engines, err := c.texts(ctx, "SELECT engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", name.Schema, name.Name)
	return len(engines) == 1 && engines[0][0] == "InnoDB", err
}
