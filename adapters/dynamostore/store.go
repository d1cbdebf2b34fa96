package dynamostore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/oncemill/oncemill/adapters/internal/expiry"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/letters"
)

// Config configures [New]. The zero value works.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Table is a name or an ARN. The default is "oncemill".
	Table string

	// Lease says how long leases last, and what happens when one lapses.
	Lease dedup.LeaseConfig

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store is a [dedup.Store], a [dedup.Inspector], a [dedup.HoldLister] and a [dedup.Settler].
// It is safe for concurrent use.
type Store struct {
	locator
	marker
	watcher
	client *dynamodb.Client
	table  *string
	logger *slog.Logger
	leased dedup.Store

	retentions expiry.Recorded
}

var _ dedup.ResultLimiter = (*Store)(nil)

// New returns a store on client. It makes no call to DynamoDB.
func New(client *dynamodb.Client, config Config) (*Store, error) {
	if client == nil {
		return nil, errors.New("dynamostore: the client is nil")
	}
	s := &Store{client: client, table: aws.String(cmp.Or(config.Table, "oncemill")), logger: cmp.Or(config.Logger, slog.Default())}
	s.locator, s.marker = letters.NewLocator(s.locate), letters.NewMarker(s.markPruned)
	s.watcher = letters.NewWatcher(s.unfinished)
	config.Lease.Logger = cmp.Or(config.Lease.Logger, s.logger)
	var err error
	if s.leased, err = dedup.Leased(leaser{s}, config.Lease); err != nil {
		return nil, err
	}
	return s, nil
}

// Do implements [dedup.Store], as [dedup.Leased] describes. The context that fn
// receives serves [Queue].
func (s *Store) Do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	q := &queue{logger: s.logger}
	return s.leased.Do(context.WithValue(ctx, queueKey{}, q), req, func(ctx context.Context) (result dedup.Result, err error) {
		defer q.close()
		err = q.frame.Run(ctx, inside.LeasedTransaction, q, func(ctx context.Context) (err error) {
			result, err = fn(ctx)
			return err
		})
		return result, err
	})
}

// MaxResultSize returns the size of the largest result that fits in an item:
// 400,000 bytes. [dedup.Do] and the HTTP middleware keep an error in place of more.
func (s *Store) MaxResultSize() int { return maxResultSize }

// Check returns nil if the table can be read, and has the right key.
func (s *Store) Check(ctx context.Context) error {
	_, err := s.get(ctx, item{"pk": text("check")})
	return s.unavailable(ctx, "checking the table", err)
}

func (s *Store) get(ctx context.Context, key item) (item, error) {
	out, err := s.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: s.table, Key: key, ConsistentRead: aws.Bool(true)})
	if err != nil {
		return nil, err
	}
	return out.Item, nil
}

// unavailable wraps the failure of a call to DynamoDB.
func (s *Store) unavailable(ctx context.Context, doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("dynamostore: %s: %w", doing, ctx.Err())
	case is[*types.ResourceNotFoundException](err):
		return fmt.Errorf("%w: %s: there is no table %q, which the store's Migrate method creates: %w", dedup.ErrUnavailable, doing, *s.table, err)
	default:
		return fmt.Errorf("%w: %s: %w", dedup.ErrUnavailable, doing, err)
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
