package testkit

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	mySQLAddress = regexp.MustCompile(`^mysql://([^@/]*@)?([^/]*)`)
	placeholder  = regexp.MustCompile(`\$\d+`)
)

// MySQL returns a new database of the server at serverURL, which is dropped when the test
// ends. It has the name of its Schema. The test must import the "mysql" driver.
func MySQL(tb testing.TB, serverURL string) *DB {
	tb.Helper()
	return MySQLDatabase(tb, serverURL, NewSchema(), func(*DB) bool { return false })
}

// MySQLDatabase is [MySQL] with a name from [NewSchema]. The database may exist. Once the test's
// pools are closed, keep says whether it stays, and is given a connection to the server.
func MySQLDatabase(tb testing.TB, serverURL, name string, keep func(server *DB) bool) *DB {
	tb.Helper()
	server := &DB{URL: serverURL, Schema: name}
	server.SQL = server.Connect(tb)
	server.SQL.SetMaxIdleConns(0)
	server.Exec(tb, "CREATE DATABASE IF NOT EXISTS "+name)
	tb.Cleanup(func() {
		server.SQL.SetMaxIdleConns(1)
		if !keep(server) {
			server.Exec(tb, "DROP DATABASE "+name)
		}
	})

	db := server.edit(tb, func(u *url.URL) { u.Path = "/" + server.Schema })
	db.SQL = db.Connect(tb)
	db.Exec(tb, "CREATE TABLE IF NOT EXISTS ledger (event varbinary(4096) NOT NULL)")
	return db
}

// IsMySQL reports whether the database is on MySQL or MariaDB.
func (db *DB) IsMySQL() bool { return strings.HasPrefix(db.URL, "mysql:") }

// Bind takes a statement whose arguments are $1, $2 and so on, and returns it as the database needs it.
func (db *DB) Bind(query string, args ...any) (string, []any) {
	if !db.IsMySQL() || !placeholder.MatchString(query) {
		return query, args
	}
	var inOrder []any
	query = placeholder.ReplaceAllStringFunc(query, func(match string) string {
		n, _ := strconv.Atoi(match[1:])
		inOrder = append(inOrder, args[n-1])
		return "?"
	})
	return query, inOrder
}
