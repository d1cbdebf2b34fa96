package pgxstore

import (
	"context"
	"errors"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

var errTrouble = errors.New("pgxstore: the shared transaction cannot go on")

// BeginShared sends BEGIN, setup and claim in one round trip.
func (d driver) BeginShared(ctx context.Context, setup []engine.Statement, claim engine.Statement, each func(engine.Row) error) (engine.Shared, error) {
	a := &attempt{driver: d}
	err := a.begin(ctx, engine.Timeout, func(batch *pgx.Batch) {
		for _, s := range setup {
			batch.Queue(s.SQL, s.Args...)
		}
		queueQuery(batch, claim, each)
	})
	if err != nil {
		return nil, err
	}
	return &shared{a}, nil
}

// shared implements [engine.Shared]. Each turn has an attempt of its own on the
// one connection, so what a handler keeps hold of is dead once its turn is over.
type shared struct{ current *attempt }

func (s *shared) Turn() engine.Attempt { return s.current }

// Prepared implements [engine.Namer]. pgx has no method for it, and asking the server would take a round trip.
func (s *shared) Prepared(name string) string {
	all := reflect.ValueOf(s.current.raw.Conn()).Elem().FieldByName("preparedStatements")
	if !all.IsValid() || all.Type() != reflect.TypeFor[map[string]*pgconn.StatementDescription]() {
		return "EXECUTE" // in a pgx that has changed, any text may be the name of anything
	}
	if statement := all.MapIndex(reflect.ValueOf(name)); statement.IsValid() {
		return statement.Elem().FieldByName("SQL").String()
	}
	return ""
}

// Pass sends nothing: the next turn inherits the queue.
func (s *shared) Pass() error {
	a := s.current
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.shutOut(); err != nil {
		return err
	}
	if a.trouble != (engine.Trouble{}) {
		return errTrouble
	}
	// The names of savepoints go on counting, so that no handler can roll back to
	// one that an earlier handler left.
	s.current = &attempt{driver: a.driver, conn: a.conn, raw: a.raw, turn: a.turn + 1, queue: a.queue, savepoints: a.savepoints}
	a.queue = nil
	return nil
}

func (s *shared) End(ctx context.Context) (engine.Ending, engine.Trouble) {
	a := s.current
	a.mu.Lock()
	a.returned = true
	a.borrowed = a.borrowed || a.trouble.Exposed // the handler may still be running
	trouble := a.trouble
	a.mu.Unlock()
	return a.End(ctx), trouble
}
