package engine

import (
	"fmt"
	"hash/fnv"
	"regexp"
	"strings"
	"sync"
	"time"
)

var schemaName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`)

// Schema is a set of oncemill's tables in one kind of database.
type Schema struct {
	name   string
	own    *SQL
	filled *sync.Map // of SQL, by template
}

// Name returns the schema's.
func (s Schema) Name() string { return s.name }

// Own returns the dialect's text, which is yet to be filled in.
func (s Schema) Own() *SQL { return s.own }

// SQL fills in the [SQL.Macros] of a template.
func (s Schema) SQL(template string) string {
	var filled strings.Builder
	for part := range strings.SplitAfterSeq(template, "}") {
		before, name, argument := cutMacro(part)
		filled.WriteString(before)
		if name == "" {
			continue
		}
		text, known := s.own.Macros[name]
		if !known {
			text, argument = s.own.Macros["table"], name
		}
		filled.WriteString(s.SQL(strings.ReplaceAll(text, "@", argument)))
	}
	return filled.String()
}

// cutMacro takes apart a text that ends with a macro, and returns any other whole.
// A regular expression would be most of what it costs to open a store.
func cutMacro(text string) (before, name, argument string) {
	open := strings.LastIndexByte(text, '{')
	inside, closed := strings.CutSuffix(text[open+1:], "}")
	rest := strings.TrimLeft(inside, "abcdefghijklmnopqrstuvwxyz_")
	if open < 0 || !closed || rest == inside {
		return text, "", ""
	}
	rest = strings.TrimPrefix(rest, "+")
	return text[:open], strings.TrimSuffix(inside, rest), strings.TrimPrefix(rest, " ")
}

// Statement fills in template as [Schema.SQL] does, and remembers the result for good.
// It is the only way to give a statement arguments in any dialect.
func (s Schema) Statement(template string, args ...any) Statement {
	filled, known := s.filled.Load(template)
	if !known {
		filled = s.SQL(template)
		s.filled.Store(template, filled)
	}
	return s.bind(filled.(string), args)
}

// Once is [Schema.Statement] for a template that has too many forms to remember.
func (s Schema) Once(template string, args ...any) Statement { return s.bind(s.SQL(template), args) }

// bind is [Schema.Statement] for SQL that is filled in already.
func (s Schema) bind(sql string, args []any) Statement {
	if s.own.Bind == nil {
		return Statement{sql, args}
	}
	return s.own.Bind(Statement{sql, args})
}

// LockID is the argument of [SQL.Lock] for one job on this schema.
func (s Schema) LockID(job string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte("oncemill " + job + " " + s.name))
	return int64(hash.Sum64())
}

// Time returns t as an argument for a time column.
func (s Schema) Time(t time.Time) any {
	if s.own.MicroTimes {
		return t.UnixMicro()
	}
	return t
}

// Time scans a time column of any dialect, in UTC. NULL is the zero time.
type Time time.Time

// Scan implements [database/sql.Scanner].
func (t *Time) Scan(value any) error {
	switch value := value.(type) {
	case nil:
		*t = Time{}
	case time.Time:
		*t = Time(value.UTC())
	case int64:
		*t = Time(time.UnixMicro(value).UTC())
	default:
		return fmt.Errorf("cannot read %T as a time", value)
	}
	return nil
}

// Text scans a column of any bytes as a string. NULL is "".
type Text string

// Scan implements [database/sql.Scanner].
func (t *Text) Scan(value any) error {
	bytes, ok := value.([]byte)
	if !ok && value != nil {
		return fmt.Errorf("cannot read %T as bytes", value)
	}
	*t = Text(bytes)
	return nil
}
