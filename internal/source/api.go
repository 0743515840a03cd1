// Package source turns keys into SELECTs and rows into Redis values.
package source

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"time"

	"github.com/go-sql-driver/mysql"

	"readthrough/internal/mapping"
)

// Options say how to reach MySQL.
type Options struct {
	DSN, Password  string
	TLS            *tls.Config
	MaxConnections int
}

// DB is a pool of read-only, autocommit, READ COMMITTED, utf8mb4 sessions.
type DB struct{}

func Open(Options) (*DB, error)           { return nil, errors.ErrUnsupported }
func (db *DB) Ping(context.Context) error { return errors.ErrUnsupported }
func (db *DB) Close() error               { return nil }
func (db *DB) SQL() *sql.DB               { return nil }
func (db *DB) Config() *mysql.Config      { return nil }
func Unreachable(error) bool              { return false }
func Unbound(file *mapping.File) *Catalog { return &Catalog{File: file} }
func (db *DB) Bind(context.Context, *mapping.File) (*Catalog, error) {
	return nil, errors.ErrUnsupported
}

// Table reads today's definition of a table or view. An empty Schema is the connection's database.
// The error wraps ErrNoTable if there is none that this user can see.
func (db *DB) Table(context.Context, mapping.TableName) (*Table, error) {
	return nil, errors.ErrUnsupported
}

// ErrNoTable is wrapped by errors about a table that does not exist.
var ErrNoTable = errors.New("no such table")

// Table is the definition of a table or view at one moment.
type Table struct {
	mapping.TableName // as the server spells it, with the schema filled in
	View              bool
	Columns           []Column // in the order of binlog rows, with invisible and generated ones
	PrimaryKey        []string
	Indexes           []Index
	ForeignKeys       []ForeignKey // those in which this table is the child
}

// Column finds a column's position by name, in any letter case, or returns -1.
func (t *Table) Column(name string) int { return -1 }

// Column is a column's definition.
type Column struct {
	Name      string
	DataType  string // "int", "varchar", "enum", ...; "json" also for MariaDB's alias of longtext
	FullType  string // "int(10) unsigned"
	Unsigned  bool
	Nullable  bool
	Generated bool
	Invisible bool
	Charset   string   // "" unless the column holds text
	Octets    int64    // the most bytes of a string type: BINARY is padded to it
	Scale     int      // digits after the point, of DECIMAL and of time types
	Members   []string // of ENUM and SET
}

// Index is an index over plain columns.
type Index struct {
	Name    string
	Unique  bool
	Columns []string
}

// ForeignKey is a reference from a child table's Columns to its parent.
type ForeignKey struct {
	Columns            []string
	Parent             mapping.TableName
	ParentColumns      []string
	OnUpdate, OnDelete string // "CASCADE", "SET NULL", "SET DEFAULT", or "" if the child never changes
}

// Dependency says which keys a changed row of a base table concerns.
type Dependency struct {
	Table *Table
	// All means that any change concerns every key of the rule.
	All bool
	// Columns has a column name for each of the rule's Placeholders, unless All. On a field rule it may
	// stop after the key's placeholders: the row then concerns the whole hash.
	Columns []string
	// Reads lists the columns whose change matters, key columns included. Nil means any may.
	Reads []string
}

// Catalog is a mapping bound to a schema.
type Catalog struct {
	File  *mapping.File
	Plans []*Plan
	Bound bool
}

func (c *Catalog) Match(db int, key []byte) (plan, nearMiss *Plan) { return nil, nil }

// Plan is a rule bound to a schema.
type Plan struct {
	*mapping.Rule
	Index        int
	HashFields   []string
	Dependencies []Dependency   // a table rule's own table first; a table may appear more than once
	SessionZone  *time.Location // the zone in which SELECT spells a TIMESTAMP
}

// Target is a key, or one field of a field rule's key.
type Target struct {
	Key, Field string
	HasField   bool
}

// Value holds the arguments of the command that stores it. No items means absent.
type Value struct {
	Items     []string
	ExpiresAt time.Time
}

// Result is the outcome of loading one target.
type Result struct {
	Value
	Err      error
	NearMiss bool
}

func (p *Plan) Load(context.Context, []Target) (results []Result, queries int) { return nil, 0 }
func (p *Plan) Each(ctx context.Context, batch int, visit func([]Target) error) error {
	return errors.ErrUnsupported
}
func (p *Plan) Explain(Target) string { return "" }

// MaxBatch is how many targets one Load should be given now.
func (p *Plan) MaxBatch() int { return 1 }

// Target builds the target that has these placeholder values, or reports that no key can name them.
func (p *Plan) Target(values []string) (Target, bool) { return Target{}, false }

// Matches reports whether key fits this rule, whatever earlier rules claim.
func (p *Plan) Matches(key []byte) bool { return false }

// Fingerprint is the rule's fingerprint together with what the schema adds to the stored bytes.
func (p *Plan) Fingerprint() string { return p.Rule.Fingerprint() }
