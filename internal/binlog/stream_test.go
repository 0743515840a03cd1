package binlog

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"readthrough/internal/mapping"
	"readthrough/internal/testenv"
)

// recorder describes a stream as lines of text.
type recorder struct {
	table *Table
	until Position
	lines []string
	last  Position
}

func (r *recorder) Rows(rows Rows) error {
	if rows.Table != r.table.Name {
		return nil
	}
	changes, ok := rows.Decode(r.table)
	if !ok {
		r.lines = append(r.lines, "misfit")
	}
	for _, change := range changes {
		r.lines = append(r.lines, fmt.Sprint(change.Before, change.After))
	}
	return nil
}

func (r *recorder) Statement(statement Statement) error {
	if statement.Touches(r.table.Name) {
		r.lines = append(r.lines, []string{DDL: "ddl", DML: "dml", Unknown: "unknown"}[statement.Kind])
	}
	return nil
}

func (r *recorder) Boundary(boundary Boundary) error {
	if boundary.XID != "" {
		r.lines = append(r.lines, []string{"commit", "prepare", "xa commit", "xa rollback"}[boundary.Outcome]+" "+boundary.XID)
	}
	if r.last = boundary.Position; !r.last.Before(r.until) {
		return errSeenEnough
	}
	return nil
}

type fixture struct {
	*testenv.Database
	client *Client
	server Server
	table  *Table
}

func newFixture(t *testing.T, mysql *testenv.MySQL) *fixture {
	t.Helper()
	f := &fixture{Database: mysql.NewDatabase(t, "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(300))")}
	f.client = open(t, mysql, func(*string, *string, *string) {})
	var err error
	f.server, err = f.client.Identify(t.Context())
	require.NoError(t, err)
	f.table = &Table{
		Name:    mapping.TableName{Schema: f.Name, Name: "t"},
		Columns: []Column{{Name: "id", DataType: "int"}, {Name: "name", DataType: "varchar"}}, LockKey: []int{0},
	}
	return f
}

func open(t *testing.T, mysql *testenv.MySQL, change func(user, password, addr *string)) *Client {
	t.Helper()
	config := mysql.Config("")
	change(&config.User, &config.Passwd, &config.Addr)
	client, err := Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func (f *fixture) head(t *testing.T) Position {
	t.Helper()
	head, err := f.client.Head(t.Context(), f.server)
	require.NoError(t, err)
	return head
}

func (f *fixture) session(t *testing.T, script string) *sql.Conn {
	t.Helper()
	conn, err := f.DB.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = conn.ExecContext(t.Context(), script)
	require.NoError(t, err)
	return conn
}

func (f *fixture) read(t *testing.T, from Position) (*recorder, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	sink := &recorder{table: f.table, until: f.head(t)}
	return sink, f.client.Follow(ctx, f.server, from, sink)
}

func TestStream(t *testing.T) {
	mysql := testenv.SharedMySQL(t)
	long := strings.Repeat("z", 290)
	compress := "SET binlog_transaction_compression = ON;"
	if mysql.MariaDB {
		compress = "SET GLOBAL log_bin_compress = ON;"
	}
	for name, test := range map[string]struct {
		script string
		want   []string
	}{
		"insert, update, delete": {
			"INSERT INTO t VALUES (1, 'a'); UPDATE t SET id = 2, name = NULL; DELETE FROM t",
			[]string{"[] [1 a]", "[1 a] [2 <nil>]", "[2 <nil>] []"},
		},
		"rollback": {"BEGIN; INSERT INTO t VALUES (1, 'a'); ROLLBACK", nil},
		"minimal image": {
			"SET binlog_row_image = MINIMAL; INSERT INTO t VALUES (1, 'a'); UPDATE t SET name = 'b'; UPDATE t SET id = 2",
			[]string{"[] [1 a]", "[1 {}] [1 b]", "[1 {}] [2 {}]"},
		},
		"statements":  {"SET binlog_format = STATEMENT; INSERT INTO t VALUES (1, 'a'); TRUNCATE t; ANALYZE TABLE t", []string{"dml", "ddl"}},
		"compression": {compress + "INSERT INTO t VALUES (1, '" + long + "')", []string{"[] [1 " + long + "]"}},
		"rotation":    {"FLUSH BINARY LOGS; INSERT INTO t VALUES (1, 'a'); FLUSH BINARY LOGS", []string{"[] [1 a]"}},
		"reordered columns": {
			"ALTER TABLE t MODIFY name VARCHAR(300) FIRST; INSERT INTO t VALUES ('a', 1)", []string{"ddl", "misfit"},
		},
		"XA": {
			"XA START 'a'; INSERT INTO t VALUES (1, 'a'); XA END 'a'; XA PREPARE 'a'; XA COMMIT 'a';" +
				"XA START 'b'; DELETE FROM t; XA END 'b'; XA PREPARE 'b'; XA ROLLBACK 'b'",
			[]string{"[] [1 a]", "prepare X'61',X'',1", "xa commit X'61',X'',1", "[1 a] []", "prepare X'62',X'',1", "xa rollback X'62',X'',1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mysql)
			from := f.head(t)
			f.session(t, test.script)
			got, err := f.read(t, from)
			require.ErrorIs(t, err, errSeenEnough)
			require.Equal(t, test.want, got.lines)
		})
	}
}

func TestAPieceOfARowsEventMayHaveChangedAnything(t *testing.T) {
	t.Parallel()
	sink := &recorder{table: &Table{}}
	piece := &replication.BinlogEvent{Header: &replication.EventHeader{EventType: partialRows}, Event: &replication.GenericEvent{}}
	require.NoError(t, (&reader{sink: sink}).HandleEvent(piece))
	require.Equal(t, []string{"unknown"}, sink.lines)
}

func TestAPositionThatIsGoneIsAGap(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t))
	head := f.head(t)
	confirmed, err := f.read(t, head)
	require.ErrorIs(t, err, errSeenEnough)
	good := confirmed.last
	require.NotZero(t, good.Created)
	require.Equal(t, head.String(), good.String())

	for name, from := range map[string]Position{
		"purged":         {File: "binlog.999999", Offset: 4},
		"beyond the end": {File: good.File, Offset: good.Offset + 1<<20},
		"reset":          {File: good.File, Offset: good.Offset, Created: good.Created - 1},
	} {
		_, err := f.read(t, from)
		require.ErrorIs(t, err, ErrGap, name)
	}
}

type idleSink struct {
	firstBoundary
	started chan struct{}
}

func (s idleSink) Boundary(Boundary) error {
	select {
	case s.started <- struct{}{}:
	default:
	}
	return nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestSilenceEndsAStreamButAnotherReaderDoesNot(t *testing.T) {
	t.Parallel()
	mysql := testenv.SharedMySQL(t)
	f := newFixture(t, mysql)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	var silent atomic.Bool
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		far, err := net.Dial("tcp", mysql.Addr)
		if err != nil {
			return
		}
		defer far.Close()
		go func() {
			_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
				if silent.Load() {
					return len(data), nil
				}
				return near.Write(data)
			}), far)
		}()
		_, _ = io.Copy(far, near)
	}()

	follow := func(client *Client) chan error {
		sink, ended, head := idleSink{started: make(chan struct{}, 1)}, make(chan error, 1), f.head(t)
		go func() { ended <- client.Follow(t.Context(), f.server, head, sink) }()
		<-sink.started
		return ended
	}
	healthy := follow(f.client)
	cut := follow(open(t, mysql, func(_, _, addr *string) { *addr = listener.Addr().String() }))
	silent.Store(true)
	select {
	case err := <-cut:
		require.ErrorContains(t, err, "timeout")
	case <-time.After(5 * silenceLimit):
		t.Fatal("the silence went unnoticed")
	}
	require.Empty(t, healthy)
}

func TestAWitnessWaitsForItsTransaction(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		statement string
		change    Change
	}{
		"insert": {"INSERT INTO t VALUES (2, 'b')", Change{After: Row{int32(2), "b"}}},
		"update": {"UPDATE t SET name = 'b'", Change{Row{int32(1), "a"}, Row{int32(1), "b"}}},
		"delete": {"DELETE FROM t", Change{Before: Row{int32(1), "a"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, testenv.SharedMySQL(t))
			writer := f.session(t, "INSERT INTO t VALUES (1, 'a'); BEGIN;"+test.statement)
			witness := f.table.Witness(test.change)
			waited := make(chan error, 1)
			go func() { waited <- f.client.Await(t.Context(), witness) }()
			for id := -1_000_000; len(waited) == 0; id++ { // the wait is in nobody's way, or this would deadlock
				_, err := writer.ExecContext(t.Context(), fmt.Sprintf("INSERT INTO t VALUES (%d, '')", id))
				require.NoError(t, err)
				time.Sleep(20 * time.Millisecond)
			}
			require.ErrorIs(t, <-waited, ErrLocked)
			_, err := writer.ExecContext(t.Context(), "COMMIT")
			require.NoError(t, err)
			require.NoError(t, f.client.Await(t.Context(), witness))
		})
	}
}

func TestMissingNamesTheGrant(t *testing.T) {
	mysql := testenv.SharedMySQL(t)
	f := newFixture(t, mysql)
	f.Exec(t, "CREATE USER "+f.Name+" IDENTIFIED BY 'pw'; GRANT SELECT ON "+f.Name+".* TO "+f.Name)
	missing := func() []string {
		client := open(t, mysql, func(user, password, _ *string) { *user, *password = f.Name, "pw" })
		missing, err := client.Missing(t.Context(), []string{f.Name})
		require.NoError(t, err)
		return missing
	}
	remedy := func(grants string) []string {
		return []string{"the user lacks a grant: GRANT " + grants + " ON *.* TO `" + f.Name + "`@`%`"}
	}
	require.Equal(t, remedy("REPLICATION CLIENT, REPLICATION SLAVE"), missing())
	f.Exec(t, "GRANT REPLICATION CLIENT ON *.* TO "+f.Name)
	require.Equal(t, remedy("REPLICATION SLAVE"), missing())
	f.Exec(t, "GRANT REPLICATION SLAVE ON *.* TO "+f.Name)
	require.Empty(t, missing())
}

func TestMissingNamesTheSettings(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"log_bin is OFF": {"--skip-log-bin"},
		"binlog_format is MIXED.*leaves out schema shop": {"--binlog-format=MIXED", "--binlog-ignore-db=shop"},
	} {
		client := open(t, testenv.NewMySQL(t, args...), func(*string, *string, *string) {})
		missing, err := client.Missing(t.Context(), []string{"shop"})
		require.NoError(t, err)
		require.Regexp(t, want, strings.Join(missing, "; "))
	}
}
