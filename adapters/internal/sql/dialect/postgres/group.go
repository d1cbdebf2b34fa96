package postgres

import (
	"context"
	"database/sql"
	"encoding/hex"
	"strconv"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// BeginShared implements [session.Sharer].
func (d database) BeginShared(ctx context.Context, isolation sql.IsolationLevel, setup []engine.Statement, claim engine.Statement,
	each func(engine.Row) error,
) (_ *session.Session, err error) {
	s, err := d.Begin(ctx, isolation, 0)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close(ctx, err)
		}
	}()

	q := session.Querier{DB: s.Tx}
	for _, statement := range setup {
		if _, err := q.Exec(ctx, statement); err != nil {
			return nil, err
		}
	}
	// database/sql has no arrays, but any driver can send one as text.
	keys := engine.KeysOf(claim)
	claim.Args = []any{keys.Consumer, keys.Scope, arrayOf(keys.IDs, appendBytes), arrayOf(keys.Fingerprints, appendBytes), arrayOf(keys.Retentions, appendNumber)}
	if err = q.Query(ctx, claim, each); err == nil && len(keys.IDs) > 3 { // fewer would not repay the round trips
		err = s.KeepStatements(ctx)
	}
	return s, err
}

func arrayOf[T any](elements []T, appendTo func([]byte, T) []byte) string {
	text := []byte{'{'}
	for i, element := range elements {
		if i > 0 {
			text = append(text, ',')
		}
		text = appendTo(text, element)
	}
	return string(append(text, '}'))
}

func appendBytes(text, value []byte) []byte {
	if value == nil {
		return append(text, "NULL"...)
	}
	return hex.AppendEncode(append(text, `\\x`...), value)
}

func appendNumber(text []byte, value int64) []byte { return strconv.AppendInt(text, value, 10) }
