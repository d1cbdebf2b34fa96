package testdb

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncemill/oncemill/internal/testkit"
)

var (
	mysqlSpares   shelf
	autoIncrement = regexp.MustCompile(` AUTO_INCREMENT=\d+`)
)

// Renaming MySQL's tables costs about as much as creating them. So a database keeps its name,
// and is used again only if no session is left in it.
func reusedMySQL(tb testing.TB, kind Kind) *DB {
	tb.Helper()
	serverURL := testkit.MySQLURL(tb)
	taken, migrated := mysqlSpares.take()
	db := &DB{kind, *testkit.MySQLDatabase(tb, serverURL, taken.schema, func(server *testkit.DB) bool {
		if tb.Failed() || !deserted(tb, server) {
			return false
		}
		shape, used := mysqlShape(tb, server)
		if shape != taken.shape {
			return false
		}
		server.Exec(tb, "SET foreign_key_checks = 0")
		for _, table := range used {
			server.Exec(tb, "TRUNCATE "+table)
		}
		mysqlSpares.put(taken)
		return true
	})}
	if !migrated {
		db.migrate(tb)
		taken.shape, _ = mysqlShape(tb, &db.DB)
	}
	return db
}

// deserted gives the sessions of closed pools a moment to end, and reports whether all have.
func deserted(tb testing.TB, server *testkit.DB) bool {
	tb.Helper()
	const database = 3
	for range 10 {
		if !slices.ContainsFunc(selectText(tb, server, "SHOW PROCESSLIST"), func(row []string) bool { return row[database] == server.Schema }) {
			return true
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

// mysqlShape describes all but the rows of a database, and lists the tables that have been written to.
func mysqlShape(tb testing.TB, db *testkit.DB) (shape string, used []string) {
	tb.Helper()
	var described [][]string
	for _, query := range []string{"SHOW CREATE DATABASE %s", "SHOW TRIGGERS FROM %s", "SHOW PROCEDURE STATUS WHERE db = '%s'", "SHOW FUNCTION STATUS WHERE db = '%s'"} {
		described = append(described, selectText(tb, db, fmt.Sprintf(query, db.Schema))...)
	}
	for _, row := range selectText(tb, db, "SHOW FULL TABLES FROM "+db.Schema) {
		name, kind := row[0], row[1]
		if kind != "BASE TABLE" || name != "ledger" && !strings.HasPrefix(name, db.Schema) {
			return "", nil
		}
		table := db.Schema + "." + name
		definition := selectText(tb, db, "SHOW CREATE TABLE "+table)[0][1]
		described = append(described, []string{autoIncrement.ReplaceAllString(definition, "")})
		switch {
		case name == db.Table("migrations"):
			described = append(described, selectText(tb, db, "SELECT * FROM "+table+" ORDER BY version")...)
		case autoIncrement.MatchString(definition) || len(selectText(tb, db, "SELECT 1 FROM "+table+" LIMIT 1")) > 0:
			used = append(used, table)
		}
	}
	return fmt.Sprint(described), used
}
