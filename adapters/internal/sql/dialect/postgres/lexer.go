package postgres

import "strings"

type tokenKind int

const (
	end        tokenKind = iota
	word                 // in lower case
	quotedName           // without its quotes
	literal              // a string, without its quotes
	symbol               // one byte of anything else
)

type token struct {
	kind tokenKind
	text string
}

// lexer cuts SQL into tokens, and skips comments. Whatever is left open goes on to the end.
type lexer struct {
	rest    string
	escapes bool // a backslash escapes in any string, as it does in E'...'
}

func (l *lexer) next() token {
	l.skipSpace()
	text := l.rest
	switch {
	case text == "":
		return token{}
	case text[0] == '"':
		return token{quotedName, l.quoted(text, false)}
	case text[0] == '\'':
		return token{literal, l.quoted(text, l.escapes)}
	case text[0]|0x20 == 'e' && strings.HasPrefix(text[1:], "'"):
		return token{literal, l.quoted(text[1:], true)}
	case startsWord(rune(text[0])):
		l.rest = strings.TrimLeftFunc(text, func(r rune) bool { return inTag(r) || r == '$' })
		return token{word, strings.ToLower(text[:len(text)-len(l.rest)])}
	case text[0] == '$':
		if body, ok := strings.CutPrefix(strings.TrimLeftFunc(text[1:], inTag), "$"); ok && !isDigit(rune(text[1])) {
			body, l.rest, _ = strings.Cut(body, text[:len(text)-len(body)])
			return token{literal, body}
		}
	}
	l.rest = text[1:]
	return token{symbol, text[:1]}
}

func (l *lexer) skipSpace() {
	for depth := 0; l.rest != ""; {
		switch text := l.rest; {
		case strings.HasPrefix(text, "/*"):
			depth, l.rest = depth+1, text[2:]
		case depth > 0 && strings.HasPrefix(text, "*/"):
			depth, l.rest = depth-1, text[2:]
		case depth > 0, text[0] <= ' ':
			l.rest = text[1:]
		case strings.HasPrefix(text, "--"):
			l.rest = strings.TrimLeftFunc(text, func(r rune) bool { return r != '\n' && r != '\r' })
		default:
			return
		}
	}
}

// quoted reads up to the quote that ends the one at the start of text. Two together end nothing.
func (l *lexer) quoted(text string, escapes bool) string {
	for i := 1; i < len(text); i++ {
		switch {
		case escapes && text[i] == '\\', text[i] == text[0] && strings.HasPrefix(text[i+1:], text[:1]):
			i++
		case text[i] == text[0]:
			l.rest = text[i+1:]
			return text[1:i]
		}
	}
	l.rest = ""
	return text[1:]
}

func startsWord(r rune) bool { return r == '_' || r >= 0x80 || 'a' <= r|0x20 && r|0x20 <= 'z' }
func isDigit(r rune) bool    { return '0' <= r && r <= '9' }
func inTag(r rune) bool      { return startsWord(r) || isDigit(r) }
