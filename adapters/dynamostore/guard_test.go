package dynamostore_test

import (
	"context"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/dynamostore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/leasetest"
	"github.com/oncemill/oncemill/internal/testdb"
)

func TestQueueIsRefusedWhereItsWritesWouldBeLostOrHalfDone(t *testing.T) {
	t.Parallel()
	f, errLate := newFixture(t), errors.New("the second half failed")
	once, err := dedup.Middleware(f.open(dedup.LeaseConfig{}), dedup.Config{Consumer: "billing"})
	require.NoError(t, err)
	deliver := func(handler message.HandlerFunc) error {
		_, err := middleware.Recoverer(once(middleware.CorrelationID(handler)))(message.NewMessage("a", nil))
		return err
	}

	err = deliver(middleware.NewIgnoreErrors([]error{errLate}).Middleware(func(msg *message.Message) ([]*message.Message, error) {
		dynamostore.Queue(msg.Context(), f.credit())
		return nil, errLate
	}))
	require.ErrorContains(t, err, "IgnoreErrors is inside")

	db := testdb.New(t, testdb.SQLite)
	for _, steps := range []dedup.Store{leasetest.SQL(t, db)(dedup.LeaseConfig{}), db.Open(t, testdb.Options{})} {
		err = deliver(func(msg *message.Message) ([]*message.Message, error) {
			_, err := dedup.Do(msg.Context(), steps, order, func(context.Context) (bool, error) {
				dynamostore.Queue(msg.Context(), f.credit())
				return true, nil
			})
			return nil, err
		})
		require.ErrorContains(t, err, "write after dedup.Do")
	}
	require.Zero(t, f.balance())
}

func TestAStepInDynamoDBIsHeldIfItWritesToTheTransactionAroundIt(t *testing.T) {
	t.Parallel()
	steps, db := newFixture(t).open(dedup.LeaseConfig{}), testdb.New(t, testdb.SQLite)
	_, err := dedup.Do(t.Context(), db.Open(t, testdb.Options{}), order, func(outer context.Context) (bool, error) {
		return dedup.Do(outer, steps, order, func(context.Context) (bool, error) { return true, testdb.Write(outer, "lost") })
	})
	require.ErrorContains(t, err, "write after dedup.Do")
	_, err = dedup.Do(t.Context(), steps, order, func(context.Context) (bool, error) { return true, nil })
	require.ErrorIs(t, err, dedup.ErrHeld)
}
