package postgres

// These follow a commit in one round trip, and claim the next message's key. The server answers
// them all at once, so the claim gives up on any lock that it does not get within a moment. An
// error has the server answer, and skip whatever follows: no claim runs outside its transaction.
const (
	// CommitAndBegin never leaves the session idle, so a pooler cannot move it to another connection.
	CommitAndBegin = `commit and chain`

	// BoundChained is a statement of its own, since ChainedClaim locks its table before it runs.
	BoundChained = `SELECT set_config('oncemill.lock_timeout', current_setting('lock_timeout'), true),
		set_config('lock_timeout', '5', true), {limit_idling}, {durably}`

	// ChainedClaim is [engine.SQL.Claim] without its $6.
	ChainedClaim = `INSERT INTO {processed_events} (consumer, scope, id, fingerprint, processed_at, expires_at)
		VALUES ($1, $2, $3, $4, {now}, {now+$5})
		ON CONFLICT DO NOTHING
		RETURNING CASE WHEN set_config('lock_timeout', current_setting('oncemill.lock_timeout'), true) IS NOT NULL THEN processed_at END`
)
