package binlog

import (
	"reflect"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"readthrough/internal/mapping"
)

// Rows is a run of changes to one table, not yet decoded. It is valid during the call that receives it.
type Rows struct {
	Table mapping.TableName
	// Version changes when the server has reopened the table, as it does after any DDL, logged or not.
	Version uint64

	event *replication.RowsEvent
	data  []byte
	start int
}

// Row has a value for each column: nil for NULL, and Unlogged where the row image leaves the column out.
type Row []any

// Unlogged is the value of a column that the log does not hold.
type Unlogged struct{}

// Change is one row's change. Before is nil for an insert, and After for a delete.
type Change struct{ Before, After Row }

// Alters reports whether an update may have given the column another value.
func (c Change) Alters(column int) bool { return !reflect.DeepEqual(c.Before[column], c.After[column]) }

// Inserts reports whether the rows are new.
func (r Rows) Inserts() bool { return r.event.Type() == replication.EnumRowsEventTypeInsert }

// Deletes reports whether the rows are removed.
func (r Rows) Deletes() bool { return r.event.Type() == replication.EnumRowsEventTypeDelete }

// Decode returns the changes, or false if they were not logged under the given definition of the table.
func (r Rows) Decode(table *Table) ([]Change, bool) {
	if !table.fits(r.event.Table) || r.event.DecodeData(r.start, r.data) != nil {
		return nil, false
	}
	images := r.event.Rows
	changes := make([]Change, 0, len(images))
	for i, image := range images {
		// What an update leaves out of its after image, it has not changed.
		after := !r.Inserts() && !r.Deletes() && i%2 == 1
		for _, column := range r.event.SkippedColumns[i] {
			image[column] = Unlogged{}
			if after {
				image[column] = images[i-1][column]
			}
		}
		switch {
		case r.Inserts():
			changes = append(changes, Change{After: image})
		case r.Deletes():
			changes = append(changes, Change{Before: image})
		case after:
			changes = append(changes, Change{Before: images[i-1], After: image})
		}
	}
	return changes, true
}

// fits compares the definition with the little that the log says about columns.
// The log may have more of them: MariaDB keeps hidden ones at the end.
func (t *Table) fits(logged *replication.TableMapEvent) bool {
	if len(t.Columns) == 0 || len(t.Columns) > len(logged.ColumnType) {
		return false
	}
	if t.Partial && len(t.Columns) < len(logged.ColumnType) && len(logged.ColumnName) == 0 {
		return false
	}
	for i, column := range t.Columns {
		if i < len(logged.ColumnName) && column.Name != string(logged.ColumnName[i]) {
			return false
		}
		if types := loggedTypes(column.DataType); types != nil && !slices.Contains(types, logged.ColumnType[i]) {
			return false
		}
		if (column.DataType == "enum") != logged.IsEnumColumn(i) {
			return false
		}
	}
	return true
}

// loggedTypes returns the codes under which a type is logged, or nil for a type that Text does not convert.
func loggedTypes(dataType string) []byte {
	switch dataType {
	case "tinyint":
		return []byte{gomysql.MYSQL_TYPE_TINY}
	case "smallint":
		return []byte{gomysql.MYSQL_TYPE_SHORT}
	case "mediumint":
		return []byte{gomysql.MYSQL_TYPE_INT24}
	case "int":
		return []byte{gomysql.MYSQL_TYPE_LONG}
	case "bigint":
		return []byte{gomysql.MYSQL_TYPE_LONGLONG}
	case "decimal":
		return []byte{gomysql.MYSQL_TYPE_NEWDECIMAL}
	case "bit":
		return []byte{gomysql.MYSQL_TYPE_BIT}
	case "year":
		return []byte{gomysql.MYSQL_TYPE_YEAR}
	case "date":
		return []byte{gomysql.MYSQL_TYPE_DATE}
	case "datetime":
		return []byte{gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_DATETIME2}
	case "timestamp":
		return []byte{gomysql.MYSQL_TYPE_TIMESTAMP, gomysql.MYSQL_TYPE_TIMESTAMP2}
	case "char", "binary", "enum", "set", "uuid":
		return []byte{gomysql.MYSQL_TYPE_STRING}
	case "varchar", "varbinary":
		return []byte{gomysql.MYSQL_TYPE_VARCHAR}
	case "tinytext", "text", "mediumtext", "longtext", "tinyblob", "blob", "mediumblob", "longblob":
		return []byte{gomysql.MYSQL_TYPE_BLOB}
	default:
		return nil
	}
}
