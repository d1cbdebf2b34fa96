package mysql

import (
	"slices"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

var (
	// No function or trigger that one of these runs can end the transaction.
	plainVerbs = strings.Fields(`( SELECT INSERT UPDATE DELETE REPLACE WITH VALUES TABLE SHOW EXPLAIN DESCRIBE DESC SAVEPOINT RELEASE`)

	endingVerbs = strings.Fields(`ALTER CREATE DROP RENAME TRUNCATE GRANT REVOKE INSTALL UNINSTALL IMPORT BEGIN START COMMIT ROLLBACK XA
		LOCK UNLOCK ANALYZE CACHE CHECK FLUSH OPTIMIZE REPAIR RESET STOP CHANGE USE`)
)

// Judge implements [session.Judge]. Where a backslash ends a string depends on sql_mode, and a query
// that it makes a difference to is opaque.
func (*database) Judge(query string) session.Effect {
	effect := judge(lexer{query, `'"`})
	if strings.Contains(query, `\`) && (effect != judge(lexer{query, `'`}) || effect != judge(lexer{query, ``})) {
		effect = session.Opaque
	}
	if effect == session.Opaque && hidesDo(lexer{query, `'"`}) {
		return session.Hides
	}
	return effect
}

// hidesDo reports whether a statement follows a DO. MariaDB gives the failure of that as a warning, which the next clears.
func hidesDo(l lexer) bool {
	var do bool
	for before, word := "", l.next(); word != ""; before, word = word, l.next() {
		if do && before == ";" && word != ";" {
			return true
		}
		do = do || isAny(word, "DO") && !isAny(before, "@", ".")
	}
	return false
}

func judge(l lexer) session.Effect {
	effect, statements := session.Plain, 0
	for verb := l.next(); verb != ""; verb = l.next() {
		if verb == ";" {
			continue
		}
		statements++
		if !isAny(verb, plainVerbs...) {
			effect = max(effect, effectOf(verb, l))
		}
		if !strings.Contains(l.rest, ";") {
			break
		}
		for word := verb; word != "" && word != ";"; {
			word = l.next()
		}
	}
	if effect != session.Plain && statements > 1 { // the others must not run after a failure, and would hide it
		return max(effect, session.Opaque)
	}
	return effect
}

// effectOf takes a statement that is not surely plain.
func effectOf(verb string, l lexer) session.Effect {
	if verb == "/" { // it opens a comment that the server may run
		l.rest = strings.TrimLeft(l.rest, "*M!0123456789")
		verb = l.next()
		return max(session.Opaque, effectOf(verb, l))
	}
	var words []string
	for word := l.next(); word != "" && word != ";"; word = l.next() {
		words = append(words, word)
	}
	within := func(n int, wanted ...string) bool {
		return slices.ContainsFunc(words[:min(n, len(words))], func(word string) bool { return isAny(word, wanted...) })
	}
	switch {
	case isAny(verb, "DO"): // on MariaDB, even a deadlock in it is only a warning
		return session.Muted
	case isAny(verb, "ROLLBACK") && within(2, "TO"):
		return session.Rewinds
	case isAny(verb, "CREATE", "DROP") && (within(1, "TEMPORARY") || within(1, "OR") && within(3, "TEMPORARY")),
		isAny(verb, "DROP") && within(1, "PREPARE"),
		isAny(verb, "BEGIN") && within(1, "NOT"): // MariaDB's block
		return session.Opaque
	case isAny(verb, endingVerbs...),
		isAny(verb, "SET") && (within(len(words), "AUTOCOMMIT") || within(1, "PASSWORD", "DEFAULT")),
		isAny(verb, "LOAD") && within(1, "INDEX"):
		return session.Ends
	case isAny(verb, "SET") && setsOnlyUserVariables(words):
		return session.Plain
	default:
		return session.Opaque
	}
}

// setsOnlyUserVariables takes what follows SET. One @ starts a user's variable, and two a setting.
func setsOnlyUserVariables(words []string) bool {
	depth, target := 0, true
	for i, word := range words {
		if target && (word != "@" || i+1 < len(words) && words[i+1] == "@") {
			return false
		}
		switch word {
		case "(":
			depth++
		case ")":
			depth--
		}
		target = word == "," && depth == 0
	}
	return true
}

func isAny(word string, wanted ...string) bool {
	return slices.ContainsFunc(wanted, func(w string) bool { return strings.EqualFold(w, word) })
}

type lexer struct {
	rest    string
	escapes string // the quotes inside which a backslash escapes
}

// next returns a word, a quoted name without its quotes, or the first character of anything else, and
// "" at the end. It skips comments, but not those that the server may run.
func (l *lexer) next() string {
	for {
		text := strings.TrimLeft(l.rest, " \t\n\r\f\v")
		switch {
		case text == "":
			l.rest = ""
			return ""
		case text[0] == '#', strings.HasPrefix(text, "--") && (len(text) == 2 || text[2] <= ' ' || text[2] == 0x7f):
			_, l.rest, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*") && !strings.HasPrefix(text, "/*!") && !strings.HasPrefix(text, "/*M!"):
			_, l.rest, _ = strings.Cut(text[2:], "*/")
		case strings.ContainsRune("'\"`", rune(text[0])):
			return l.quoted(text)
		default:
			n := max(len(text)-len(strings.TrimLeftFunc(text, inWord)), 1)
			l.rest = text[n:]
			return text[:n]
		}
	}
}

func (l *lexer) quoted(text string) string {
	quote, end := text[:1], 1
	for ; end < len(text) && text[end] != quote[0]; end++ {
		if text[end] == '\\' && strings.Contains(l.escapes, quote) {
			end++
		}
	}
	l.rest = text[min(end+1, len(text)):]
	if name := text[1:min(end, len(text))]; quote == "`" && name != "" && name != ";" {
		return name
	}
	return quote
}

func inWord(r rune) bool {
	return r == '_' || r == '$' || r >= 0x80 || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z'
}
