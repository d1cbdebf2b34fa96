package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// An XA transaction would have the server itself refuse whatever commits. But clusters and proxies lack
// them, and a crash during the commit of one can leave its locks held until a person steps in.

const (
	codeNotUndone   = 1196 // a warning
	codeNoSavepoint = 1305

	notUndone = "sqlstore: the transaction was rolled back, but it had written to a table that cannot roll back, such as one in MyISAM, " +
		"and another run would write again: check that table, and change it to InnoDB"
	endedInside = "sqlstore: a statement such as a CALL committed or rolled back the handler's transaction, so its key and a part of its " +
		"work may be kept: check what is missing, forget the key before a replay, and take START TRANSACTION, COMMIT, ROLLBACK and DDL out of what it runs"
)

// Mark implements [session.Lenient]. The savepoint goes with the transaction, even if another begins.
func (d *database) Mark(ctx context.Context, s *session.Session, effect session.Effect) error {
	// MariaDB keeps old warnings until a statement reads a table.
	if effect == session.Muted {
		_, err := s.Tx.ExecContext(ctx, "SELECT 1 FROM (SELECT 1) fresh")
		return err
	}
	if err := d.setResult(ctx, s, []byte(engine.TornResult)); err != nil {
		return err
	}
	_, err := s.Tx.ExecContext(ctx, "SAVEPOINT oncemill")
	return err
}

func (d *database) setResult(ctx context.Context, s *session.Session, result []byte) error {
	_, err := session.Querier{DB: s.Tx}.Exec(ctx, bind(engine.Statement{
		SQL:  "UPDATE " + keyTable(d.options) + " SET result = $4 WHERE " + engine.IsKey,
		Args: append(s.Claim.Insert.Args[:3:3], result),
	}))
	return err
}

// Audit implements [session.Lenient].
func (d *database) Audit(ctx context.Context, s *session.Session, effect session.Effect, failure error) error {
	muted, err := readWarnings(ctx, s)
	if err != nil {
		return err
	}
	if failure != nil || effect == session.Rewinds {
		muted = nil
	}
	if effect == session.Opaque { // which may be a DO in disguise
		err = d.stillOpen(ctx, s, cmp.Or(failure, muted))
	}
	return cmp.Or(err, muted)
}

// stillOpen undoes Mark, and fails if the statement since then has ended the transaction.
func (d *database) stillOpen(ctx context.Context, s *session.Session, failure error) error {
	_, err := s.Tx.ExecContext(ctx, "RELEASE SAVEPOINT oncemill")
	if err == nil {
		return d.setResult(ctx, s, nil)
	}
	if codeOf(err) != codeNoSavepoint {
		return err
	}
	// A deadlock rolls all back, unless a commit came before it. The key tells which.
	if (Dialect{}).Classify(failure).Is(engine.Contention) {
		err := engine.QueryRow(ctx, session.Querier{DB: s.Tx}, s.Claim.Lookup(), new(any), new(any), new(any), new(any))
		if errors.Is(err, sql.ErrNoRows) {
			return failure
		}
	}
	return s.Spoil(endedInside)
}

// readWarnings returns the first error among the warnings of the last statement. It fails if they
// say that a rollback has left writes behind.
func readWarnings(ctx context.Context, s *session.Session) (first, err error) {
	err = session.Querier{DB: s.Tx}.Query(ctx, engine.Statement{SQL: "SHOW WARNINGS"}, func(row engine.Row) error {
		var (
			level   string
			warning mutedError
		)
		switch err := row.Scan(&level, &warning.code, &warning.message); {
		case err != nil:
			return err
		case warning.code == codeNotUndone:
			return s.Spoil(notUndone)
		case level == "Error" && first == nil:
			first = warning
		}
		return nil
	})
	return first, err
}
