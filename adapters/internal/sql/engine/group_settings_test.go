package engine_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
)

func TestEveryTransactionLimitsIdlingUnlessTheServerIsStricter(t *testing.T) {
	const show = "current_setting('idle_in_transaction_session_timeout')"
	write := func(ctx context.Context) error { return execute(ctx, "INSERT INTO ledger (event) SELECT "+show) }
	g := newGrouped(t)
	for server, want := range map[string][]string{
		"0":   {"2min", "30s", "30s", "30s"},
		"1d":  {"2min", "30s", "30s", "30s"},
		"20s": {"20s", "20s", "20s", "20s"},
	} {
		g.db.Exec(t, "TRUNCATE ledger, "+g.db.Table("processed_events"))
		g := openGrouped(t, g.db.With(t, "idle_in_transaction_session_timeout", server))
		g.together(event("a", write), event("b", write))
		_, err := g.Do(t.Context(), dedup.Request{Key: dedup.Key{Consumer: "billing", ID: "alone"}},
			func(ctx context.Context) (dedup.Result, error) { return dedup.Result{}, write(ctx) })
		require.NoError(t, err)
		require.NoError(t, g.core.Write(t.Context(), "testing", func(x *engine.Exchange) {
			x.Exec("INSERT INTO ledger (event) SELECT " + show)
		}))
		assert.ElementsMatch(t, want, g.db.Ledger(t))
	}
}

func TestOneHandlerCannotWeakenItsGroupsCommit(t *testing.T) {
	g := newGrouped(t)
	g.db.Exec(t, "CREATE FUNCTION hurry() RETURNS text RETURN set_config('synchronous_commit', 'off', true)")
	calls := []*call{event("a", nil), event("b", func(ctx context.Context) error {
		return execute(ctx, "SELECT hurry()")
	})}
	run := g.line(calls...)
	g.db.Exec(t, `CREATE TABLE commits (setting text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO commits VALUES (current_setting('synchronous_commit')); RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER note AFTER INSERT ON `+g.db.Table("processed_events")+`
			INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
	run()
	requireSuccess(t, calls...)
	require.Equal(t, 2, g.db.Int(t, "SELECT count(*) FROM commits WHERE setting = 'on'"))
}
