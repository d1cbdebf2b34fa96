package sqloutbox

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/oncemill/oncemill/internal/txstore"
)

const (
	// admitRows keeps a turn at the schedule short.
	admitRows = 1000

	// batchRows is how many of a lane's messages go before other lanes get a
	// turn, and so how many of them a crash can double.
	batchRows = 16

	// batchBytes bounds a batch of more than one row, so that what waits behind
	// a slow message leaves memory for other lanes.
	batchBytes = 128 << 10
)

// table is one running relay's SQL. It keeps nothing in a session, and passes
// lists as text, which every driver and pooler can carry.
//
// A queue's statistics are always stale, and a plan made for an empty table may
// meet a million rows. So the statements reach rows only by index or ctid, in
// forms that leave the planner no other choice.
type table struct {
	store  *txstore.Store
	lease  time.Duration
	holder int64
}

func newTable(store *txstore.Store, lease time.Duration) table {
	return table{store: store, lease: lease, holder: rand.Int64()}
}

// tx is a transaction on the table.
type tx struct {
	table
	q txstore.Querier
}

// transact runs fn in a transaction that the server ends if this process
// freezes.
func (t table) transact(ctx context.Context, doing string, fn func(context.Context, tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, txstore.Timeout)
	defer cancel()
	return t.store.Write(ctx, doing, func(q txstore.Querier) error {
		tx := tx{t, q}
		err := tx.exec(ctx, `SELECT
			set_config('idle_in_transaction_session_timeout', $1, true), set_config('lock_timeout', '1s', true),
			set_config('jit', 'off', true),
			set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
			set_config('enable_sort', 'off', true)`, strconv.FormatInt(t.lease.Milliseconds(), 10))
		if err != nil {
			return err
		}
		return fn(ctx, tx)
	})
}

// schedule is transact with the right to change outbox_lanes. Relays take turns,
// or one could drop a lane as empty while another counts on it for a new row.
// Nothing large is read meanwhile: the server would wait for a frozen reader
// without any timeout.
//
// Its commit waits for neither disk nor standby: losing it only causes further
// copies.
func (t table) schedule(ctx context.Context, fn func(context.Context, tx) error) error {
	return t.transact(ctx, "scheduling the outbox", func(ctx context.Context, tx tx) error {
		err := tx.exec(ctx, `SELECT pg_advisory_xact_lock($1), set_config('synchronous_commit', 'off', true)`, t.store.Schema().LockID("outbox"))
		if err != nil {
			return err
		}
		return fn(ctx, tx)
	})
}

func (t tx) exec(ctx context.Context, sql string, args ...any) error {
	_, err := t.q.Exec(ctx, t.store.Schema().Statement(sql, args...))
	return err
}

// settle records what the batches did and gives their lanes up. It may be
// repeated. A row that someone has locked is left, and its lane waits a while.
func (t tx) settle(ctx context.Context, batches []*batch) error {
	if len(batches) == 0 {
		return nil
	}
	outcomes := make([]outcome, len(batches))
	for i, b := range batches {
		outcomes[i] = b.progress()
	}
	encoded, err := json.Marshal(outcomes)
	if err != nil {
		return err
	}

	const withOutcomes = `WITH outcomes AS (
		SELECT * FROM json_to_recordset($1::text::json)
		AS o (lane uuid, sent bigint[], failed bigint, attempts integer, error text, pause bigint)
	)`
	err = t.exec(ctx, withOutcomes+`, sent AS (
			DELETE FROM {outbox} WHERE ctid = ANY (ARRAY(
				SELECT m.ctid FROM outcomes o, unnest(o.sent) s (id),
				LATERAL (SELECT ctid FROM {outbox} WHERE lane = o.lane AND id = s.id FOR UPDATE SKIP LOCKED) m))
		), failed AS (
			UPDATE {outbox} u SET attempts = o.attempts, last_error = o.error FROM outcomes o,
			LATERAL (SELECT ctid FROM {outbox} WHERE lane = o.lane AND id = o.failed FOR UPDATE SKIP LOCKED) m
			WHERE u.ctid = m.ctid
		)
		DELETE FROM {outbox_lanes} WHERE lane = ANY (ARRAY(SELECT lane FROM outcomes)) AND holder = $2`,
		string(encoded), t.holder)
	if err != nil {
		return err
	}
	return t.exec(ctx, withOutcomes+`
		INSERT INTO {outbox_lanes} (lane, failing, due_at)
		SELECT o.lane, head.attempts > 0,
			clock_timestamp() + CASE WHEN head.id = ANY (o.sent) THEN $2::bigint ELSE o.pause END * interval '1 microsecond'
		FROM outcomes o, LATERAL (SELECT id, attempts FROM {outbox} WHERE lane = o.lane ORDER BY id LIMIT 1) head
		ON CONFLICT DO NOTHING`, string(encoded), t.lease.Microseconds())
}

func (t tx) renew(ctx context.Context, batches []*batch) error {
	if len(batches) == 0 {
		return nil
	}
	return t.exec(ctx, `UPDATE {outbox_lanes} SET due_at = {now+$3} WHERE lane = ANY ($1::text::uuid[]) AND holder = $2`,
		lanesOf(batches), t.holder, t.lease.Microseconds())
}

// admit schedules the lanes of new rows. It marks each row, where a cursor would
// pass over one that commits late. oldest is 0 if the outbox is empty.
func (t tx) admit(ctx context.Context) (more bool, oldest time.Duration, err error) {
	var admitted, micros int64
	err = txstore.QueryRow(ctx, t.q, t.store.Schema().Statement(`
		WITH arrived AS (
			UPDATE {outbox} SET seen = true WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM {outbox} WHERE NOT seen ORDER BY created_at LIMIT $1 FOR UPDATE SKIP LOCKED))
			RETURNING lane, created_at
		), scheduled AS (
			INSERT INTO {outbox_lanes} (lane, due_at) SELECT lane, least(min(created_at), now()) FROM arrived GROUP BY lane
			ON CONFLICT DO NOTHING
		)
		SELECT (SELECT count(*) FROM arrived), coalesce(1e6 * extract(epoch FROM clock_timestamp() - least(
			(SELECT created_at FROM {outbox} WHERE seen ORDER BY created_at LIMIT 1),
			(SELECT created_at FROM {outbox} WHERE NOT seen ORDER BY created_at LIMIT 1))), 0)::bigint`, admitRows),
		&admitted, &micros)
	return admitted == admitRows, time.Duration(micros) * time.Microsecond, err
}

// claim leases up to limit lanes that are due, of which up to retries are failing.
func (t tx) claim(ctx context.Context, limit, retries int) (batches []*batch, err error) {
	if limit == 0 {
		return nil, nil
	}
	const due = ` due_at <= statement_timestamp() ORDER BY due_at `
	err = t.q.Query(ctx, t.store.Schema().Statement(`
		UPDATE {outbox_lanes} SET holder = $1, due_at = {now+$2} WHERE ctid = ANY (ARRAY(
			(SELECT ctid FROM {outbox_lanes} WHERE failing AND`+due+`LIMIT $4) UNION ALL
			(SELECT ctid FROM {outbox_lanes} WHERE NOT failing AND`+due+`LIMIT $3) LIMIT $3))
		RETURNING lane::text, failing`, t.holder, t.lease.Microseconds(), limit, retries),
		func(result txstore.Row) error {
			b := &batch{}
			batches = append(batches, b)
			return result.Scan(&b.lane, &b.retry)
		})
	return batches, err
}

// load fills the batches, first rows first, until they have maxBytes or more.
// Some may stay empty. If it succeeds, no crash or failover can take the rows back.
func (t table) load(ctx context.Context, batches []*batch, maxBytes int) error {
	if len(batches) == 0 {
		return nil
	}
	return t.transact(ctx, "reading the outbox", func(ctx context.Context, tx tx) error {
		err := tx.q.Query(ctx, t.store.Schema().Statement(`
			SELECT batch, size, id, attempts, topic, ordering_key, uuid, metadata, payload FROM (
				SELECT *, sum(size) OVER (ORDER BY place, id) - size AS before
				FROM unnest($1::text::uuid[]) WITH ORDINALITY l (leased, batch), LATERAL (
					SELECT *, row_number() OVER (ORDER BY id) AS place, sum(size) OVER (ORDER BY id) AS so_far FROM (
						SELECT *, length(uuid) + length(metadata) + length(payload) AS size
						FROM {outbox} WHERE lane = leased ORDER BY id LIMIT $2
					) front
				) m WHERE place = 1 OR so_far <= $3::bigint
			) counted WHERE before < $4::bigint ORDER BY place, id`, lanesOf(batches), batchRows, batchBytes, maxBytes),
			func(result txstore.Row) error {
				var (
					n, size int
					r       row
				)
				if err := result.Scan(&n, &size, &r.id, &r.attempts, &r.topic, &r.orderingKey, &r.uuid, &r.metadata, &r.payload); err != nil {
					return err
				}
				b := batches[n-1]
				b.rows, b.bytes = append(b.rows, r), b.bytes+size
				return nil
			})
		if err != nil {
			return err
		}
		return tx.confirm(ctx)
	})
}

// confirm makes the commit wait until what the transaction has read is durable. Only
// one that has written waits, so it adds and removes a lane that nobody else wants.
func (t tx) confirm(ctx context.Context) error {
	lane := `'` + laneOf("", "") + `'`
	return t.exec(ctx, `INSERT INTO {outbox_lanes} (lane, due_at) VALUES (`+lane+`, now()); DELETE FROM {outbox_lanes} WHERE lane = `+lane)
}

// lanesOf returns an array literal.
func lanesOf(batches []*batch) string {
	lanes := make([]string, len(batches))
	for i, b := range batches {
		lanes[i] = b.lane
	}
	return "{" + strings.Join(lanes, ",") + "}"
}
