package mysql

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

func TestJudge(t *testing.T) {
	for effect, queries := range map[session.Effect][]string{
		session.Plain: {
			"", "select 1;", "(SELECT 1) UNION (SELECT 2)", "-- name: Drop :exec\nDELETE FROM t", "# drop\n/* drop; */ UPDATE t SET n = n--1",
			"INSERT INTO t VALUES ('sorry; drop it', \"; lock\")", "SELECT `a;drop` FROM t; SELECT 2", `INSERT INTO t VALUES ('it\'s', 'a\\')`,
			"SAVEPOINT a", "RELEASE SAVEPOINT a", "SET @n = 1, @m = IF(@@port, 1, 2)", "SELECT 'it''s; drop'", "SELECT 'open; drop",
		},
		session.Muted:   {"DO pay(1);"},
		session.Rewinds: {"ROLLBACK TO SAVEPOINT a", "rollback work to a;"},
		session.Opaque: {
			"CALL pay(1)", "EXECUTE s", "EXECUTE IMMEDIATE 'DROP TABLE t'", "CREATE TEMPORARY TABLE t (n int)", "DROP TEMPORARY TABLE t",
			"CREATE OR REPLACE TEMPORARY TABLE t (n int)", "DROP PREPARE s", "/*!40101 SET NAMES utf8mb4 */", "SET time_zone = '+00:00'",
			"SET STATEMENT max_statement_time = 1 FOR DROP TABLE t", "BEGIN NOT ATOMIC SELECT 1; END", "INSERT INTO t VALUES (1); ROLLBACK TO a",
			`INSERT INTO t VALUES ('it\'s; drop it')`, `SELECT '\'; DROP TABLE t`, "SELEKT", "LOAD DATA INFILE 'f' INTO TABLE t",
			"SET @@sql_mode = ''", "SET @n = IF(1, 2, 3), sql_mode = ''", "SELECT 1; DO pay(1);", "CALL pay(@do); SELECT 1",
		},
		session.Hides: {"DO pay(1); SELECT 1", "do 1;; DO 2", "/*! DO pay(1) */; SELECT 1", "BEGIN NOT ATOMIC DO pay(1); END"},
		session.Ends: {
			"truncate t", " /* why */ CREATE TABLE temporary (n int)", "-- name: Reset :exec\nTRUNCATE t", "SELECT 1; DROP TABLE t", "SELECT ';';;begin",
			"SELECT 1--1; LOCK TABLES t WRITE", "START TRANSACTION", "COMMIT AND CHAIN", "ROLLBACK", "SET autocommit = 1", "SET @n = 1, @@`AutoCommit` = 1",
			"LOAD INDEX INTO CACHE t", "ANALYZE TABLE t", "SELECT 1 /*! ; DROP TABLE t */", "use tenant",
			"/*!40000 ALTER TABLE t DISABLE KEYS */", "/*M! DROP TABLE t */",
		},
	} {
		for _, query := range queries {
			require.Equal(t, effect, new(database).Judge(query), query)
		}
	}
}

func TestSurveyFindsWritesToItsTables(t *testing.T) {
	s := survey{database: "shop", tables: []string{"old"}}
	for want, queries := range map[string][]string{
		"old": {
			"INSERT INTO old VALUES (1)", "insert low_priority ignore `old` SET n = 1", "REPLACE shop.old VALUES (1)", "SELECT 1; DELETE QUICK FROM old",
			"WITH n AS (SELECT 1) UPDATE old SET n = 1", "LOAD DATA INFILE 'f' INTO TABLE old",
		},
		"": {
			"SELECT * FROM old FOR UPDATE", "INSERT INTO t SELECT * FROM old ON DUPLICATE KEY UPDATE old = REPLACE(old, 'a', 'b')",
			"UPDATE t JOIN old SET t.n = 'UPDATE old'", "DELETE FROM archive.old", "UPDATE old.t SET n = 1", "INSERT INTO older VALUES (1)",
		},
	} {
		for _, query := range queries {
			require.Equal(t, want, s.writtenBy(query), query)
		}
	}
}
