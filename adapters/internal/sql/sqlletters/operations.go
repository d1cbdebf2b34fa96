package sqlletters

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/letters"
)

// Begin tells its own row by a number, since databases differ on how they count the rows of an upsert.
func (s store) Begin(ctx context.Context, o letters.Operation) (isNew bool, err error) {
	runner := rand.Int64()
	err = s.write(ctx, "recording an operation", func(s *session) {
		var expired []string
		s.Query(func(row engine.Row) error {
			expired = append(expired, "")
			return row.Scan(&expired[len(expired)-1])
		}, `SELECT id FROM {operations} WHERE expires_at <= {now} ORDER BY expires_at {limit $1}`, letters.OperationsPage)
		for _, id := range expired { // one by one, which locks no range
			s.Exec(`DELETE FROM {operations} WHERE id = $1`, id)
		}
		s.Exec(`INSERT INTO {operations} (id, runner, started_at, expires_at, ended, stop_by, report, subjects)
			VALUES ($1, $2, {now}, {now+$3}, false, $4, $5, $6) {or_update id} id = $1`,
			o.ID, runner, retention, []byte{}, notNull(o.Report), notNull(o.Subjects))
		s.Query(engine.Into(&isNew), `SELECT runner = $2 FROM {operations} WHERE id = $1`, o.ID, runner)
	})
	return isNew, err
}

func (s store) Report(ctx context.Context, id string, report []byte, ended bool) (stopBy string, err error) {
	err = s.write(ctx, "recording an operation's progress", func(s *session) {
		s.Exec(`UPDATE {operations} SET report = $2, expires_at = {now+$3} WHERE id = $1`, id, notNull(report), retention)
		if ended {
			s.Exec(`UPDATE {operations} SET ended = true, subjects = NULL WHERE id = $1`, id)
		}
		s.Query(engine.Into((*engine.Text)(&stopBy)), `SELECT stop_by FROM {operations} WHERE id = $1`, id)
	})
	return stopBy, err
}

func (s store) AskToStop(ctx context.Context, id, actor string) error {
	return s.write(ctx, "stopping an operation", func(s *session) {
		s.Exec(`UPDATE {operations} SET stop_by = $2 WHERE id = $1 AND NOT ended AND length(stop_by) = 0`, id, []byte(actor))
	})
}

func (s store) Operation(ctx context.Context, id string) (o letters.Operation, err error) {
	err = s.read(ctx, "reading an operation", func(s *session) {
		for _, o = range s.operations(`WHERE id = $1`, id) {
			if o.Lapsed {
				s.Query(engine.Into(&o.Subjects), `SELECT subjects FROM {operations} WHERE id = $1`, id)
			}
		}
	})
	return o, err
}

func (s store) Operations(ctx context.Context) (all []letters.Operation, err error) {
	err = s.read(ctx, "listing operations", func(s *session) {
		all = s.operations(`ORDER BY started_at DESC {limit $1}`, letters.OperationsPage)
	})
	return all, err
}

func (s *session) operations(which string, args ...any) (all []letters.Operation) {
	type at = engine.Time
	s.Query(func(row engine.Row) error {
		var (
			o   letters.Operation
			now time.Time
		)
		err := row.Scan(&o.ID, &o.Report, (*at)(&o.StartedAt), (*at)(&o.ReportedAt), (*engine.Text)(&o.StopBy), &o.Ended, (*at)(&now))
		o.ReportedAt = o.ReportedAt.Add(-letters.Retention)
		o.Lapsed = !o.Ended && now.Sub(o.ReportedAt) >= letters.HeartbeatLife
		all = append(all, o)
		return err
	}, `SELECT id, report, started_at, expires_at, stop_by, ended, {now} FROM {operations} `+which, args...)
	return all
}
