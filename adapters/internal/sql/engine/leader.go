package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/grouping"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
)

const (
	// patience is how long a group's handlers may take in all. The one that is
	// running then is cancelled and runs again alone, so that however it hangs,
	// its neighbours go on.
	patience = 5 * grouping.Budget

	// minLockTimeout is far below PostgreSQL's deadlock_timeout. Groups that lock
	// rows in no order deadlock often, and a second for each would ruin them.
	minLockTimeout = 10 * time.Millisecond
)

// leader runs one group. There are no savepoints between its members: they would
// cost every message more than re-runs cost the few whose neighbour fails. So the
// transaction commits only if every member that it claimed has succeeded.
type leader struct {
	*Store
	tx      Shared
	members []*member // those with a claim, in turn
	watch   *watch
	results chan result
	report  grouping.Report
}

func (s *Store) lead(g group) {
	l := &leader{Store: s, watch: s.newWatch(g.Lane.Consumer), results: make(chan result, 1)}
	defer func() { s.groups.Done(g, l.report) }()
	s.fit()
	// Until the claim, members are free to leave when their contexts end.
	free, _ := s.takeSlot(context.Background(), g.Lane.Consumer) // only a context that ends makes it fail
	defer free()
	if !l.claim(g) {
		return
	}

	deadline := time.NewTimer(s.patience)
	defer deadline.Stop()
	for i := range l.members {
		if !l.turn(i, deadline.C) {
			return
		}
		// State that makes the second handler fail would never last until the probe at the commit.
		if i == 0 && !g.Proven && l.send(l.watch.finder.StateProbe()) != nil {
			l.end()
			l.scatter(true)
			return
		}
	}
	l.commit()
}

// GroupKeys are the arguments of [GroupSQL.Claim].
type GroupKeys struct {
	Consumer          string
	Scope             []byte
	IDs, Fingerprints [][]byte
	Retentions        []int64 // in microseconds
}

func (k GroupKeys) args() []any {
	return []any{k.Consumer, k.Scope, k.IDs, k.Fingerprints, k.Retentions}
}

// KeysOf is for a [Sharer] that cannot send its claim's arrays as they are.
func KeysOf(claim Statement) GroupKeys {
	a := claim.Args
	return GroupKeys{a[0].(string), a[1].([]byte), a[2].([][]byte), a[3].([][]byte), a[4].([]int64)}
}

// claim begins the transaction, and answers the duplicates.
func (l *leader) claim(g group) (ok bool) {
	var (
		size    = len(g.Calls)
		members = make([]*member, 0, size)
		byID    = make(map[string]*member, size)
		keys    = GroupKeys{g.Lane.Consumer, []byte(g.Lane.Scope), make([][]byte, 0, size), make([][]byte, 0, size), make([]int64, 0, size)}
		ids     = make([]byte, 0, size*len(g.Calls[0].Value.req.Key.ID))
	)
	for _, call := range g.Calls {
		if m := call.Value; !m.engaged.Load() {
			members, byID[m.req.Key.ID] = append(members, m), m
			ids = append(ids, m.req.Key.ID...)
			keys.IDs, keys.Fingerprints = append(keys.IDs, ids[len(ids)-len(m.req.Key.ID):]), append(keys.Fingerprints, m.req.Fingerprint)
			keys.Retentions = append(keys.Retentions, m.req.Retention.Microseconds())
		}
	}
	if len(members) == 0 {
		return false
	}

	ctx, cancel := Detach(context.Background())
	defer cancel()
	// The statement timeout does for queued statements what patience does for handlers.
	setup := l.schema.own.Group.Begin(minLockTimeout+2*g.Expected, 4*l.patience)
	var (
		id          []byte
		record      dedup.Record
		unconfirmed bool
		columns     = []any{&id, &record.Duplicate, l.schema.timeAt(&record.ProcessedAt), &record.Fingerprint, &record.Value, &unconfirmed}
		err         error
	)
	l.tx, err = l.sharer.BeginShared(ctx, setup,
		Statement{l.schema.Statement(l.schema.own.Group.Claim).SQL, keys.args()}, // not bound: see KeysOf
		func(row Row) error {
			if err := row.Scan(columns...); err != nil {
				return err
			}
			m := byID[string(id)]
			record.ProcessedAt = record.ProcessedAt.UTC()
			m.record, m.unconfirmed = record, unconfirmed
			return nil
		})
	if err != nil {
		l.members = members
		l.scatter(l.fault(err).Is(Contention))
		return false
	}

	l.members = members[:0]
	for _, m := range members {
		switch {
		case m.record.ProcessedAt.IsZero():
			m.dismiss(order{kind: rejoin})
		case m.unconfirmed:
			m.dismiss(order{kind: rejoinAlone}) // its answer takes a commit, which this group may never make
		case m.record.Duplicate:
			m.dismiss(order{kind: settle})
		default:
			l.members = append(l.members, m)
		}
	}
	return true
}

// turn runs member i. If it reports false, the group is over.
func (l *leader) turn(i int, deadline <-chan time.Time) bool {
	m := l.members[i]
	if !m.engage() {
		l.end() // its key is claimed, and must not commit without it
		l.disband(i, order{})
		return false
	}
	m.ran = true

	tx := l.tx.Turn()
	frame := &tx.run().Frame
	defer frame.End()
	ctx, cancel := frame.BeginTurn(m.ctx, l.watch)
	defer cancel(nil)
	began := time.Now()
	m.turn = turn{ctx, tx, l.results}
	m.orders <- takeTurn

	var r result
	select {
	case r = <-l.results:
		if !frame.Pass() {
			r.err = inside.ErrAlone
		}
	case <-deadline:
		r.err = frame.Leave()
	}
	l.report.Calls++
	l.report.Spent += time.Since(began)

	// What a handler decides to refuse may rest on its neighbours' writes, so a
	// refusal is only ever remembered from a run alone.
	if r.err == nil && !r.DiscardWrites && len(r.Value) <= l.MaxResultSize() && l.pass(m, r.Value) == nil {
		m.record.Value, m.record.Fingerprint = r.Value, m.req.Fingerprint
		return true
	}
	l.failed(i, r.err)
	return false
}

func (l *leader) pass(m *member, value []byte) error {
	if len(value) > 0 {
		ctx, cancel := Detach(m.ctx)
		defer cancel()
		if err := l.tx.Turn().Send(ctx, l.schema.bind(l.hot.keep, KeyArgs(m.req.Key, value))); err != nil {
			return err
		}
	}
	err := l.tx.Pass()
	if err == nil && !l.watch.allowsNames(l.tx) {
		return inside.ErrAlone
	}
	return err
}

// send runs those of the store's own statements that are not empty, between two turns.
func (l *leader) send(templates ...string) error {
	ctx, cancel := Detach(context.Background())
	defer cancel()
	for _, template := range templates {
		if template == "" {
			continue
		}
		if err := l.tx.Turn().Send(ctx, l.schema.Statement(template)); err != nil {
			return err
		}
	}
	return nil
}

// failed ends a group in which member i did not succeed. Its error stands only if
// no neighbour is likely to have caused it; otherwise a run alone decides.
func (l *leader) failed(i int, err error) {
	ending, trouble := l.end()
	l.report.Ending = grouping.Failed
	switch {
	case trouble.Contended:
		l.scatter(true)
	case errors.Is(err, inside.ErrAlone), trouble.Exposed:
		l.report.Ending = grouping.Conflicted
		l.disband(i, order{kind: rejoinAlone})
	case trouble.Refused:
		l.disband(trouble.RefusedTurn, order{kind: rejoinAlone})
	case err == nil, ending.Failure != nil, ending.Disconnected, l.fault(err).Is(Conflict), i > 0 && dedup.IsPermanent(err):
		l.disband(i, order{kind: rejoinAlone})
	default:
		l.disband(i, order{kind: settle, err: l.attemptFailed(l.members[i].ctx, err, ending).err})
	}
}

func (l *leader) commit() {
	err := l.send(append([]string{l.watch.finder.StateProbe()}, l.schema.own.Group.End...)...)
	if err == nil {
		ctx, cancel := Detach(context.Background())
		defer cancel()
		err = l.tx.Turn().Commit(ctx)
	}
	_, trouble := l.end()

	switch {
	case err == nil:
		l.report.Ending = grouping.Committed
		for _, m := range l.members {
			m.dismiss(order{kind: settle})
		}
	case errors.Is(err, dedup.ErrOutcomeUnknown) && !trouble.Refused:
		for _, m := range l.members {
			m.dismiss(order{kind: settle, err: err})
		}
	case trouble.Refused && trouble.RefusedTurn < len(l.members) && !l.fault(err).Is(Contention):
		l.report.Ending = grouping.Failed
		l.disband(trouble.RefusedTurn, order{kind: rejoinAlone})
	default: // a conflict, or a deferred constraint, state or a broken seal, which name no member
		l.scatter(true)
	}
}

func (l *leader) end() (Ending, Trouble) {
	ending, trouble := l.tx.End(context.Background())
	l.watch.found(l.watch.finder.StateProbed(ending.Failure))
	return ending, trouble
}

// disband gives one member a final order, and puts the others back in line.
func (l *leader) disband(culprit int, final order) {
	for i, m := range slices.Backward(l.members) {
		if i == culprit {
			m.dismiss(final)
		} else {
			m.dismiss(order{kind: rejoin})
		}
	}
}

// scatter gives each member a transaction of its own.
func (l *leader) scatter(conflicted bool) {
	if conflicted {
		l.report.Ending = grouping.Conflicted
	}
	for _, m := range l.members {
		m.dismiss(order{kind: rejoinAlone})
	}
}
