package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"readthrough/internal/testenv"
)

// table describes generated rows, whose every value can be worked out without asking MySQL.
// Its columns are id, n (a row's position among those of one id) and the texts f0, f1 and so on.
type table struct {
	keys    int  // ids run from 0
	members int  // rows for each id; 0 is one, with id alone as the primary key
	fields  int  // text columns; 0 is one
	size    int  // bytes in each text
	padded  bool // ids are text of 12 digits, as redis-benchmark writes them
}

func (t table) name() string {
	return fmt.Sprintf("t_%d_%d_%d_%d_%t", t.keys, t.members, t.fields, t.size, t.padded)
}

func (t table) id(id int) string {
	if t.padded {
		return fmt.Sprintf("%012d", id)
	}
	return strconv.Itoa(id)
}

func (t table) textColumns() []string {
	columns := make([]string, cmp.Or(t.fields, 1))
	for i := range columns {
		columns[i] = "f" + strconv.Itoa(i)
	}
	return columns
}

// rows are what MySQL holds for an id.
func (t table) rows(id int, columns []string) [][]string {
	rows := make([][]string, cmp.Or(t.members, 1))
	for n := range rows {
		for _, column := range columns {
			rows[n] = append(rows[n], t.cell(id, n, column))
		}
	}
	return rows
}

func (t table) cell(id, n int, column string) string {
	switch column {
	case "id":
		return t.id(id)
	case "n":
		return strconv.Itoa(n)
	}
	text := strconv.Itoa(id) + "." + strconv.Itoa(n) + column
	return text + strings.Repeat("x", t.size-len(text))
}

func (t table) script() string {
	idType, id, primary, textType := "INT", "id", "id", "MEDIUMTEXT"
	if t.padded {
		idType, id = "CHAR(12)", "LPAD(id, 12, '0')"
	}
	if t.members > 0 {
		primary = "id, n"
	}
	if t.size <= 255 {
		textType = "VARCHAR(255)"
	}
	var columns, values strings.Builder
	for _, column := range t.textColumns() {
		fmt.Fprintf(&columns, "%s %s NOT NULL, ", column, textType)
		fmt.Fprintf(&values, ", RPAD(CONCAT(id, '.', n, '%s'), %d, 'x')", column, t.size)
	}
	members := cmp.Or(t.members, 1)
	return fmt.Sprintf(`CREATE TABLE %[1]s (id %s NOT NULL, n INT NOT NULL, %s PRIMARY KEY (%s));
		SET sql_log_bin = 0;
		INSERT INTO %[1]s SELECT %[5]s, n %s FROM (
			SELECT i DIV %[7]d AS id, i MOD %[7]d AS n FROM (
				SELECT STRAIGHT_JOIN high.i * 1000 + low.i AS i FROM thousand high, thousand low WHERE high.i * 1000 < %[8]d
			) numbers WHERE i < %[8]d ORDER BY i) positions;
		SET sql_log_bin = 1;
		ANALYZE TABLE %[1]s`, t.name(), idType, columns.String(), primary, id, values.String(), members, t.keys*members)
}

// source is the MySQL that the loads share. It starts, and makes each table, at the first need.
type source struct {
	db   *testenv.Database
	made map[table]bool
}

// with returns the database, holding at least the tables.
func (s *source) with(tables ...table) (*testenv.Database, error) {
	if s.db == nil {
		// All rows stay in memory, so that no contender waits for a disk.
		server, err := testenv.StartMySQL("--innodb-buffer-pool-size=2G",
			"--loose-innodb-log-file-size=1G", "--loose-innodb-redo-log-capacity=1G")
		if err != nil {
			return nil, err
		}
		numbers := make([]string, 1000)
		for i := range numbers {
			numbers[i] = fmt.Sprintf("(%d)", i)
		}
		s.made = map[table]bool{}
		s.db, err = server.CreateDatabase("bench",
			"CREATE TABLE thousand (i INT PRIMARY KEY)", "INSERT INTO thousand VALUES "+strings.Join(numbers, ","))
		if err != nil {
			server.Close()
			return nil, err
		}
	}
	for _, t := range tables {
		if s.made[t] {
			continue
		}
		if _, err := s.db.DB.Exec(t.script()); err != nil {
			return nil, err
		}
		s.made[t] = true
	}
	return s.db, nil
}

func (s *source) close() {
	if s.db != nil {
		s.db.DB.Close()
		s.db.Server.Close()
	}
}
