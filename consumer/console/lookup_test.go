package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
)

func (f *fixture) process(scope, id string) {
	require.NoError(f.t, f.store.Handle(dedup.Key{Consumer: "billing", Scope: scope, ID: id}, event(id, id), f.apply))
}

func TestLookupFindsNothingOnlyAfterSearchingEveryScope(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		for i := range letters.ScopeLimit {
			f.process(fmt.Sprintf("t%03d", i), fmt.Sprint("paid-", i))
		}
		says := func(query, want string) { t.Helper(); require.Contains(t, f.get("/lookup?"+query).text(), want, query) }
		says("key=paid-199", "billing scope: t199 processed Yes")
		says("key=+paid-7+&scope=t007+", "without the spaces around it. billing scope: t007 processed")
		says("key=paid-7&scope=t008", "not stored The key is not stored in this scope")
		says("key=paid-7&scope=t008", "Other scopes have this key: t007")
		says("key=unpaid", "not stored The key is not stored in any scope")
		says("key=paid-7&consumer=Billing", "Billing unknown This database has no key of a consumer of that name")

		f.process("", "plain")
		says("key=plain&scope=t008", "Other scopes have this key: no scope")

		f.process("x", "next")
		f.process("y", "last")
		says("key=last", "billing unknown It was not found, but not every scope could be searched")
		says("key=last&scope=y", "processed Yes")
		says("key=unpaid&scope=y", "not stored")

		refused := f.send(http.MethodGet, "/lookup?scope=acme&key="+strings.Repeat("k", 2000), nil, nil)
		require.Equal(t, http.StatusBadRequest, refused.status)
		require.Contains(t, refused.text(), "That cannot be a key")
		require.Contains(t, refused.body, `value="acme"`)
	})
}

func TestLookupShowsEveryLetterAndOutlastsTheKey(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.process("", "another")
		f.park("first", event("e", "1"))
		_, err := f.Discard(t.Context(), deadletter.Selection{All: true}, "by mistake")
		require.NoError(t, err)
		f.park("second", event("e", "2"))
		f.parkWith(func(l *letters.Letter) { l.DueAt = time.Now().Add(time.Hour) }, "third", event("e", "3"))
		f.parkWith(func(l *letters.Letter) { l.Key.Consumer = "audit" }, "fourth", event("e", "4"))
		require.Regexp(t, `audit unknown .* #4 parked .* billing not stored .* #3 \w+ .* third #2 parked .* second #1 discarded .* first`, f.get("/lookup?key=e").text())

		_, err = f.Done(t.Context(), deadletter.Selection{IDs: []int64{2}}, deadletter.DoneConfig{Reason: "refunded"})
		require.NoError(t, err)
		require.Regexp(t, `billing processed Yes, at .* #2 done-by-hand`, f.get("/lookup?key=e").text())

		require.NoError(t, letters.Of(f.store).Letters.End(t.Context(), 4, letters.Ending{Outcome: letters.Replayed}))
		time.Sleep(20 * 24 * time.Hour)
		_, err = f.store.Prune(t.Context())
		require.NoError(t, err)
		require.Contains(t, f.get("/lookup?key=e").text(), "audit processed, by its letter")
		require.Regexp(t, "billing unknown If it was processed by .* may have been pruned .* or its key was removed", f.get("/lookup?key=another").text())
	})
}

func TestLookupShowsSteps(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.process("", "another")
		var during string
		require.Error(t, f.store.Handle(dedup.Key{Consumer: "billing", Scope: "acme", ID: "e"}, event("e", ""), func(msg *message.Message) error {
			_, err := dedup.Step(msg.Context(), "charge", func(context.Context, string) (int, error) { return 17, nil })
			during = f.get("/lookup?key=e").text()
			return errors.Join(err, errors.New("boom"))
		}))
		require.Contains(t, during, "billing scope: acme running")
		require.Regexp(t, "billing scope: acme unfinished .* charge done .*17", f.get("/lookup?key=e").text())

		require.Error(t, f.store.Handle(dedup.Key{Consumer: "billing", ID: "h"}, event("h", ""), func(msg *message.Message) error {
			_, err := dedup.StepOrHold(msg.Context(), "wire", func(context.Context, string) (int, error) { return 0, errors.New("timeout") })
			return err
		}))
		require.Regexp(t, "billing held .* wire held", f.get("/lookup?key=h").text())
	})
}

// silent is a store of keys that has stopped answering.
type silent struct{ dedup.Inspector }

func (silent) Lookup(ctx context.Context, _ ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAnotherStoreThatStallsCostsOnlyItsOwnAnswer(t *testing.T) {
	for _, page := range [][2]string{{"/lookup?key=e", "billing unknown This consumer's keys cannot be looked up"}, {"/preview?all=1", "no-lookup"}} {
		t.Run(page[0], func(t *testing.T) {
			inMemory(t, console.Config{Keys: silent{}}, func(t *testing.T, f *fixture) {
				testkit.StartWorker(t, struct{ dedup.Store }{testkit.NewMemory()}, consumer.Config{Letters: f.store}, consumer.Handler{}).Stop(t)
				f.park("boom", event("e", ""))
				began := time.Now()
				require.Contains(t, f.get(page[0]).text(), page[1])
				require.Equal(t, 5*time.Second, time.Since(began))
			})
		})
	}
}
