package pgxstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/postgres"
	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// A connection's transaction status, as PostgreSQL reports it.
const (
	statusIdle = 'I'
	statusInTx = 'T'
)

var (
	errReturned = fmt.Errorf("pgxstore: the handler has returned: %w", pgx.ErrTxClosed)
	errBusy     = errors.New("pgxstore: the transaction is busy with a statement, or with rows or batch results that were left open")
	errEnded    = errors.New("pgxstore: the transaction was ended or aborted by SQL or through its raw connection")

	errEncoderPanicked = errors.New("pgxstore: encoding a queued argument panicked")
)

// attempt implements [engine.Attempt]. The handler borrows the connection for
// each statement, so nothing that it leaves running can touch the connection
// once that has gone back to the pool.
type attempt struct {
	engine.Run
	driver driver
	conn   *pgxpool.Conn
	raw    pgx.Tx
	turn   int // in a shared transaction

	acquired time.Time // when conn left the pool
	chained  bool      // the commit before it has begun it

	mu         sync.Mutex
	trouble    engine.Trouble
	queue      []queued
	savepoints int
	returned   bool  // the handler is shut out
	borrowed   bool  // the handler has the connection
	rawShared  bool  // the handler has objects that refer to raw itself
	failure    error // what aborted the transaction, until a savepoint undoes it
	doomed     error // a failure that no savepoint undoes
}

type queued struct {
	engine.Statement
	turn int
}

// Send queues s.
func (a *attempt) Send(_ context.Context, s engine.Statement) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned {
		return errReturned
	}
	a.queue = append(a.queue, queued{s, a.turn})
	return nil
}

func (a *attempt) Flush(ctx context.Context) error {
	err := a.borrow(ctx)
	if err == nil {
		a.giveBack(nil)
	}
	return err
}

// borrow sends what is queued and, if it returns nil, leaves the connection
// with the caller until giveBack.
func (a *attempt) borrow(ctx context.Context) error {
	queue, err := a.take()
	if err != nil || len(queue) == 0 {
		return err
	}
	if refused, err := a.send(ctx, queue, false); err != nil {
		a.mu.Lock()
		a.blame(refused)
		a.mu.Unlock()
		// The handler may take this for the failure of its direct statement,
		// and recover from it without the queued writes.
		err = a.doom(fmt.Errorf("pgxstore: a queued statement failed: %w", err))
		a.giveBack(err)
		return err
	}
	return nil
}

func (a *attempt) take() ([]queued, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.usable(); err != nil {
		return nil, err
	}
	a.borrowed = true
	queue := a.queue
	a.queue = nil
	return queue, nil
}

func (a *attempt) usable() error {
	switch {
	case a.returned:
		return errReturned
	case a.borrowed:
		return errBusy
	case a.doomed != nil:
		return a.doomed
	case a.pgConn().TxStatus() == statusIdle:
		return errEnded // from here on, each statement would commit on its own
	default:
		return a.Refusal()
	}
}

// send runs queue, and then COMMIT if asked, in one round trip. It returns what [confirm] does.
func (a *attempt) send(ctx context.Context, queue []queued, commit bool) (*queued, error) {
	if len(queue) == 0 && commit {
		return nil, a.raw.Commit(ctx) // a batch would cost both sides more
	}
	batch := batchOf(queue)
	if commit {
		batch.Queue("commit")
	}
	results := a.sendBatch(ctx, batch)
	refused, err := confirm(results, queue, commit)
	return refused, cmp.Or(err, results.Close())
}

func batchOf(queue []queued) *pgx.Batch {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, len(queue)+3)}
	for _, s := range queue {
		batch.Queue(s.SQL, s.Args...)
	}
	return batch
}

// confirm reads the answers to queue, and then to a commit if asked. With an error, it
// returns the first statement of queue that was not confirmed, if any.
func confirm(results pgx.BatchResults, queue []queued, commit bool) (*queued, error) {
	for i := range queue {
		if _, err := results.Exec(); err != nil {
			return &queue[i], err
		}
	}
	if !commit {
		return nil, nil //nolint:nilnil // nothing was refused
	}
	tag, err := results.Exec()
	if err == nil && tag.String() != "COMMIT" {
		err = pgx.ErrTxCommitRollback
	}
	return nil, err
}

// sendBatch turns a panic in an argument's encoder into an error. In a group, this
// goroutine may be a neighbour's or the leader's.
func (a *attempt) sendBatch(ctx context.Context, batch *pgx.Batch) (results pgx.BatchResults) {
	defer func() {
		if value := recover(); value != nil {
			_ = a.pgConn().Close(ctx) // pgx has left it locked
			results = failed(fmt.Errorf("%w: %v\n\n%s", errEncoderPanicked, value, debug.Stack()))
		}
	}()
	return a.raw.SendBatch(ctx, batch)
}

func (a *attempt) blame(refused *queued) {
	if refused != nil {
		a.trouble.Refused, a.trouble.RefusedTurn = true, refused.turn
	}
}

// giveBack ends a borrow whose statement finished with err.
func (a *attempt) giveBack(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.borrowed = false
	a.trouble.Contended = a.trouble.Contended || err != nil && postgres.Dialect{}.Classify(err).Is(engine.Contention)
	switch {
	case a.healthy():
		a.failure = nil
	case a.failure == nil:
		a.failure = err
	}
}

func (a *attempt) doom(err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.doomed == nil {
		a.doomed = err
	}
	return err
}

func (a *attempt) pgConn() *pgconn.PgConn { return a.raw.Conn().PgConn() }

func (a *attempt) healthy() bool {
	return !a.pgConn().IsClosed() && a.pgConn().TxStatus() == statusInTx
}

// shutOut ends the handler's use of the transaction, and fails unless what it did
// can be committed.
func (a *attempt) shutOut() error {
	err := a.usable()
	a.returned = true
	switch {
	case err != nil:
		return err
	case a.healthy():
		return nil
	case a.failure != nil:
		return fmt.Errorf("%w: %w", engine.ErrSwallowed, a.failure)
	default:
		return errEnded
	}
}

// Commit sends what is queued and COMMIT in one round trip.
func (a *attempt) Commit(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.shutOut(); err != nil {
		return err
	}

	refused, err := a.send(ctx, a.queue, true)
	return a.committed(ctx, refused, err)
}

// committed takes the answer to a commit, and returns the error that counts.
func (a *attempt) committed(ctx context.Context, refused *queued, err error) error {
	a.failure = err
	_, unsent := errors.AsType[pgx.ErrPreprocessingBatch](a.failure)
	unsent = unsent || isBadArgument(a.failure)
	if unsent || postgres.SQLState(a.failure) != "" {
		a.blame(refused)
	}
	if a.failure != nil && !unsent && a.pgConn().IsClosed() && !postgres.IsRefusal(a.failure) {
		return engine.OutcomeUnknown(a.failure)
	}
	return vet(ctx, a.conn.Conn(), a.failure)
}

func (a *attempt) End(ctx context.Context) engine.Ending {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.returned = true

	if a.conn == nil { // it has gone to the next call
		return engine.Ending{}
	}
	if a.borrowed {
		// Another goroutine may be using the connection this very moment. The
		// socket is the one part of it that is safe to touch.
		_ = a.conn.Hijack().PgConn().Conn().Close()
		return engine.Ending{Failure: a.failure}
	}
	return a.release(ctx)
}

func (a *attempt) release(ctx context.Context) engine.Ending {
	defer a.conn.Release()
	closeIfSpoiled(ctx, a.conn.Conn(), a.failure)

	// After a commit, this only closes raw to whatever still refers to it.
	if a.rawShared || a.pgConn().TxStatus() != statusIdle {
		ctx, cancel := engine.Detach(ctx)
		defer cancel()
		_ = a.raw.Rollback(ctx) // a failure closes the connection, which rolls back too
	}
	return engine.Ending{Failure: a.failure, Disconnected: a.pgConn().IsClosed() && !isBadArgument(a.failure)}
}

// isBadArgument reports a batch argument that pgx could not encode, over which
// it closes a connection that was in good order.
func isBadArgument(err error) bool {
	batch, ok := errors.AsType[pgx.ErrPreprocessingBatch](err)
	return ok && strings.HasPrefix(batch.Error(), "error preprocessing batch (build)") || errors.Is(err, errEncoderPanicked)
}
