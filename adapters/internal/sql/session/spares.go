package session

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// While a store is busy, a commit leaves its session to the next call and not to the pool. That call
// finds the settings made or the transaction begun, and its statements prepared.

const (
	// spareLife is how long a session waits for the next call.
	spareLife = 10 * time.Millisecond

	// chainLife is how long a session can go from call to call. The pool's limit on a connection's
	// age has to wait for it, and so do a pooler's other clients.
	chainLife = 250 * time.Millisecond

	// keepFrom is how many commits show that a chain will repay the preparing of its statements.
	keepFrom = 3
)

// Chainer is a [Database] whose session can go from one handler's transaction to the next.
type Chainer interface {
	// Spares is nil if anything may prepare a connection for each caller as it leaves the pool, as
	// by setting its tenant. No message may get a connection that was prepared for another.
	Spares() *Spares

	// WouldPrepare reports whether the session's driver prepares each statement that has arguments
	// anew, and it is safe to keep them prepared instead.
	WouldPrepare(ctx context.Context, s *Session) (bool, error)
}

// Pipeliner is a [Chainer] whose driver can send a commit and the next claim in one round trip.
type Pipeliner interface {
	// CommitAndClaim is [engine.Chainer.CommitAndClaim] on conn.
	CommitAndClaim(ctx context.Context, conn *sql.Conn, claim *engine.Claim) (claimed bool, err error)
}

// Spares has the sessions that wait for a call. It has none once the last call has left.
type Spares struct {
	db                   *sql.DB
	commit               string
	begins               bool
	spareLife, chainLife time.Duration

	mu      sync.Mutex
	idle    []*spare
	calls   int
	waiting int // calls that have yet to ask for a session
}

// NewSpares takes the statement that commits and leaves a session ready for a claim. If that begins the
// next transaction, it fixes the time that the next handler will see.
func NewSpares(db *sql.DB, commit string, begins bool) *Spares {
	return &Spares{db: db, commit: commit, begins: begins, spareLife: spareLife, chainLife: chainLife}
}

type spare struct {
	*Session
	began  time.Time // no later than its transaction
	expiry *time.Timer
}

// Call is one that may take a spare session, and leave one. A nil Call does neither.
type Call struct {
	spares  *Spares
	arrived time.Time
	asked   bool
}

type callKey struct{ *Spares }

// Enter returns a context for [Spares.CallOf]. The call must leave.
func (p *Spares) Enter(ctx context.Context) (context.Context, *Call) {
	c := &Call{spares: p, arrived: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls, p.waiting = p.calls+1, p.waiting+1
	return context.WithValue(ctx, callKey{p}, c), c
}

// CallOf returns nil if ctx has not entered.
func (p *Spares) CallOf(ctx context.Context) *Call {
	c, _ := ctx.Value(callKey{p}).(*Call)
	return c
}

// Leave closes the spare sessions if no other call is left to take them.
func (c *Call) Leave() {
	var unwanted []*spare
	p := c.spares
	p.mu.Lock()
	c.stopWaiting()
	if p.calls--; p.calls == 0 {
		unwanted, p.idle = p.idle, nil
	}
	p.mu.Unlock()
	for _, s := range unwanted {
		s.expiry.Stop()
		s.Close(s.Context, nil)
	}
}

// stopWaiting needs the lock held.
func (c *Call) stopWaiting() {
	if !c.asked {
		c.asked = true
		c.spares.waiting--
	}
}

// Decline says that the call has a session already.
func (c *Call) Decline() {
	if c != nil {
		c.spares.mu.Lock()
		defer c.spares.mu.Unlock()
		c.stopWaiting()
	}
}

// Take returns nil if no spare session suits.
func (c *Call) Take(ctx context.Context) *Session {
	if c == nil {
		return nil
	}
	s := c.pop()
	if s != nil && s.commits == keepFrom {
		ctx, cancel := context.WithTimeout(ctx, engine.Timeout)
		defer cancel()
		if err := s.KeepStatements(ctx); err != nil {
			s.Close(ctx, err)
			return nil
		}
	}
	return s
}

// pop passes over a transaction that is older than the call. By its clock, the handler could run
// before one that had finished when this message was sent.
func (c *Call) pop() *Session {
	p := c.spares
	p.mu.Lock()
	defer p.mu.Unlock()
	c.stopWaiting()
	last := len(p.idle) - 1
	if last < 0 || p.begins && p.idle[last].began.Before(c.arrived) {
		return nil
	}
	s := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	s.expiry.Stop()
	return s.Session
}

// MayPass reports whether another call is likely to take s. While the pool has no connection left,
// somebody may be waiting there, and comes first.
func (c *Call) MayPass(s *Session) bool {
	if c == nil {
		return false
	}
	p := c.spares
	p.mu.Lock()
	likely := p.waiting > len(p.idle) || !p.begins && p.calls > 1
	p.mu.Unlock()
	if !likely || time.Since(s.opened) > p.chainLife {
		return false
	}
	pool := p.db.Stats()
	return pool.InUse != pool.MaxOpenConnections
}

// CommitAndPass is [Session.Commit] for a transaction that is known to be alive, and to have nothing running or
// open. If it succeeds, the connection is the next call's, and s must not be used again, even to close it.
func (c *Call) CommitAndPass(ctx context.Context, s *Session) error {
	p, began := c.spares, time.Now()
	s.ended = true
	_, err := s.Tx.ExecContext(ctx, p.commit)
	if err := s.committed(ctx, err); err != nil {
		return err
	}
	next := &spare{began: began, Session: s.successor()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle, next.expiry = append(p.idle, next), time.AfterFunc(p.spareLife, func() { p.expire(next) })
	return nil
}

// CommitAndClaim is [Call.CommitAndPass] for one particular call. Unless it
// returns the session in which that one's claim has run, s is still to be closed.
func (s *Session) CommitAndClaim(ctx context.Context, through Pipeliner, claim *engine.Claim) (*Session, error) {
	s.ended = true
	claimed, err := through.CommitAndClaim(ctx, s.Conn, claim)
	if !claimed {
		return nil, err
	}
	return s.successor(), nil
}

func (s *Session) successor() *Session {
	return &Session{
		Database: s.Database, Conn: s.Conn, Tx: s.Tx, Context: s.Context, abort: s.abort, Undo: s.Undo,
		Prepared: s.Prepared, opened: s.opened, commits: s.commits + 1,
	}
}

func (p *Spares) expire(s *spare) {
	p.mu.Lock()
	i := slices.Index(p.idle, s)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	p.mu.Unlock()
	if i >= 0 {
		s.Close(s.Context, nil)
	}
}
