package sqlletters

import (
	"context"
	"fmt"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// least returns the first value of a column among the rows of some tables that match, or "". It
// reads one row of each primary key, where DISTINCT would read all.
func (s store) least(ctx context.Context, column, where string, tables []string, args ...any) (string, error) {
	firsts := make([]string, len(tables))
	for i, table := range tables {
		firsts[i] = fmt.Sprintf(`SELECT %[1]s FROM (SELECT %[1]s FROM {%[2]s} WHERE %[3]s ORDER BY %[1]s {limit 1}) found`, column, table, where)
	}
	var least []byte
	err := s.read(ctx, "listing each "+column+" that has keys", func(s *session) {
		s.Query(engine.Into(&least), strings.Join(firsts, " UNION ALL ")+` ORDER BY 1 LIMIT 1`, args...)
	})
	return string(least), err
}

func (s store) WithKeys(ctx context.Context) (names []string, err error) {
	tables := []string{"processed_events", "leases", "runs", "prune_marks", "lease_prune_marks"}
	for name := ""; ; names = append(names, name) {
		if name, err = s.least(ctx, "consumer", `consumer > $1`, tables, name); name == "" || err != nil {
			return names, err
		}
	}
}

func (s store) NextScope(ctx context.Context, consumer, after string) (string, error) {
	return s.least(ctx, "scope", `consumer = $1 AND scope > $2`, []string{"processed_events", "leases", "runs"}, consumer, []byte(after))
}

func (s store) WithID(ctx context.Context, consumer, id string) (found []letters.Letter, err error) {
	err = s.read(ctx, "looking for a key's letters", func(s *session) {
		s.Query(scan(&found), `SELECT `+brief+` FROM {dead_letters} {by by_event} WHERE id = $1 AND (consumer = $2 OR $3)
			ORDER BY letter DESC {limit $4}`, []byte(id), consumer, consumer == "", letters.PageSize)
	})
	return found, err
}

func (s store) Unfinished(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]letters.Lease, error) {
	found := map[dedup.Key]letters.Lease{}
	add := func(row engine.Row) error {
		var (
			key   dedup.Key
			lease letters.Lease
		)
		err := row.Scan(&key.Consumer, (*engine.Text)(&key.Scope), (*engine.Text)(&key.ID), (*engine.Time)(&lease.BeganAt), &lease.Lapsed, &lease.Torn)
		found[key] = lease
		return err
	}
	wanted, args := engine.WithWanted(keys)
	err := s.read(ctx, "looking for unfinished work", func(s *session) {
		s.Query(add, wanted+` SELECT consumer, scope, id, processed_at, lapses_at <= {now}, false
			FROM wanted JOIN {leases} found USING (consumer, scope, id) WHERE lapses_at IS NOT NULL`, args...)
		s.Query(add, wanted+fmt.Sprint(` SELECT consumer, scope, id, processed_at, true, true
			FROM wanted JOIN {processed_events} found USING (consumer, scope, id) WHERE result = $`, len(args)+1), append(args, []byte(engine.TornResult))...)
	})
	return found, err
}
