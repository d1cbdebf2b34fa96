package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

var (
	errWouldHide = errors.New("sqlstore: the handler's query was not sent, since it has DO among other statements, where a failure can go unseen: " +
		"send the DO by itself, or use SELECT")
	errWouldEnd = errors.New("sqlstore: the handler's statement was not sent, since it would have ended the transaction halfway or left its database: " +
		"return nil to commit or an error to roll back, and keep USE, and any DDL or LOCK TABLES that commits, out of handlers")
)

// use is one statement's hold on the connection. Whoever gets one calls yield once the statement
// has been sent, and end once it is over.
type use struct {
	attempt   *attempt
	effect    session.Effect
	ctx       context.Context
	interrupt context.CancelFunc
	statement engine.Statement // if it is a handler's

	once sync.Once
	err  error
}

// take waits for a watched statement that is being sent, but not for its rows.
func (a *attempt) take(ctx context.Context, effect session.Effect) (*use, error) {
	u := &use{attempt: a, effect: effect, ctx: ctx}
	if a.watched {
		a.sending.Lock()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.refusal(effect); err != nil {
		u.yield()
		return nil, err
	}
	a.running++
	if a.watched {
		u.ctx, u.interrupt = context.WithCancel(ctx)
		a.current = u
	}
	return u, nil
}

func (u *use) yield() {
	if u.attempt.watched {
		u.attempt.sending.Unlock()
	}
}

func (u *use) giveBack() {
	a := u.attempt
	a.change(func() { a.current, a.running = nil, a.running-1 })
	if a.watched {
		u.interrupt()
	}
}

// end takes the statement's error, and returns the one for the handler. Only the first call counts.
func (u *use) end(err error) error {
	u.once.Do(func() {
		a := u.attempt
		defer u.giveBack()
		u.err = err
		if a.lenient != nil && (err != nil || u.effect != session.Plain) {
			ctx, cancel := engine.Detach(u.ctx)
			defer cancel()
			if found := a.lenient.Audit(ctx, a.session, u.effect, err); found != nil {
				err = a.Explain(u.statement, cmp.Or(err, found))
				u.err = a.doom(err)
			}
		}
		if ended := u.ctx.Err(); err != nil && ended != nil && !errors.Is(err, ended) {
			err = fmt.Errorf("%w: %w", ended, err) // lib/pq does not say why it has given up the connection
		}
		a.note(u.effect, err)
	})
	return u.err
}

// judge fails unless a handler's SQL may be sent.
func (a *attempt) judge(query string) (effect session.Effect, err error) {
	if judge, ok := a.session.Database.(session.Judge); ok {
		effect = judge.Judge(query)
	}
	if a.lenient != nil {
		err = a.lenient.Vet(query)
	}
	switch {
	case effect == session.Ends:
		return effect, a.doom(errWouldEnd)
	case effect == session.Hides:
		return effect, a.doom(errWouldHide)
	case err != nil:
		return effect, a.doom(err)
	case effect > session.Muted && a.shared: // it could undo the neighbours' writes, or commit their keys
		return effect, a.doom(cmp.Or(a.Leave(), errReturned))
	default:
		return effect, nil
	}
}

// start is take for a handler's own SQL.
func (a *attempt) start(ctx context.Context, s engine.Statement) (*use, error) {
	if err := a.Admit(ctx, s.SQL); err != nil {
		return nil, err
	}
	effect, err := a.judge(s.SQL)
	if err != nil {
		return nil, err
	}
	u, err := a.hold(ctx, effect)
	if err != nil {
		return nil, err
	}
	u.statement = s
	if a.lenient == nil || effect != session.Muted && effect != session.Opaque {
		return u, nil
	}
	if err := a.lenient.Mark(u.ctx, a.session, effect); err != nil {
		defer u.yield()
		u.effect = session.Plain
		return nil, u.end(err)
	}
	return u, nil
}

// hold is take for a statement that nothing may commit without.
func (a *attempt) hold(ctx context.Context, effect session.Effect) (*use, error) {
	u, err := a.take(ctx, effect)
	if errors.Is(err, errBusy) {
		return nil, a.doom(err)
	}
	return u, err
}

// guarded runs a handler's statement that is done with the connection when it returns.
func guarded[T any](ctx context.Context, a *attempt, s engine.Statement, send func(context.Context) (T, error)) (result T, err error) {
	u, err := a.start(ctx, s)
	if err != nil {
		return result, err
	}
	defer u.yield()
	result, err = send(u.ctx)
	return result, u.end(err)
}

func (a *attempt) exec(ctx context.Context, query string, args []any) (sql.Result, error) {
	return guarded(ctx, a, engine.Statement{SQL: query, Args: args}, func(ctx context.Context) (sql.Result, error) { return a.session.ExecContext(ctx, query, args...) })
}

// prepare leaves the rest of start to each run of the statement.
func (a *attempt) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if _, err := a.judge(query); err != nil { // lib/pq begins a COPY here
		return nil, err
	}
	u, err := a.hold(ctx, session.Plain)
	if err != nil {
		return nil, err
	}
	defer u.yield()
	a.change(func() { a.prepared = true })
	stmt, err := a.session.Tx.PrepareContext(u.ctx, query)
	return stmt, u.end(err)
}

// own runs one of the store's statements.
func (a *attempt) own(ctx context.Context, effect session.Effect, s engine.Statement) error {
	u, err := a.hold(ctx, effect)
	if err != nil {
		return err
	}
	defer u.yield()
	_, err = a.session.Tx.ExecContext(u.ctx, s.SQL, s.Args...)
	return u.end(err)
}
