package testenv

import (
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

// MySQL is a running MariaDB or MySQL with a row binlog, whose metadata is the server's default.
// Commits are not flushed to disk, but survive Kill.
type MySQL struct {
	*Process
	Port     int
	Addr     string
	Socket   string // path of its Unix socket
	Password string // of root
	MariaDB  bool
	// Admin is connected as root, with no database selected. It takes several statements at once.
	Admin *sql.DB
}

// StartMySQL starts the MariaDB or MySQL that comes first on PATH.
// The arguments come last, so they override the defaults: "--skip-log-bin".
func StartMySQL(args ...string) (*MySQL, error) {
	server, err := findMySQL()
	if err != nil {
		return nil, err
	}
	template, err := server.template()
	if err != nil {
		return nil, err
	}
	process, err := NewProcess()
	if err != nil {
		return nil, err
	}
	port := FreePort()
	m := &MySQL{
		Process: process, Port: port, Addr: Loopback(port), Socket: process.Path("mysql.sock"),
		Password: rand.Text(), MariaDB: server.mariaDB,
	}
	setup := "SET sql_log_bin = 0;\nDROP USER IF EXISTS root@'127.0.0.1', root@'::1';\n" +
		"ALTER USER root@localhost IDENTIFIED BY '" + m.Password + "';\n"
	err = errors.Join(os.CopyFS(m.Path("data"), os.DirFS(template)), os.WriteFile(m.Path("init.sql"), []byte(setup), 0o600))
	if err == nil {
		m.Admin, err = m.open("")
	}
	if err != nil {
		process.Close()
		return nil, err
	}
	m.Ready = m.Admin.Ping
	err = m.Launch(slices.Concat([]string{server.path}, server.args(m.Path("data")), []string{
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", port), "--socket=" + m.Socket, "--loose-mysqlx=OFF",
		"--pid-file=" + m.Path("mysql.pid"), "--tmpdir=" + m.Dir, "--init-file=" + m.Path("init.sql"),
		fmt.Sprint("--server-id=", port), "--log-bin=binlog", "--loose-binlog-format=ROW",
		"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2", "--max-connections=1000",
		"--character-set-server=utf8mb4",
	}, args)...)
	if err != nil {
		m.Admin.Close()
		return nil, err
	}
	return m, nil
}

// NewMySQL starts a server for one test that must stop or reconfigure it. Other tests use NewDatabase.
func NewMySQL(t testing.TB, args ...string) *MySQL {
	t.Helper()
	m, err := StartMySQL(args...)
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

var sharedMySQL = sync.OnceValues(func() (*MySQL, error) { return StartMySQL() })

// SharedMySQL is the server that all tests of this binary share. It ends with the binary.
func SharedMySQL(t testing.TB) *MySQL {
	t.Helper()
	m, err := sharedMySQL()
	require.NoError(t, err)
	return m
}

// Config connects as root to a database, with the driver's defaults.
func (m *MySQL) Config(database string) *mysql.Config {
	config := mysql.NewConfig()
	config.User, config.Passwd, config.Net, config.Addr, config.DBName = "root", m.Password, "tcp", m.Addr, database
	return config
}

// open goes through the socket, which works whatever a test requires of TCP clients.
func (m *MySQL) open(database string) (*sql.DB, error) {
	config := m.Config(database)
	config.Net, config.Addr, config.MultiStatements, config.Logger = "unix", m.Socket, true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(16)
	return db, nil
}

// Close closes Admin, kills the server and removes its folder.
func (m *MySQL) Close() {
	m.Admin.Close()
	m.Process.Close()
}

type mysqlProgram struct {
	path, version string
	mariaDB       bool
}

func findMySQL() (mysqlProgram, error) {
	path, err := Find("mariadbd", "mysqld")
	if err != nil {
		return mysqlProgram{}, err
	}
	version, err := exec.Command(path, "--no-defaults", "--version").Output()
	if err != nil {
		return mysqlProgram{}, fmt.Errorf("%s --version: %w", path, err)
	}
	return mysqlProgram{path, string(version), strings.Contains(string(version), "MariaDB")}, nil
}

// args are those that initialising and serving have in common. The small redo log makes the folder quick to copy.
func (p mysqlProgram) args(data string) []string {
	args := []string{"--no-defaults", "--datadir=" + data}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	if p.mariaDB {
		return append(args, "--innodb-log-file-size=16M")
	}
	return append(args, "--innodb-redo-log-capacity=16M")
}

// template returns an initialised data folder. Making one takes seconds, so it is cached for each version.
func (p mysqlProgram) template() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "readthrough", fmt.Sprintf("mysql-%.6x", sha256.Sum256([]byte(p.version))))
	held, err := lock(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer held.Close()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := p.initialise(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

func (p mysqlProgram) initialise(data string) error {
	if p.mariaDB {
		install, err := Find("mariadb-install-db")
		if err != nil {
			return err
		}
		return run(exec.Command(install, append(p.args(data), "--auth-root-authentication-method=normal", "--skip-test-db")...))
	}
	if err := run(exec.Command(p.path, append(p.args(data), "--initialize-insecure")...)); err != nil {
		return err
	}
	return os.Remove(filepath.Join(data, "auto.cnf")) // each copy gets a server UUID of its own
}
