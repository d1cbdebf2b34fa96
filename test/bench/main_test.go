package main

import (
	"crypto/rand"
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
)

// It checks that the runs balance their ledgers, and nothing about their speed.
func TestATinyRun(t *testing.T) {
	o := options{
		url:      testkit.PostgresURL(t),
		mySQLURL: testkit.MySQLURL(t),
		only:     regexp.MustCompile("^(1% fail|1 ms: default$|From SQS|MySQL: grouped)"),
		duration: 100 * time.Millisecond, pairs: 1, accounts: 1000,
		chart: filepath.Join(t.TempDir(), "chart.svg"),
	}
	var out strings.Builder
	require.NoError(t, o.main(t.Context(), &out))
	assert.Equal(t, 4, strings.Count(out.String(), "** |"))

	svg, err := os.ReadFile(o.chart)
	require.NoError(t, err)
	var parsed struct {
		Text []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &parsed))
	assert.Contains(t, parsed.Text, "1% fail: grouped")
}

func TestRoundTripsThroughDatabaseSQL(t *testing.T) {
	o := options{url: testkit.PostgresURL(t), mySQLURL: testkit.MySQLURL(t)}
	for d, want := range map[driver][2]int64{pgxStdlib: {5, 5}, libPQ: {8, 8}, mySQL: {8, 8}} {
		link := &link{}
		bank, err := o.newSQLBank(t.Context(), load{driver: d}, link, 1)
		require.NoError(t, err)
		defer bank.drop()
		bank.db.SetMaxOpenConns(1)
		store, err := bank.store(ungrouped, load{})
		require.NoError(t, err)
		once, err := dedup.Middleware(store, dedup.Config{Consumer: consumerName})
		require.NoError(t, err)

		for i, v := range []variant{textbook, ungrouped} {
			handle := func(msg *message.Message) ([]*message.Message, error) { return nil, bank.handler(v, load{})(msg) }
			if v.guard == oncemill {
				handle = once(handle)
			}
			least := int64(math.MaxInt64) // the first prepares statements, and any may ping an idle connection
			for range 5 {
				link.roundTrips.Store(0)
				_, err := handle(message.NewMessage(rand.Text(), []byte("{}")))
				require.NoError(t, err)
				least = min(least, link.roundTrips.Load())
			}
			assert.Equal(t, want[i], least, "driver %d, guard %d", d, v.guard)
		}
	}
}

func TestTheAuditCatchesAWrongLedger(t *testing.T) {
	bank, err := newBank(t.Context(), testkit.PostgresURL(t), &link{}, 1)
	require.NoError(t, err)
	defer bank.drop()

	credit := []string{"INSERT INTO ledger VALUES ('a', 0, 5)", "UPDATE accounts SET balance = balance + 5"}
	require.NoError(t, bank.exec(t.Context(), credit[0]))
	require.ErrorContains(t, bank.audit(t.Context(), 1), "1 balances differ")
	require.NoError(t, bank.exec(t.Context(), credit[1]))
	require.NoError(t, bank.audit(t.Context(), 1))
	require.ErrorContains(t, bank.audit(t.Context(), 2), "has 1 rows")
	require.NoError(t, bank.exec(t.Context(), credit...))
	require.ErrorContains(t, bank.audit(t.Context(), 2), "2 rows of 1 events")
}
