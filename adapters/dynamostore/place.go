package dynamostore

import (
	"context"
	"crypto/rand"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/oncemill/oncemill/internal/letters"
)

type (
	locator = letters.Locator
	marker  = letters.Marker
	watcher = letters.Watcher
)

func (s *Store) locate(ctx context.Context, stamp bool) (letters.Place, error) {
	const doing = "identifying the table"
	options := s.client.Options()
	place := letters.Place{Kind: letters.DynamoDB, Table: *s.table, Region: options.Region}
	if u, err := url.Parse(aws.ToString(options.BaseEndpoint)); err == nil {
		place.Endpoint = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}

	key := item{"pk": text("stamp")}
	found, err := s.get(ctx, key)
	if kept, ok := found["stamp"].(*types.AttributeValueMemberS); ok {
		place.Stamp = kept.Value
	} else if err == nil && stamp {
		if _, err := s.update(ctx, doing, key, "SET stamp = :stamp", "attribute_not_exists(pk)", item{":stamp": text(rand.Text())}); err != nil {
			return place, err
		}
		return s.locate(ctx, false) // another replica's may have come first
	}
	return place, s.unavailable(ctx, doing, err)
}
