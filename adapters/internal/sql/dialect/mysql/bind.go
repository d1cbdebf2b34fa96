package mysql

import (
	sqldriver "database/sql/driver"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// inlineLimit is the size from which a value is sent apart, since hex doubles it.
const inlineLimit = 16 << 10

// placeholder is in a comment that the server runs, and in which the driver does not interpolate. Its
// escaping could double a value's size, and take it past max_allowed_packet.
const placeholder = `/*! ? */`

// unbound starts a statement whose arguments this package wants back as they are.
const unbound = "/* unbound */"

// word is text of letters and digits only, which needs no hex.
type word string

// bind writes a statement's arguments into it, in place of $1, $2 and so on. That saves
// the round trips of a prepared statement. Text and bytes go in hex, which no character
// set or sql_mode can misread, and compare as bytes.
func bind(s engine.Statement) engine.Statement {
	if len(s.Args) == 0 || strings.HasPrefix(s.SQL, unbound) {
		return s
	}
	var apart []any
	sql := make([]byte, 0, 2*len(s.SQL))
	for rest := s.SQL; ; {
		before, after, found := strings.Cut(rest, "$")
		if sql = append(sql, before...); !found {
			return engine.Statement{SQL: string(sql), Args: apart}
		}
		rest = strings.TrimLeft(after, "0123456789")
		digits := after[:len(after)-len(rest)]
		n, _ := strconv.Atoi(digits)
		if n < 1 || n > len(s.Args) { // as in a JSON path
			sql = append(append(sql, '$'), digits...)
			continue
		}
		var inline bool
		if sql, inline = appendLiteral(sql, s.Args[n-1]); !inline {
			sql, apart = append(sql, placeholder...), append(apart, s.Args[n-1])
		}
	}
}

// appendLiteral reports false for a value that is left to the driver.
func appendLiteral(sql []byte, arg any) ([]byte, bool) {
	if w, ok := arg.(word); ok {
		return append(append(append(sql, '\''), w...), '\''), true
	}
	if ids, ok := arg.(engine.IDs); ok {
		sql = append(sql, '0') // no list may be empty
		for _, id := range ids {
			sql = strconv.AppendInt(append(sql, ','), id, 10)
		}
		return sql, true
	}
	value, err := sqldriver.DefaultParameterConverter.ConvertValue(arg)
	if err != nil {
		return sql, false
	}
	switch value := value.(type) {
	case nil:
		return append(sql, "NULL"...), true
	case bool:
		return strconv.AppendBool(sql, value), true
	case int64:
		return strconv.AppendInt(sql, value, 10), true
	case string:
		return appendBytes(sql, []byte(value))
	case []byte:
		if value == nil {
			return append(sql, "NULL"...), true
		}
		return appendBytes(sql, value)
	default:
		return sql, false
	}
}

func appendBytes(sql, value []byte) ([]byte, bool) {
	if len(value) >= inlineLimit {
		return sql, false
	}
	return append(hex.AppendEncode(append(sql, "x'"...), value), '\''), true
}

// apart is bind for a statement that stays prepared. Its arguments must be numbers, text and bytes.
func apart(s engine.Statement) engine.Statement {
	var (
		sql  strings.Builder
		args = make([]any, 0, 2*len(s.Args))
	)
	sql.Grow(2 * len(s.SQL))
	for rest := s.SQL; ; {
		before, after, found := strings.Cut(rest, "$")
		if sql.WriteString(before); !found {
			return engine.Statement{SQL: sql.String(), Args: args}
		}
		arg, place := s.Args[after[0]-'1'], "UNHEX(?)"
		switch value := arg.(type) {
		case word:
			arg, place = string(value), "?"
		case string:
			arg = hex.EncodeToString([]byte(value))
		case []byte:
			if value != nil {
				arg = hex.EncodeToString(value)
			}
		default:
			place = "CAST(? AS SIGNED)"
		}
		sql.WriteString(place)
		args, rest = append(args, arg), after[1:]
	}
}
