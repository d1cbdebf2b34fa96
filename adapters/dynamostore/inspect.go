package dynamostore

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

// lookupBatch is the limit of BatchGetItem.
const lookupBatch = 100

var errUnread = errors.New("some keys were left unread")

// Lookup implements [dedup.Inspector].
func (s *Store) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	distinct := map[dedup.Key]map[string]types.AttributeValue{} // DynamoDB refuses a batch with a repeat
	for _, key := range keys {
		if err := key.Validate(); err != nil {
			return nil, err
		}
		distinct[key] = primaryKey(key)
	}

	found := map[dedup.Key]dedup.Record{}
	for batch := range slices.Chunk(slices.Collect(maps.Values(distinct)), lookupBatch) {
		now := time.Now() // from before the read, so that a lease renewed meanwhile does not look lapsed
		err := s.getBatch(ctx, batch, func(it item) {
			if record := it.record(now); record.Duplicate || record.Held {
				found[it.key()] = record
			}
		})
		if err != nil {
			return nil, s.unavailable(ctx, "looking up keys", err)
		}
	}
	return found, nil
}

func (s *Store) unfinished(ctx context.Context, key dedup.Key) (letters.Lease, error) {
	now := time.Now()
	it, err := s.get(ctx, primaryKey(key))
	if err != nil || it["lapses_at"] == nil {
		return letters.Lease{}, s.unavailable(ctx, "looking for a lease", err)
	}
	return letters.Lease{BeganAt: it.processedAt(), Lapsed: it.number("lapses_at") <= now.UnixMilli()}, nil
}

// getBatch asks again for what DynamoDB leaves out, which must not pass for absent.
func (s *Store) getBatch(ctx context.Context, keys []map[string]types.AttributeValue, each func(item)) error {
	for tries, start := 1, time.Now(); ; tries++ {
		out, err := s.client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
			RequestItems: map[string]types.KeysAndAttributes{*s.table: {Keys: keys, ConsistentRead: aws.Bool(true)}},
		})
		if err != nil {
			return err // the SDK has retried
		}
		// The reply may go by the table's name where the request used its ARN.
		for _, items := range out.Responses {
			for _, it := range items {
				each(it)
			}
		}
		keys = nil
		for _, unread := range out.UnprocessedKeys {
			keys = append(keys, unread.Keys...)
		}
		switch {
		case len(keys) == 0:
			return nil
		case time.Since(start) > time.Minute:
			return errUnread
		case !wait.Sleep(ctx, wait.Backoff(100*time.Millisecond, 5*time.Second, tries)):
			return context.Cause(ctx)
		}
	}
}

// PrunedThrough implements [dedup.Inspector]. DynamoDB does not say what has
// expired, so this is the time less the shortest retention that the consumer has
// ever used, or the zero time if it has never had a key. It is no earlier than the
// time since which imported keys are complete.
func (s *Store) PrunedThrough(ctx context.Context, consumer string) (through time.Time, _ error) {
	shortest, err := s.get(ctx, retentionKey(consumer))
	if err != nil {
		return time.Time{}, s.unavailable(ctx, "reading the retention", err)
	}
	mark, err := s.get(ctx, markKey(consumer))
	if err != nil {
		return time.Time{}, s.unavailable(ctx, "reading how far keys are missing", err)
	}
	if now := time.Now(); len(shortest) > 0 {
		through = time.Unix(now.Unix()-shortest.number("retention_s"), int64(now.Nanosecond())).UTC()
	}
	if marked := time.UnixMilli(mark.number("pruned_through")).UTC(); len(mark) > 0 && marked.After(through) {
		through = marked
	}
	return through, nil
}

func (s *Store) markPruned(ctx context.Context, consumer string, through time.Time) error {
	_, err := s.update(ctx, "marking how far keys are missing", markKey(consumer),
		"SET pruned_through = :through", "attribute_not_exists(pk) OR pruned_through < :through", item{":through": milliseconds(through)})
	return err
}

// Held implements [dedup.HoldLister]. It scans the whole table, and is billed for that.
func (s *Store) Held(ctx context.Context, consumer string) iter.Seq2[dedup.HeldKey, error] {
	return func(yield func(dedup.HeldKey, error) bool) {
		pages := dynamodb.NewScanPaginator(s.client, &dynamodb.ScanInput{
			TableName:                 s.table,
			ConsistentRead:            aws.Bool(true),
			FilterExpression:          aws.String(isHeld),
			ExpressionAttributeValues: item{":hold": boolean(true), ":now": milliseconds(time.Now())},
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(dedup.HeldKey{}, s.unavailable(ctx, "listing held keys", err))
				return
			}
			for _, it := range page.Items {
				held := dedup.HeldKey{Key: item(it).key(), StartedAt: item(it).processedAt()}
				if (consumer == "" || consumer == held.Key.Consumer) && !yield(held, nil) {
					return
				}
			}
		}
	}
}

// Forget removes a key that is done, so that its function runs again, and reports
// whether there was one. It leaves a running or held key alone.
func (s *Store) Forget(ctx context.Context, key dedup.Key) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	return s.remove(ctx, "forgetting a key", primaryKey(key), isDone, nil)
}

// Settle implements [dedup.Settler].
func (s *Store) Settle(ctx context.Context, key dedup.Key, as dedup.Settlement) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	now := time.Now()
	values := item{":hold": boolean(true), ":now": milliseconds(now)}
	if !as.Done {
		return s.remove(ctx, "settling a key", primaryKey(key), isHeld, values)
	}
	values[":from"] = expiresAt(now)
	return s.update(ctx, "settling a key", primaryKey(key), "SET expires_at = retention_s + :from REMOVE lapses_at, lease_token", isHeld, values)
}
