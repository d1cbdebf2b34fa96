package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// The server reports a write that cannot roll back only in answer to a rollback, which a lost connection
// never gets. So a statement that names such a table as its target is not sent at all.

// surveyLife is how long a table can go unnoticed after its engine has changed.
const surveyLife = time.Minute

// survey has the tables of the store's database that cannot roll back.
type survey struct {
	at       time.Time
	database string
	tables   []string
}

// resurvey comes before a handler's statements, since a query between them would change their ROW_COUNT().
func (d *database) resurvey(ctx context.Context, s *session.Session) error {
	if last := d.surveyed.Load(); last != nil && time.Since(last.at) < surveyLife {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, engine.Timeout)
	defer cancel()
	found := &survey{at: time.Now()}
	err := session.Querier{DB: s.Conn}.Query(ctx, engine.Statement{SQL: `
		SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE' AND engine <> 'BLACKHOLE'
			AND engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO') LIMIT 1000000`,
	}, func(row engine.Row) error {
		found.tables = append(found.tables, "")
		return row.Scan(&found.database, &found.tables[len(found.tables)-1])
	})
	if err == nil {
		d.surveyed.Store(found)
	}
	return err
}

// Vet implements [session.Lenient].
func (d *database) Vet(query string) error {
	if table := d.surveyed.Load().writtenBy(query); table != "" {
		return fmt.Errorf("sqlstore: the handler's statement was not sent, since it writes to the table %s, which cannot roll back, "+
			"and another run would write again: use ALTER TABLE to set ENGINE = InnoDB", table)
	}
	return nil
}

var beforeTarget = strings.Fields(`LOW_PRIORITY HIGH_PRIORITY DELAYED QUICK IGNORE INTO FROM TABLE`)

// writtenBy returns one of the tables that is the first target of a write in query, or "".
func (s *survey) writtenBy(query string) string {
	if len(s.tables) == 0 {
		return ""
	}
	l := lexer{query, `'"`}
	for before, word := "", l.next(); word != ""; before, word = word, l.next() {
		writes := isAny(word, "INSERT", "REPLACE", "UPDATE", "DELETE") && !isAny(before, "KEY", "FOR", ".")
		if !writes && (!isAny(before, "INTO") || !isAny(word, "TABLE")) { // as in LOAD DATA
			continue
		}
		ahead := l
		name := ahead.next()
		for isAny(name, beforeTarget...) {
			name = ahead.next()
		}
		if ahead.next() == "." {
			if !isAny(name, s.database) {
				continue
			}
			name = ahead.next()
		}
		if slices.ContainsFunc(s.tables, func(table string) bool { return strings.EqualFold(table, name) }) {
			return name
		}
	}
	return ""
}
