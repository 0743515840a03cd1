package testenv

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Database is one schema on a MySQL.
type Database struct {
	Server *MySQL
	Name   string
	// DSN connects as root over TCP, as the proxy's --mysql flag takes it.
	DSN string
	// DB is connected as root. It takes several statements at once.
	DB *sql.DB
}

// CreateDatabase makes a schema and runs the SQL scripts in it.
func (m *MySQL) CreateDatabase(name string, scripts ...string) (*Database, error) {
	if _, err := m.Admin.Exec("CREATE DATABASE `" + name + "`"); err != nil {
		return nil, err
	}
	db, err := m.open(name)
	if err != nil {
		return nil, err
	}
	for _, script := range scripts {
		if _, err := db.Exec(script); err != nil {
			db.Close()
			return nil, fmt.Errorf("%.200s: %w", script, err)
		}
	}
	return &Database{Server: m, Name: name, DSN: m.Config(name).FormatDSN(), DB: db}, nil
}

// NewDatabase makes a schema for one test on this server, and runs the SQL scripts in it.
func (m *MySQL) NewDatabase(t testing.TB, scripts ...string) *Database {
	t.Helper()
	d, err := m.CreateDatabase("test_"+strings.ToLower(rand.Text()[:10]), scripts...)
	require.NoError(t, err)
	t.Cleanup(func() { d.DB.Close() }) // the schema goes with the server
	return d
}

// NewDatabase makes a schema for one test on the shared server, and runs the SQL scripts in it.
func NewDatabase(t testing.TB, scripts ...string) *Database {
	t.Helper()
	return SharedMySQL(t).NewDatabase(t, scripts...)
}

// Exec runs SQL that must succeed.
func (d *Database) Exec(t testing.TB, query string, args ...any) {
	t.Helper()
	_, err := d.DB.Exec(query, args...)
	require.NoError(t, err, "%.200s", query)
}
