package letters

import (
	"context"
	"time"
)

// OperationsPage is the most operations that one call returns.
const OperationsPage = 50

// Operation is the record of a change to many letters, such as a replay. It outlives the
// process that runs it, and is kept for [Retention] after its last report.
type Operation struct {
	ID string

	// Report is what was asked and what has come of it, in its runner's format.
	Report []byte
	// Subjects lists its letters, in that format too. It is dropped when the operation ends.
	Subjects []byte

	StartedAt, ReportedAt time.Time
	// StopBy is the first person who asked for it to stop, or "".
	StopBy string

	// Lapsed is true if it has not ended, and has had no report for [HeartbeatLife].
	Ended, Lapsed bool
}

// Logbook keeps operations.
type Logbook interface {
	// Begin stores o's ID, Report and Subjects, and reports whether that ID was free. It
	// removes the operations that have expired.
	Begin(ctx context.Context, o Operation) (bool, error)
	// Report replaces an operation's, and returns its StopBy.
	Report(ctx context.Context, id string, report []byte, ended bool) (stopBy string, err error)
	// AskToStop sets StopBy, unless that is set or the operation has ended.
	AskToStop(ctx context.Context, id, actor string) error

	// Operation returns one, or the zero Operation. It has its Subjects only if it has lapsed.
	Operation(ctx context.Context, id string) (Operation, error)
	// Operations returns the newest first, without their Subjects.
	Operations(ctx context.Context) ([]Operation, error)
}
