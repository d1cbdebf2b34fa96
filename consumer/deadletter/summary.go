package deadletter

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/oncemill/oncemill/internal/letters"
)

// SummaryRow is the letters of one consumer that failed for one cause.
type SummaryRow struct {
	Consumer string

	// Cause is the first line of the last error, with "#" for each word that has a digit in
	// it, other than a status or error code. As [Selection.Cause] it selects these letters.
	// Past 100,000 groups, each consumer's further causes share the group "(other causes)".
	Cause string

	Letters int

	// Oldest and Newest are times of parking.
	Oldest, Newest time.Time

	// Example is the ID of one of the letters.
	Example int64
}

const maxGroups = 100_000

// Summary groups the selected letters by consumer and cause, largest first.
func (c *Client) Summary(ctx context.Context, selection Selection) ([]SummaryRow, error) {
	return summarize(c.List(ctx, selection), maxGroups)
}

func summarize(all iter.Seq2[Letter, error], limit int) ([]SummaryRow, error) {
	type name struct{ consumer, cause string }
	groups := map[name]SummaryRow{}
	for l, err := range all {
		if err != nil {
			return nil, err
		}
		key := name{l.Key.Consumer, letters.Cause(l.LastError)}
		if _, known := groups[key]; !known && len(groups) >= limit {
			key.cause = letters.OtherCauses
		}
		group, known := groups[key]
		if !known {
			group = SummaryRow{Consumer: key.consumer, Cause: key.cause, Oldest: l.ParkedAt, Example: l.ID}
		}
		group.Letters++
		if l.ParkedAt.Before(group.Oldest) {
			group.Oldest = l.ParkedAt
		}
		if l.ParkedAt.After(group.Newest) {
			group.Newest = l.ParkedAt
		}
		groups[key] = group
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b SummaryRow) int {
		return cmp.Or(cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Consumer, b.Consumer), cmp.Compare(a.Cause, b.Cause))
	}), nil
}
