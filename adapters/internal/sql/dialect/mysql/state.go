package mysql

import (
	"cmp"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

var _ engine.StateFinder = Dialect{}

// StateProbe has nothing to ask: a temporary table is the session's, and a commit does not empty it.
func (Dialect) StateProbe() string { return "" }

// StateProbed implements [engine.StateFinder].
func (Dialect) StateProbed(error) engine.State { return "" }

// StateIn implements [engine.StateFinder]. Little here is a transaction's: NOW() is the statement's, and a user's variable
// the session's. Where a backslash ends a string depends on sql_mode, so it reads such a text in each way.
func (Dialect) StateIn(sql string) engine.State {
	state := stateIn(lexer{sql, `'"`})
	if strings.Contains(sql, `\`) {
		return cmp.Or(state, stateIn(lexer{sql, `'`}), stateIn(lexer{sql, ``}))
	}
	return state
}

func stateIn(l lexer) engine.State {
	before := ";"
	for word := l.next(); word != ""; before, word = word, l.next() {
		switch {
		case before == ";" && !isAny(word, plainVerbs...):
			if state := stateOfStatement(word, l); state != "" {
				return state
			}
		case word == "(" && isAny(before, "GET_LOCK", "RELEASE_ALL_LOCKS"): // the store frees named locks as a transaction ends
			return engine.AdvisoryLock
		case isAny(word, "INNODB_TRX", "EVENTS_TRANSACTIONS_CURRENT"):
			return engine.Identity
		}
	}
	return ""
}

func stateOfStatement(verb string, l lexer) engine.State {
	var words []string
	for word := l.next(); word != "" && word != ";"; word = l.next() {
		words = append(words, word)
	}
	switch {
	case isAny(verb, "SET") && !setsOnlyUserVariables(words):
		return engine.Setting
	case isAny(verb, "CREATE", "DROP") && isAny("TEMPORARY", words[:min(3, len(words))]...):
		return engine.TemporaryTable
	case isAny(verb, "EXECUTE"):
		return engine.Unreadable
	default:
		return ""
	}
}
