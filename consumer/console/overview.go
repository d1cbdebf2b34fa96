package console

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

const (
	maxCauses = 5
	maxHeld   = 1000 // is where the count of held leases stops, for all consumers
)

func (c *Handler) overviewRoutes() routes {
	return routes{"GET /{$}": c.overview, "GET /pause": c.askPause, "POST /pause": c.pause, "POST /resume": c.resume}
}

type overviewPage struct {
	Window  window
	Windows []window
	Now     time.Time

	Consumers []consumerCard // those with the gravest problems first
	Outbox    *letters.Backlog
	// OutboxProblems has one or none.
	OutboxProblems []problem

	// Gravity is that of all problems, and Problems their number.
	Gravity, Problems int

	Keys, Open, Parked       int64
	Running, Stopped, Unseen int

	Unfiled    bool // the cards have no causes
	CountLimit int64
	FlushEvery time.Duration
}

type consumerCard struct {
	facts
	condition
	history
	Letters query
}

// Tone is that of its gravest problem, or "".
func (c consumerCard) Tone() string { return [...]string{"", "warn", "bad"}[gravity(c.Problems)] }

type stateCount struct {
	Name    string
	Letters int64
}

// States counts its letters in each open state.
func (c consumerCard) States() []stateCount {
	return []stateCount{{letters.Parked, c.Parked}, {letters.Retrying, c.Retrying}, {letters.Waiting, c.Waiting}, {letters.Marked, c.Marked}}
}

// Anchor names the card in its page.
func (c consumerCard) Anchor() string { return anchorOf(c.Name) }

func anchorOf(consumer string) string { return "c-" + hex.EncodeToString([]byte(consumer)) }

func (c *Handler) overview(v *visit) error {
	name := cmp.Or(v.Form.Get("window"), "24h")
	i := slices.IndexFunc(windows, func(w window) bool { return w.Name == name })
	if i < 0 {
		return badInput("The window is %q; it must be 1h, 24h or 7d.", letters.Clip(name, 40))
	}
	roll, err := letters.Of(c.store).Registry.Roll(v.Context())
	if err != nil {
		return err
	}
	page := overviewPage{Window: windows[i], Windows: windows, Now: roll.Now, CountLimit: letters.CountLimit, FlushEvery: letters.FlushEvery}
	intervals := page.Window.intervals(roll.Now)

	var (
		found letters.Overview
		held  map[string]int
		more  bool
	)
	group, ctx := errgroup.WithContext(v.Context())
	group.Go(func() (err error) {
		found, err = c.reports.Overview(ctx, intervals, maxCauses)
		return err
	})
	group.Go(func() (err error) {
		if page.Outbox, err = c.reports.Backlog(ctx); err == nil {
			held, more, err = countHeld(ctx, letters.Of(c.store))
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}

	for name := range held {
		found.Of(name)
	}
	for _, recorded := range roll.Consumers {
		found.Of(recorded.Name)
	}
	for name, survey := range found.Consumers {
		recorded, _ := roll.Consumer(name)
		f := facts{Name: name, Survey: survey, Record: recorded, Held: held[name], moreHeld: more, runs: survey.Workers > 0 || roll.Runs(recorded), now: roll.Now}
		page.Consumers = append(page.Consumers, consumerCard{f, f.judge(), newHistory(intervals, survey.Bars()), query{"consumer": {name}}})
	}
	page.Keys, page.Unfiled = found.Keys, found.Unfiled
	page.sumUp()
	return c.render(v, http.StatusOK, "overview", page)
}

func (p *overviewPage) sumUp() {
	slices.SortFunc(p.Consumers, func(a, b consumerCard) int {
		return cmp.Or(cmp.Compare(gravity(b.Problems), gravity(a.Problems)), cmp.Compare(b.Open(), a.Open()), cmp.Compare(a.Name, b.Name))
	})
	p.OutboxProblems = outboxProblems(p.Outbox, p.Now)
	p.Gravity, p.Problems = gravity(p.OutboxProblems), len(p.OutboxProblems)
	for _, c := range p.Consumers {
		p.Gravity, p.Problems = max(p.Gravity, gravity(c.Problems)), p.Problems+len(c.Problems)
		p.Open, p.Parked = p.Open+c.Open(), p.Parked+c.Parked
		switch {
		case c.Unseen:
			p.Unseen++
		case c.Stopped:
			p.Stopped++
		case c.runs:
			p.Running++
		}
	}
}

// countHeld counts the keys in this database that a lease or a step holds. If it stops short,
// any consumer may have more.
func countHeld(ctx context.Context, store letters.Backend) (held map[string]int, more bool, err error) {
	held = map[string]int{}
	steps, err := store.Steps.HeldSteps(ctx, "")
	for _, step := range steps {
		held[step.Key.Consumer]++
	}
	leases, ok := store.Leases.(dedup.HoldLister)
	if err != nil || !ok {
		return held, false, err
	}
	total := 0
	for lease, err := range leases.Held(ctx, "") {
		if err != nil {
			return nil, false, err
		}
		held[lease.Key.Consumer]++
		if total++; total == maxHeld {
			return held, true, nil
		}
	}
	return held, false, nil
}
