package postgres

import (
	"cmp"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

var _ engine.StateFinder = Dialect{}

// probeFailure starts the name of a setting that does not exist. Asking for it is how plain SQL can
// fail on a condition, and the message has the name in any language.
const probeFailure = "oncemill: a group cannot share "

// stateProbe finds what no text shows: a table is temporary whatever it is called, and a function may have used it. A
// transaction keeps a lock on each relation that it has touched. Only a session with a temporary schema pays for reading those.
const stateProbe = `SELECT current_setting('` + probeFailure + `' || CASE
	WHEN pg_my_temp_schema() <> 0 AND EXISTS (SELECT FROM pg_catalog.pg_lock_status() l WHERE l.pid = pg_backend_pid()
		AND (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = l.relation) = pg_my_temp_schema()) THEN '` + string(engine.TemporaryTable) + `'
	WHEN EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE name <> '' AND NOT is_holdable) THEN '` + string(engine.Cursor) + `' END)`

// StateProbe implements [engine.StateFinder].
func (Dialect) StateProbe() string { return stateProbe }

// StateProbed implements [engine.StateFinder].
func (Dialect) StateProbed(err error) engine.State {
	for _, state := range [...]engine.State{engine.TemporaryTable, engine.Cursor} {
		if err != nil && strings.Contains(err.Error(), probeFailure+string(state)) {
			return state
		}
	}
	return ""
}

var (
	stateOfVerb = map[string]engine.State{
		"set": engine.Setting, "reset": engine.Setting, "discard": engine.Setting,
		"notify": engine.Notification, "listen": engine.Notification, "unlisten": engine.Notification,
		"declare": engine.Cursor, "fetch": engine.Cursor, "move": engine.Cursor, "close": engine.Cursor,
		"do": engine.Unreadable, "execute": engine.Unreadable,
	}

	// stateOfKeyword is for words that are something else in quotes or after a dot.
	stateOfKeyword = map[string]engine.State{
		"current_timestamp": engine.StartTime, "current_time": engine.StartTime, "current_date": engine.StartTime,
		"localtimestamp": engine.StartTime, "localtime": engine.StartTime,
	}

	stateOfName = map[string]engine.State{
		"pg_temp": engine.TemporaryTable, "pg_settings": engine.Setting, "xmin": engine.Identity,
		"pg_stat_xact_all_tables": engine.Identity, "pg_stat_xact_user_tables": engine.Identity,
	}

	stateOfFunction = map[string]engine.State{
		"now": engine.StartTime, "transaction_timestamp": engine.StartTime,
		"set_config": engine.Setting, "pg_notify": engine.Notification,
		"txid_current": engine.Identity, "txid_current_if_assigned": engine.Identity, "txid_current_snapshot": engine.Identity,
		"pg_current_xact_id": engine.Identity, "pg_current_xact_id_if_assigned": engine.Identity,
		"pg_current_snapshot": engine.Identity, "pg_export_snapshot": engine.Identity,
		"pg_advisory_xact_lock": engine.AdvisoryLock, "pg_advisory_xact_lock_shared": engine.AdvisoryLock,
		"pg_try_advisory_xact_lock": engine.AdvisoryLock, "pg_try_advisory_xact_lock_shared": engine.AdvisoryLock,
	}
)

// StateIn implements [engine.StateFinder]. Whether a backslash can hide a quote depends on
// standard_conforming_strings, so it reads such a text both ways.
func (Dialect) StateIn(sql string) engine.State {
	state := stateIn(lexer{rest: sql})
	if state == "" && strings.Contains(sql, `\'`) {
		return stateIn(lexer{rest: sql, escapes: true})
	}
	return state
}

func stateIn(l lexer) engine.State {
	before := token{symbol, ";"}
	for t := l.next(); t.kind != end; before, t = t, l.next() {
		var state engine.State
		switch {
		case t.kind == word && before == token{symbol, ";"}:
			state = stateOfStatement(t.text, l)
		case t.kind == word && before != token{symbol, "."}:
			state = cmp.Or(stateOfKeyword[t.text], stateOfName[t.text])
		case t.kind == word, t.kind == quotedName:
			state = stateOfName[t.text]
		case t.kind == literal && strings.EqualFold(strings.TrimSpace(t.text), "now"): // which may become a time
			state = engine.StartTime
		case t == token{symbol, "("} && before.kind != literal:
			state = stateOfFunction[before.text]
		}
		if state != "" {
			return state
		}
	}
	return ""
}

// stateOfStatement goes by a statement's first words.
func stateOfStatement(verb string, l lexer) engine.State {
	next := l.next().text
	switch verb {
	case "set":
		if next == "constraints" {
			return engine.ConstraintMode
		}
	case "create":
		for next == "or" || next == "replace" || next == "global" || next == "local" {
			next = l.next().text
		}
		if next == "temp" || next == "temporary" {
			return engine.TemporaryTable
		}
	case "rollback": // the stores' own savepoints have a new name each, but any other may be a neighbour's
		if next == "work" || next == "transaction" {
			next = l.next().text
		}
		if next == "to" && (l.next().text != "savepoint" || !strings.HasPrefix(l.next().text, "oncemill_")) {
			return engine.Savepoint
		}
	}
	return stateOfVerb[verb]
}
