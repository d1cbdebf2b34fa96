package postgres

import (
	"errors"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// A commit can be followed, in one round trip, by the next message's claim. The server answers them
// all at once, so that claim gives up on any lock that it does not get within a moment. An error
// has the server answer, and skip whatever follows: no claim runs outside its transaction.
const (
	// CommitAndBegin never leaves the session idle, so a pooler cannot move it to another connection.
	CommitAndBegin = `commit and chain`

	// LockKeys comes before the claim, which would wait for its table before it sets any limit.
	LockKeys = `lock only {processed_events} in row exclusive mode nowait`
)

// MayNotPrepare reports that err denies the right to prepare the claim. pgx prepares a whole
// batch before it runs any of it, and so inside the transaction that is about to commit.
func MayNotPrepare(err error, claim *engine.Claim) bool {
	const insufficientPrivilege = "42501"
	unsent, ok := errors.AsType[interface {
		error
		SQL() string
	}](err)
	return ok && unsent.SQL() == claim.Insert.SQL && SQLState(err) == insufficientPrivilege
}
