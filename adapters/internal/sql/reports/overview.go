package reports

import (
	"context"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/letters"
)

// Overview takes the same few statements for any number of consumers.
func (s reports) Overview(ctx context.Context, in letters.Intervals, causes int) (o letters.Overview, err error) {
	err = s.Read(ctx, "surveying the consumers", func(x *engine.Exchange) {
		o = letters.Overview{}
		o.Keys, _ = countKeys(x)
		for _, query := range []string{
			names(x, "{processed_events}"), names(x, "{leases}"),
			`SELECT consumer FROM {prune_marks} UNION SELECT consumer FROM {lease_prune_marks}`,
		} {
			x.Query(eachName(func(name string) { o.Of(name).HasKeys = true }), query)
		}
		surveyWorkers(x, &o)
		surveyLetters(x, &o, causes)
		surveyCounts(x, &o, in)
		surveyTroubles(x, &o)
	})
	return o, err
}

func surveyWorkers(x *engine.Exchange, o *letters.Overview) {
	x.Query(func(row engine.Row) error {
		var (
			consumer string
			living   int
			expiry   time.Time
		)
		err := row.Scan(&consumer, &living, (*engine.Time)(&expiry))
		s := o.Of(consumer)
		s.Workers, s.HeardAt = living, expiry.Add(-letters.HeartbeatLife)
		return err
	}, `SELECT consumer, count(CASE WHEN expires_at > {now} THEN 1 END), max(expires_at) FROM {workers} GROUP BY consumer`)
}

func surveyCounts(x *engine.Exchange, o *letters.Overview, in letters.Intervals) {
	x.Query(func(row engine.Row) error {
		var (
			consumer string
			at       time.Time
		)
		err := row.Scan(&consumer, (*engine.Time)(&at))
		o.Of(consumer).ProcessedAt = at
		return err
	}, `SELECT consumer, max(processed_at) FROM {counts} GROUP BY consumer`)

	x.Query(func(row engine.Row) error {
		r := letters.Reading{Width: in.Grain()}
		err := row.Scan(&r.Consumer, (*engine.Time)(&r.Start), &r.Echo, &r.Processed, &r.Failed)
		o.Of(r.Consumer).AddReading(in, r)
		return err
	}, `SELECT consumer, starts_at, echo, {bigint sum(processed)}, {bigint sum(failed)} FROM {counts}
		WHERE width_us = $1 AND starts_at >= $2 GROUP BY consumer, starts_at, echo`, in.Grain().Microseconds(), x.Time(in.Start))
}

func surveyTroubles(x *engine.Exchange, o *letters.Overview) {
	type (
		text = engine.Text
		at   = engine.Time
	)
	var (
		now time.Time
		all []letters.TroubleReading
	)
	x.Query(func(row engine.Row) error {
		var t letters.TroubleReading
		err := row.Scan(&t.Consumer, (*text)(&t.Failure), (*at)(&t.FailingSince), (*at)(&t.FailedAt),
			(*text)(&t.Hindrance), (*at)(&t.HinderedSince), (*at)(&t.SeenAt), (*at)(&now))
		all = append(all, t)
		return err
	}, `SELECT consumer, failure, failing_since, failed_at, hindrance, hindered_since, seen_at, {now} FROM {troubles}`)
	o.AddTroubles(now, all)
}
