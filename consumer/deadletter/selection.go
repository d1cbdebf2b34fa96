package deadletter

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/letters"
)

// ErrNoSelection is the answer to a [Selection] that says nothing, so that a
// forgotten filter never means every letter.
var ErrNoSelection = errors.New("deadletter: no letters are selected: give IDs or a filter, or ask for all")

// Selection picks the open letters that meet all of its conditions. They come in
// the order in which they were sent. Matching none is no error.
type Selection struct {
	// All stands in where there is no condition.
	All bool

	IDs      []int64
	Consumer string
	Source   string

	// States are those of which a letter must have one. [StateClosed] needs Closed too.
	States []State

	// Error is part of the last error's text, in any letter case.
	Error string

	// Cause is the whole of a [SummaryRow.Cause].
	Cause string

	// Metadata holds entries that a letter must have. Names match in any letter
	// case, and values exactly.
	Metadata map[string]string

	// Since and Until bound when a letter was parked. Until is excluded.
	Since, Until time.Time

	// Closed makes List and Summary go on to the closed letters.
	Closed bool
}

func (s Selection) empty() bool {
	return !s.All && len(s.IDs) == 0 && s.Consumer == "" && s.Source == "" && s.Error == "" && s.Cause == "" &&
		len(s.States) == 0 && len(s.Metadata) == 0 && s.Since.IsZero() && s.Until.IsZero()
}

// WithoutWaiting leaves out the waiting letters, which have not failed, unless s selects by ID or
// by state. It is what [Client.Discard] and [Client.Done] act on.
func (s Selection) WithoutWaiting() Selection {
	if !s.empty() && len(s.IDs)+len(s.States) == 0 {
		s.States = []State{StateRetrying, StateParked, StateMarked}
	}
	return s
}

func (s Selection) matchesMetadata(l *letters.Letter) bool {
	for name, value := range s.Metadata {
		if identity.Entry(l.Metadata, name) != value {
			return false
		}
	}
	return true
}

// matches needs the IDs sorted, and leaves the metadata aside.
func (s Selection) matches(l *letters.Letter) bool {
	if _, listed := slices.BinarySearch(s.IDs, l.ID); len(s.IDs) > 0 && !listed {
		return false
	}
	return (s.Closed || l.ClosedAt.IsZero()) &&
		(s.Consumer == "" || l.Key.Consumer == s.Consumer) &&
		(s.Source == "" || l.Source == s.Source) &&
		(len(s.States) == 0 || slices.Contains(s.States, stateOf(l))) &&
		!l.ParkedAt.Before(s.Since) &&
		(s.Until.IsZero() || l.ParkedAt.Before(s.Until)) &&
		(s.Cause == "" || letters.Cause(l.LastError) == s.Cause) &&
		(s.Error == "" || strings.Contains(strings.ToLower(l.LastError), strings.ToLower(s.Error)))
}

// List yields the selected letters without their payloads, and stops after an
// error. It holds one page at a time, and no connection while it yields.
func (c *Client) List(ctx context.Context, selection Selection) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		for l, err := range each(c.pages(ctx, selection)) {
			if !yield(publicLetter(l), err) {
				return
			}
		}
	}
}

// pages is a sequence of pages that are not empty. An error is its last item.
type pages = iter.Seq2[[]letters.Letter, error]

// each yields an empty letter with an error.
func each(all pages) iter.Seq2[*letters.Letter, error] {
	return func(yield func(*letters.Letter, error) bool) {
		for page, err := range all {
			if err != nil {
				yield(&letters.Letter{}, err)
				return
			}
			for i := range page {
				if !yield(&page[i], nil) {
					return
				}
			}
		}
	}
}

// pages yields the selected letters with their metadata.
func (c *Client) pages(ctx context.Context, s Selection) pages {
	s.IDs = slices.Sorted(slices.Values(s.IDs))
	return func(yield func([]letters.Letter, error) bool) {
		offer := func(page []letters.Letter) bool {
			page = slices.DeleteFunc(page, func(l letters.Letter) bool { return !s.matches(&l) })
			for loaded, err := range letters.Loaded(ctx, c.letters, page, false) {
				loaded = slices.DeleteFunc(loaded, func(l letters.Letter) bool { return !s.matchesMetadata(&l) })
				if (len(loaded) > 0 || err != nil) && !yield(loaded, err) || err != nil {
					return false
				}
			}
			return true
		}
		if err := c.scan(ctx, s, offer); err != nil {
			yield(nil, err)
		}
	}
}

// scan offers every page that may hold a match, until offer refuses one.
func (c *Client) scan(ctx context.Context, s Selection, offer func([]letters.Letter) bool) error {
	if s.empty() {
		return ErrNoSelection
	}
	if len(s.IDs) > 0 && len(s.IDs) <= letters.PageSize {
		found, err := c.letters.Get(ctx, s.IDs...)
		if err == nil {
			offer(found)
		}
		return err
	}

	var after letters.Position
	for closed := false; ; {
		page, err := c.page(ctx, s, closed, after)
		switch {
		case err != nil:
			return err
		case len(page) > 0:
			after = page[len(page)-1].Position()
			if !offer(page) {
				return nil
			}
		case s.Closed && !closed:
			closed, after = true, letters.Position{}
		default:
			return nil
		}
	}
}

func (c *Client) page(ctx context.Context, s Selection, closed bool, after letters.Position) ([]letters.Letter, error) {
	if s.Cause != "" && !closed {
		return c.letters.WithCause(ctx, s.Cause, after)
	}
	return c.letters.Page(ctx, closed, after)
}
