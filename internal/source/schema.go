package source

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"readthrough/internal/mapping"
	"readthrough/internal/sqltext"
)

// Table is the definition of a table or view at one moment.
type Table struct {
	mapping.TableName // as the server spells it, with the schema filled in
	View              bool
	Versioned         bool     // MariaDB keeps the history of its rows
	Restricted        bool     // the user may read only some columns, so columns and foreign keys may be missing here
	Columns           []Column // in the order of binlog rows, with invisible and generated ones
	PrimaryKey        []string
	Indexes           []Index
	ForeignKeys       []ForeignKey // those in which this table is the child
}

// Column is a column's definition. Comparing two of them whole is how DDL that was kept out of the binlog is noticed.
type Column struct {
	Name      string
	DataType  string // "int", "varchar", ...; "json" also for MariaDB's alias of longtext
	FullType  string // "int(10) unsigned"
	Unsigned  bool
	Nullable  bool
	Generated bool
	Invisible bool
	Charset   string   // "" unless the column holds text
	Octets    int64    // the most bytes of a string type: BINARY is padded to it
	Members   []string // of ENUM and SET
}

// Index is an index, as far as it is over plain columns.
type Index struct {
	Name    string
	Unique  bool
	Partial bool // it holds prefixes of values or hashes, so it gives no order
	Columns []string
}

// Column finds a column's position by name, in any letter case, or returns -1.
func (t *Table) Column(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// CanBeKey reports whether a key can name a row by this column.
func (c Column) CanBeKey() bool { return kindOf(c.DataType).canBeKey() }

// Integer reports whether a placeholder for this column matches integers only.
func (c Column) Integer() bool { return kindOf(c.DataType).integer() }

func (t *Table) columnNames() []string {
	names := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		names[i] = column.Name
	}
	return names
}

func schemaIs(schema string) string {
	if schema == "" {
		return "TABLE_SCHEMA = DATABASE()"
	}
	return "TABLE_SCHEMA = " + string(sqltext.AppendText(nil, schema))
}

// TableNames lists the tables and views that this user can see in a schema. "" is the connection's database.
func (db *DB) TableNames(ctx context.Context, schema string) ([]string, error) {
	if schema == "" && db.config.DBName == "" {
		return nil, errors.New("the MySQL address names no database; add one, as in tcp(host:3306)/shop")
	}
	_, rows, err := db.Texts(ctx, "SELECT TABLE_NAME FROM information_schema.TABLES WHERE "+schemaIs(schema)+" ORDER BY 1")
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row[0]
	}
	return names, err
}

// Table reads today's definition of a table or view.
func (db *DB) Table(ctx context.Context, name mapping.TableName) (*Table, error) {
	where := " WHERE " + schemaIs(name.Schema) + " AND TABLE_NAME = " + string(sqltext.AppendText(nil, name.Name))
	_, rows, err := db.Texts(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, VERSION() FROM information_schema.TABLES"+where)
	if err != nil && !cannotHold(err, []string{name.Schema, name.Name}) {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s: %w", name, ErrNoTable)
	}
	about := rows[0]
	table := &Table{Schema: about[0], Name: about[1], View: strings.HasSuffix(about[2], "VIEW")}
	table.Versioned = about[2] == "SYSTEM VERSIONED"
	definition, err := db.definition(ctx, table)
	if err != nil {
		return nil, err
	}
	table.Restricted = definition == "" && !table.View
	if err := db.readColumns(ctx, table, where, isMariaDB(about[3]), definition); err != nil {
		return nil, err
	}
	if err := db.readIndexes(ctx, table, where); err != nil {
		return nil, err
	}
	return table, db.readForeignKeys(ctx, table, where, definition)
}

func isMariaDB(version string) bool { return strings.Contains(version, "MariaDB") }

// definition is SHOW CREATE TABLE, or "" for a view and for a user with grants on single columns.
// To a user with just SELECT, MariaDB shows checks and foreign key actions nowhere else.
func (db *DB) definition(ctx context.Context, table *Table) (string, error) {
	if table.View {
		return "", nil
	}
	_, rows, err := db.Texts(ctx, "SHOW CREATE TABLE "+sqltext.QuoteName(table.Schema, table.Name))
	switch {
	case err == nil:
		return rows[0][1], nil
	case isServerError(err, erNoSuchTable):
		return "", fmt.Errorf("%s: %w", table.TableName, ErrNoTable)
	case isServerError(err, erTableAccessDenied):
		return "", nil
	}
	return "", err
}

func (db *DB) readColumns(ctx context.Context, table *Table, where string, mariaDB bool, definition string) error {
	_, rows, err := db.Texts(ctx, `SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, EXTRA, COLLATION_NAME, IS_NULLABLE, CHARACTER_SET_NAME,
		CHARACTER_OCTET_LENGTH FROM information_schema.COLUMNS`+where+" ORDER BY ORDINAL_POSITION")
	unquoted := strings.NewReplacer("`", "", `"`, "").Replace(definition)
	for _, row := range rows {
		column := Column{
			Name: row[0], DataType: strings.ToLower(row[1]), FullType: row[2], Nullable: row[5] == "YES", Charset: row[6],
			Generated: strings.Contains(row[3], " GENERATED"), Invisible: strings.Contains(row[3], "INVISIBLE"),
		}
		column.Octets, _ = strconv.ParseInt(row[7], 10, 64)
		if kindOf(column.DataType) == kindEnum {
			column.Members = members(column.FullType)
		} else {
			column.Unsigned = strings.Contains(column.FullType, "unsigned")
		}
		// MariaDB's JSON is LONGTEXT with a check. Where the definition is hidden, its collation is the only sign.
		if mariaDB && !table.View && column.DataType == "longtext" &&
			(strings.Contains(unquoted, "CHECK (json_valid("+column.Name+"))") || definition == "" && row[4] == "utf8mb4_bin") {
			column.DataType = "json"
		}
		table.Columns = append(table.Columns, column)
	}
	return err
}

// members reads enum('a','b').
func members(fullType string) []string {
	tokens, _ := sqltext.Lex(fullType)
	unescape := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
	var names []string
	for i, token := range tokens {
		if token.Kind != sqltext.String {
			continue
		}
		name := unescape.Replace(token.Name())
		if bytes, err := hex.DecodeString(name); err == nil && tokens[i-1].Is("x") {
			name = string(bytes)
		}
		names = append(names, name)
	}
	return names
}

func (db *DB) readIndexes(ctx context.Context, table *Table, where string) error {
	_, rows, err := db.Texts(ctx, "SELECT INDEX_NAME, NON_UNIQUE, COLUMN_NAME, SUB_PART, INDEX_TYPE, SEQ_IN_INDEX FROM information_schema.STATISTICS"+
		where+" AND INDEX_TYPE IN ('BTREE', 'HASH', 'LSMTREE') ORDER BY INDEX_NAME, SEQ_IN_INDEX")
	for _, row := range rows {
		if len(table.Indexes) == 0 || table.Indexes[len(table.Indexes)-1].Name != row[0] {
			table.Indexes = append(table.Indexes, Index{Name: row[0], Unique: row[1] == "0"})
		}
		index := &table.Indexes[len(table.Indexes)-1]
		if row[2] == "" || row[5] != strconv.Itoa(len(index.Columns)+1) { // an expression, or what follows one
			index.Unique = false
			continue
		}
		index.Columns = append(index.Columns, row[2])
		index.Partial = index.Partial || row[3] != "" || row[4] == "HASH"
		if index.Name == "PRIMARY" {
			table.PrimaryKey = index.Columns
		}
	}
	table.Indexes = slices.DeleteFunc(table.Indexes, func(index Index) bool { return len(index.Columns) == 0 })
	return err
}

// hasLossyMembers reports whether information_schema, which is utf8mb3, may have spelled an ENUM's emoji as "?".
func (t *Table) hasLossyMembers(name string) bool {
	return slices.ContainsFunc(t.Columns[t.Column(name)].Members, func(member string) bool { return strings.Contains(member, "?") })
}
