package console

import (
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// storiesAtOnce keeps one store that is out of reach from holding up the other consumers.
const storiesAtOnce = 4

type lookupPage struct {
	Asked       dedup.Key
	Problem     string // why that cannot be a key
	Consumers   []string
	Trimmed     bool // the answers are for it without the spaces around its ID and scope
	MoreLetters bool // it has more than are shown
	Answers     []answer
}

// A finding is what the look-up says of a key, and selects the words in its page.
type finding string

const (
	foundDone       finding = "processed"
	foundHeld       finding = "held"
	foundRunning    finding = "running"
	foundByLetter   finding = "processed, by its letter"
	foundLeased     finding = "done under a lease"
	foundUnfinished finding = "unfinished"
	foundUnknown    finding = "unknown"
	foundNothing    finding = "not stored"
)

// answer is the story of one key.
type answer struct {
	letters.Trace
	Finding finding

	// These are the reasons why a key that was not found may have been processed.
	Unrecorded, NoLookup bool
	Place                letters.Place
	NeedsScope           bool
	PrunedThrough        time.Time
	Republished          bool

	OtherScopes []string // those with the ID, if the one asked for has nothing
}

func (c *Handler) lookup(v *visit) error {
	page := lookupPage{Asked: dedup.Key{Consumer: strings.TrimSpace(v.Form.Get("consumer")), Scope: v.Form.Get("scope"), ID: v.Form.Get("key")}}
	roll, err := c.router.Home.Registry.Roll(v.Context())
	if err != nil {
		return err
	}
	if page.Consumers, err = c.letters.WithKeys(v.Context()); err != nil {
		return err
	}
	for _, recorded := range roll.Consumers {
		page.Consumers = append(page.Consumers, recorded.Name)
	}
	page.Consumers = slices.Compact(slices.Sorted(slices.Values(page.Consumers)))
	if page.Asked.ID == "" {
		return c.render(v, http.StatusOK, "lookup", page)
	}
	whole := page.Asked
	if whole.Consumer == "" {
		whole.Consumer = "any"
	}
	if err := whole.Validate(); err != nil {
		page.Problem = err.Error()
		return c.render(v, http.StatusBadRequest, "lookup", page)
	}

	// Keys match byte for byte, and one that is pasted often brings a space along.
	trimmed := dedup.Key{Consumer: page.Asked.Consumer, Scope: strings.TrimSpace(page.Asked.Scope), ID: strings.TrimSpace(page.Asked.ID)}
	traced, err := c.search(v.Context(), &page, roll, page.Asked)
	if err == nil && !traced && trimmed != page.Asked && trimmed.ID != "" {
		page.Trimmed = true
		_, err = c.search(v.Context(), &page, roll, trimmed)
	}
	if err != nil {
		return err
	}
	return c.render(v, http.StatusOK, "lookup", page)
}

// search fills in the answers, those with a trace first, and reports whether there is one.
func (c *Handler) search(ctx context.Context, page *lookupPage, roll letters.Roll, key dedup.Key) (traced bool, err error) {
	found, err := c.letters.WithID(ctx, key.Consumer, key.ID)
	if err != nil {
		return false, err
	}
	names := []string{key.Consumer}
	if key.Consumer == "" {
		names = slices.Clone(page.Consumers)
		for _, l := range found {
			names = append(names, l.Key.Consumer)
		}
		names = slices.Compact(slices.Sorted(slices.Values(names)))
	}

	stories := make([]letters.Story, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(storiesAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			recorded, _ := roll.Consumer(name)
			recorded.Name = name
			stories[i], err = c.router.Story(ctx, recorded, dedup.Key{Consumer: name, Scope: key.Scope, ID: key.ID}, found)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return false, err
	}

	var with, without []answer
	for _, story := range stories {
		key.Consumer = story.Consumer.Name
		before, others := len(with), []string(nil)
		for _, trace := range story.Traces {
			if key.Scope == "" || trace.Key.Scope == key.Scope {
				with = append(with, newAnswer(story, trace, key))
			} else {
				others = append(others, trace.Key.Scope)
			}
		}
		if len(with) == before {
			nothing := newAnswer(story, letters.Trace{Key: key}, key)
			nothing.OtherScopes = others
			without = append(without, nothing)
		}
	}
	page.Answers, page.MoreLetters = slices.Concat(with, without), len(found) == letters.PageSize
	return len(with) > 0, nil
}

// newAnswer finds nothing only where the search was complete. Even that is not "no": a key that
// was forgotten, deleted, or lost in a restore or a failover leaves the store as if it had never been.
func newAnswer(story letters.Story, t letters.Trace, asked dedup.Key) answer {
	hasLetter := func(states ...string) bool {
		return slices.ContainsFunc(t.Letters, func(l letters.Letter) bool { return slices.Contains(states, l.State) })
	}
	a := answer{
		Trace: t, Place: story.Consumer.Keys, PrunedThrough: story.PrunedThrough,
		Unrecorded: errors.Is(story.NoLookup, letters.ErrUnrecorded), NoLookup: story.NoLookup != nil,
		NeedsScope:  asked.Scope == "" && t.Key.Scope == "" && !story.AllScopes,
		Republished: hasLetter(letters.Republished),
	}
	switch {
	case !t.Done.ProcessedAt.IsZero():
		a.Finding = foundDone
	case t.Leased.Held || !t.Run.HeldSince().IsZero():
		a.Finding = foundHeld
	case t.Run.Running || !t.Lease.BeganAt.IsZero() && !t.Lease.Lapsed:
		a.Finding = foundRunning
	case hasLetter(letters.Replayed, letters.AlreadyProcessed, letters.DoneByHand):
		a.Finding = foundByLetter
	case !t.Leased.ProcessedAt.IsZero():
		a.Finding = foundLeased
	case t.Lease.Lapsed || t.Run.Died || len(t.Run.Steps) > 0:
		a.Finding = foundUnfinished
	case a.NoLookup || a.NeedsScope || !a.PrunedThrough.IsZero() || a.Republished:
		a.Finding = foundUnknown
	default:
		a.Finding = foundNothing
	}
	return a
}

// Badge is the finding, in its colour.
func (a answer) Badge() badge {
	tones := map[finding]string{foundDone: "good", foundByLetter: "good", foundRunning: "info", foundNothing: ""}
	tone, settled := tones[a.Finding]
	if !settled {
		tone = "warn"
	}
	return badge{Name: string(a.Finding), Tone: tone}
}

// Fingerprint is that of the payload which was processed.
func (a answer) Fingerprint() string { return hex.EncodeToString(a.Done.Fingerprint) }

// Steps are those of a run that has not committed.
func (a answer) Steps() []stepView { return stepsOf(a.Run) }

// StateOf names a letter's state as its own page does.
func (answer) StateOf(l letters.Letter) badge { return newBadge(l.Standing(), "") }
