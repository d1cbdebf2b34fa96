package engine

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
)

// LetterSQL is the SQL for letters that no text suits in every database. [WithReturning] has it for most.
type LetterSQL struct {
	// Insert runs an INSERT of one letter and returns its ID, or 0 if an open letter has its digest.
	Insert func(x *Exchange, insert string, args []any) int64

	// Lock takes letters in the order of ids, which is rising, and waits for no others. For each
	// that exists, it returns the ID and the columns.
	Lock func(x *Exchange, each func(Row) error, ids []int64, columns string, args []any)

	// Update locks letters as Lock does, and changes those that meet a condition. It returns
	// them, even those that stay the same.
	Update func(x *Exchange, ids []int64, set, condition string, args []any) []int64

	// Heads starts a query with a table "heads (place, head)". For up to $3 ordering keys of the
	// consumer $1 that follow $2, in the order of place, it has the first open letter. It may end in a NULL.
	Heads string

	// Names returns a query for the consumers in a table of keys. It is nil if GROUP BY hops along the primary key.
	Names func(table string) string

	// SeeksRows says that (a, b) > (x, y) starts at the right place of an index.
	SeeksRows bool
}

// WithReturning is for a database that has ON CONFLICT, RETURNING and partial indexes.
func WithReturning() LetterSQL {
	headAfter := func(key string) string {
		return `(SELECT letter FROM {dead_letters} WHERE consumer = $1 AND {open} AND length(ordering_key) > 0 AND ordering_key > ` + key + `
			ORDER BY ordering_key, sent_at, letter LIMIT 1)`
	}
	return LetterSQL{
		Insert: func(x *Exchange, insert string, args []any) (id int64) {
			x.Query(Into(&id), insert+` ON CONFLICT (digest) WHERE {open} DO NOTHING RETURNING letter`, args...)
			return id
		},
		Lock: func(x *Exchange, each func(Row) error, ids []int64, columns string, args []any) {
			listed, args := withIDs(ids, args)
			x.Query(each, `SELECT letter, `+columns+listed+` ORDER BY letter {for_update}`, args...)
		},
		// It hides the condition from the planner, which would take an index of few live letters
		// for a small one, however many dead it has.
		Update: func(x *Exchange, ids []int64, set, condition string, args []any) (changed []int64) {
			listed, args := withIDs(ids, args)
			x.Query(AppendID(&changed), `
				WITH chosen AS MATERIALIZED (
					SELECT letter`+listed+` AND CASE WHEN `+condition+` THEN true ELSE false END ORDER BY letter {for_update})
				UPDATE {dead_letters} SET `+set+` WHERE letter IN (SELECT letter FROM chosen) RETURNING letter`, args...)
			return changed
		},
		// It hops along the index from one head to the next.
		Heads: `WITH RECURSIVE heads (place, head) AS (
			SELECT 1, ` + headAfter(`$2`) + `
			UNION ALL
			SELECT place + 1, ` + headAfter(`(SELECT ordering_key FROM {dead_letters} WHERE letter = head)`) + `
			FROM heads WHERE head IS NOT NULL AND place < $3)`,
		Names: func(table string) string {
			return `WITH RECURSIVE names (name) AS (
				SELECT min(consumer) FROM ` + table + `
				UNION ALL
				SELECT (SELECT min(consumer) FROM ` + table + ` WHERE consumer > name) FROM names WHERE name IS NOT NULL)
			SELECT name FROM names WHERE name IS NOT NULL`
		},
		SeeksRows: true,
	}
}

// AdmitLetter refuses a letter that is too large for the server, whose own refusal would pass
// for an outage. The error is not permanent: the message has nowhere to go but back to its broker.
func (s *Store) AdmitLetter(ctx context.Context, size int) error {
	if err := s.ready(ctx, FitToWrite); err != nil {
		return err
	}
	if limit := s.limits().Statement; limit > 0 && size+statementRoom > limit {
		return fmt.Errorf("oncemill: the letter takes %d bytes; the database's limit on a statement is %d", size+statementRoom, limit)
	}
	return nil
}

// withIDs returns a FROM and a WHERE for letters, whose IDs it makes the last argument.
func withIDs(ids []int64, args []any) (string, []any) {
	return fmt.Sprintf(` FROM {dead_letters} WHERE letter {in $%d}`, len(args)+1), append(slices.Clip(args), IDs(ids))
}

// AppendID scans rows that are one number.
func AppendID(ids *[]int64) func(Row) error {
	return func(row Row) error {
		*ids = append(*ids, 0)
		return row.Scan(&(*ids)[len(*ids)-1])
	}
}

// IDs is the argument of {in}: numbers above 0.
type IDs []int64

// Value returns a JSON array, which every driver and pooler can carry.
func (ids IDs) Value() (driver.Value, error) {
	encoded, err := json.Marshal(append([]int64{}, ids...))
	return string(encoded), err
}

// MaxList is the most items that a statement should list.
const MaxList = 500
