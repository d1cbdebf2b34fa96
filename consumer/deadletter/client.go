package deadletter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// ErrNotFound means that no letter has an ID. Closed letters are removed after
// 30 days.
var ErrNotFound = errors.New("deadletter: no such letter")

// ErrNotParked means that a letter cannot be edited, since it is closed or with a worker.
var ErrNotParked = errors.New("only a parked letter can be edited")

var errNoActor = errors.New("deadletter: Config.Actor is required for a change, which is recorded with who made it")

// Config configures a [Client]. The zero value can read and import.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Actor is who makes changes, as the letters' history and a pause will show.
	// Every change but an import fails without it.
	Actor string

	// Keys is a store of keys outside the letters' database. It serves the consumers whose
	// Workers have recorded that they use it, and those that no Worker has recorded. Keys in
	// the letters' database are found without it. Any others give [ReasonNoLookup].
	Keys dedup.Inspector
}

// Client works on the letters in one store. It is safe for concurrent use, and
// any number of clients and workers may share the store.
type Client struct {
	letters letters.Store
	keys    *letters.Router
	planner letters.Planner
	actor   string
}

// New makes no call to the store.
func New(store consumer.LetterStore, config Config) (*Client, error) {
	if store == nil {
		return nil, errors.New("deadletter: the store is nil")
	}
	kept, keys := letters.Of(store).Letters, letters.Routed(store, config.Keys)
	return &Client{letters: kept, keys: keys, planner: letters.Planner{Letters: kept, Keys: keys, Steps: keys}, actor: config.Actor}, nil
}

// Get returns a letter, open or closed, with its payloads.
func (c *Client) Get(ctx context.Context, id int64) (Letter, error) {
	switch found, err := c.letters.Load(ctx, true, id); {
	case err != nil:
		return Letter{}, err
	case len(found) == 0:
		return Letter{}, fmt.Errorf("%w: %d", ErrNotFound, id)
	default:
		return publicLetter(&found[0]), nil
	}
}

// Action is what an [Entry] records: one of the requests below, or the text of an
// [Outcome] that the letter had.
type Action string

// What people ask for.
const (
	ActionReplay Action = letters.ActionReplay
	ActionForce  Action = letters.ActionForce  // the replay has Force
	ActionNewKey Action = letters.ActionNewKey // the replay has NewKey
	ActionStop   Action = letters.ActionStop   // the replay was taken back
	ActionEdit   Action = letters.ActionEdit
)

// Entry is one line of a letter's history.
type Entry struct {
	At     time.Time
	Action Action

	// Actor is a [Config.Actor], or the worker that ran the letter.
	Actor  string
	Detail string
}

// History returns what was done to a letter, oldest first.
func (c *Client) History(ctx context.Context, id int64) ([]Entry, error) {
	stored, err := c.letters.History(ctx, id)
	if err != nil {
		return nil, err
	}
	history := make([]Entry, len(stored))
	for i, entry := range stored {
		history[i] = Entry{At: entry.At, Action: Action(entry.Action), Actor: entry.Actor, Detail: entry.Detail}
	}
	return history, nil
}

// Edit sets the payload that the next run of an open letter will use. The original
// is kept, and so is the key.
func (c *Client) Edit(ctx context.Context, id int64, payload []byte) error {
	if c.actor == "" {
		return errNoActor
	}
	if edited, err := c.letters.Edit(ctx, id, payload, c.actor); edited || err != nil {
		return err
	}
	l, err := c.Get(ctx, id)
	if err != nil {
		return err
	}
	if l.State != StateMarked && l.State != StateClosed {
		l.State = "still with a worker"
	}
	return fmt.Errorf("deadletter: letter %d is %s; %w", id, l.State, ErrNotParked)
}
