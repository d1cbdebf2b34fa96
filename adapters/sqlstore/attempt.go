package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

var (
	errReturned = fmt.Errorf("sqlstore: the handler has returned: %w", sql.ErrTxDone)
	errBusy     = errors.New("sqlstore: the transaction is busy with a statement, or with rows that were left open")
)

// attempt implements [engine.Attempt]. database/sql itself keeps a finished
// transaction off its connection.
type attempt struct {
	engine.Run
	driver  driver
	lenient session.Lenient  // nil unless its database is
	session *session.Session // nil until it, or the commit before it, has begun it
	shared  bool             // it is a turn in a group
	call    *session.Call    // nil unless its session may go on to another
	passes  bool             // it is to, at the commit
	passed  bool             // and has

	// watched keeps the real transaction from the handler, which gets a [standIn]. Statements then
	// go one at a time, and each is seen to its end.
	watched bool
	sending sync.Mutex

	savepoints atomic.Int64

	mu       sync.Mutex
	current  *use    // the watched statement that has the connection
	proxy    *sql.Tx // the stand-in, once there is one
	dismiss  func()
	running  int   // statements, watched or not
	prepared bool  // the handler has prepared a statement, which lasts as long as the session
	returned bool  // the handler is shut out
	used     bool  // a statement has run
	unsure   bool  // the transaction may have ended
	unread   bool  // or may have failed in the rows of the latest statement
	failure  error // the first error since a statement last succeeded
	doomed   error // a failure that no savepoint undoes
	trouble  engine.Trouble

	// results closes each of the rows that the handler has had unwatched, up to maxResults.
	results []func()
}

// maxResults is the number of queries at which an attempt stops holding on to their rows, and passes nothing on.
const maxResults = 64

func (a *attempt) Send(ctx context.Context, s engine.Statement) error {
	return a.own(ctx, session.Plain, s)
}

func (*attempt) Flush(context.Context) error { return nil }

func (a *attempt) change(fn func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fn()
}

// fragile says that a failed statement may have ended the transaction without a word. After
// a failure PostgreSQL refuses statements itself.
func (a *attempt) fragile() bool { return a.lenient != nil || a.session.Fragile }

// refusal says why a statement may not run now, or returns nil. The caller holds mu.
func (a *attempt) refusal(effect session.Effect) error {
	switch {
	case a.returned:
		return errReturned
	case a.current != nil:
		return errBusy
	case a.doomed != nil:
		return a.doomed
	case a.failure != nil && a.fragile() && effect != session.Rewinds:
		return fmt.Errorf("%w: %w", engine.ErrSwallowed, a.failure)
	default:
		return a.Refusal()
	}
}

// note records how a statement ended. A rollback to a savepoint that succeeds shows that the
// transaction is alive, and undoes the failure.
func (a *attempt) note(effect session.Effect, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.used, a.unread = true, false
	a.unsure = a.unsure || err != nil || effect != session.Plain
	if a.failure == nil || err == nil && (!a.fragile() || effect == session.Rewinds) {
		a.failure = err
	}
	if a.shared && err != nil && a.driver.dialect.Classify(err).Is(engine.Contention) {
		a.trouble.Contended = true
	}
}

// doom returns err, after which nothing commits.
func (a *attempt) doom(err error) error {
	a.change(func() { a.doomed = cmp.Or(a.doomed, err) })
	return err
}

// standIn returns what a watched handler has in place of the transaction.
func (a *attempt) standIn() (*sql.Tx, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned {
		return nil, errReturned
	}
	if a.proxy == nil {
		a.proxy, a.dismiss = newStandIn(a)
	}
	return a.proxy, nil
}

// raw returns the real transaction, for a handler that is not watched.
func (a *attempt) raw() *sql.Tx { return a.session.Tx.(*sql.Tx) }

// expose notes that a handler which is not watched can run statements unseen. It reports false
// once that has returned, when the transaction may be another's.
func (a *attempt) expose() (inTime bool) {
	if !a.watched {
		a.change(func() { a.unsure, inTime = true, !a.returned })
	}
	if inTime {
		a.Watch(a.changes)
	}
	return inTime
}

// lend notes rows that the handler may not close.
func (a *attempt) lend(closeRows func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.watched && len(a.results) < maxResults {
		a.results = append(a.results, closeRows)
	}
}

// changes counts the rows that the transaction has written. The caller's context
// must not interrupt that, which would cost the connection.
func (a *attempt) changes(ctx context.Context) (rows int64, err error) {
	ctx, cancel := engine.Detach(ctx)
	defer cancel()
	err = a.session.Tx.QueryRowContext(ctx, a.session.Database.(session.Verifier).CountChanges()).Scan(&rows)
	return rows, err
}

// shutOut ends the handler's use of the transaction. The caller holds mu.
func (a *attempt) shutOut() {
	if !a.returned && a.dismiss != nil {
		go a.dismiss()
	}
	a.returned = true
}

// finish shuts the handler out, and fails unless what it did can be committed. It leaves passes true only
// if the handler has no way left to reach the session.
func (a *attempt) finish(ctx context.Context) error {
	a.mu.Lock()
	err := a.refusal(session.Plain)
	if err == nil && a.failure != nil {
		err = fmt.Errorf("%w: %w", engine.ErrSwallowed, a.failure)
	}
	_, judged := a.session.Database.(session.Judge)
	a.passes = a.passes && !a.unsure && !a.prepared && a.running == 0 && len(a.results) < maxResults
	// Tx.Commit would close any rows first. Without it, one more answer shows that none are left to read.
	sure := judged && !a.unsure && !a.unread && (!a.passes || len(a.results) == 0)
	a.shutOut()
	a.mu.Unlock()

	if verifier, ok := a.session.Database.(session.Verifier); ok && err == nil && !sure {
		if err = verifier.Verify(ctx, a.session); err != nil {
			a.note(session.Plain, err)
		}
	}
	if a.passes && err == nil {
		for _, closeRows := range a.results { // or lib/pq would hang up on the next call once their context ended
			closeRows()
		}
	}
	return err
}

func (a *attempt) Commit(ctx context.Context) error {
	return a.commit(ctx, a.call.MayPass(a.session), func() (bool, error) {
		err := a.call.CommitAndPass(ctx, a.session)
		return err == nil, err
	})
}

// commit commits through pass if the session may go on to another call, which that reports having done.
func (a *attempt) commit(ctx context.Context, mayPass bool, pass func() (bool, error)) error {
	a.passes = mayPass
	err := a.finish(ctx)
	if err != nil {
		return err
	}
	if a.passes {
		a.passed, err = pass()
	} else {
		err = a.session.Commit(ctx)
	}
	a.note(session.Plain, err)
	return err
}

func (a *attempt) End(ctx context.Context) engine.Ending {
	if a.passed {
		return engine.Ending{}
	}
	a.mu.Lock()
	a.shutOut()
	current, failure, used := a.current, a.failure, a.used
	a.mu.Unlock()

	if current != nil {
		current.interrupt()
		a.session.Abandon(failure)
		return engine.Ending{Failure: failure}
	}

	ctx, cancel := engine.Detach(ctx)
	defer cancel()
	defer a.session.Close(ctx, failure)
	err := a.session.Rollback(ctx)
	if err == nil && a.lenient != nil && used {
		_ = a.lenient.Audit(ctx, a.session, session.Rewinds, nil) // the session keeps what it finds
	}
	// SQLite and lib/pq fail to roll back a transaction that has ended.
	over := errors.Is(err, sql.ErrTxDone) || errors.Is(failure, session.ErrEnded) || a.session.Fragile
	return engine.Ending{Failure: failure, Disconnected: err != nil && !over}
}
