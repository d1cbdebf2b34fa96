package deduptest

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

func (m *memory) allKeys() []dedup.Key {
	return slices.AppendSeq(slices.Collect(maps.Keys(m.keys)), maps.Keys(m.runs))
}

func (m *memory) WithKeys(ctx context.Context) (names []string, err error) {
	err = m.step(ctx, func() {
		names = slices.Collect(maps.Keys(m.pruned))
		for _, key := range m.allKeys() {
			names = append(names, key.Consumer)
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (m *memory) NextScope(ctx context.Context, consumer, after string) (next string, err error) {
	err = m.step(ctx, func() {
		for _, key := range m.allKeys() {
			if key.Consumer == consumer && key.Scope > after && (next == "" || key.Scope < next) {
				next = key.Scope
			}
		}
	})
	return next, err
}

func (m *memory) WithID(ctx context.Context, consumer, id string) (found []letters.Letter, err error) {
	err = m.step(ctx, func() {
		for _, l := range m.letters {
			if l.Key.ID == id && l.Key.Consumer == cmp.Or(consumer, l.Key.Consumer) {
				found = append(found, clonedLetter(l.Letter, false, false))
			}
		}
	})
	slices.SortFunc(found, func(a, b letters.Letter) int { return cmp.Compare(b.ID, a.ID) })
	return found[:min(len(found), letters.PageSize)], err
}

// Unfinished finds none, since the store has no leases.
func (m *memory) Unfinished(ctx context.Context, _ ...dedup.Key) (map[dedup.Key]letters.Lease, error) {
	return nil, m.ready(ctx)
}
