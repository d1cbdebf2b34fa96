package console

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

// progress is an operation as the store has it.
type progress struct {
	report
	ID                    string
	Selection             query
	StartedAt, ReportedAt time.Time
	Running, Interrupted  bool

	Outcomes          tally
	Results, LeftOpen int
	undone            bool // a letter failed, was held back or did not run
}

// progressOf prefers what this process knows of its own operations, whose reports may be
// waiting behind a handler for SQLite's write lock.
func (c *Handler) progressOf(o letters.Operation) (progress, error) {
	if own := c.operations.get(o.ID); own != nil && !o.Ended {
		o.Report, o.Lapsed = own.encode(), false
	}
	p := progress{ID: o.ID, StartedAt: o.StartedAt, ReportedAt: o.ReportedAt, Running: !o.Ended && !o.Lapsed, Interrupted: o.Lapsed}
	if err := json.Unmarshal(o.Report, &p.report); err != nil {
		return p, fmt.Errorf("reading the record of operation %s: %w", o.ID, err)
	}
	if !o.Ended {
		p.StoppedBy = cmp.Or(p.StoppedBy, o.StopBy)
	}
	for _, c := range p.Counts {
		p.Outcomes.add(p.badgeOf(c.outcome), c.Letters)
		if p.Results += c.Letters; !c.closes() && c.Outcome != deadletter.OutcomeWaiting {
			p.LeftOpen += c.Letters
		}
		p.undone = p.undone || letters.IsOwed(string(c.Outcome))
	}
	selection, err := url.ParseQuery(p.Query)
	p.Selection = query(selection)
	return p, err
}

func (p progress) badgeOf(o outcome) badge {
	b := newBadge(string(o.Outcome), o.Reason)
	switch {
	case p.Kind == kindDone && o.Outcome == deadletter.OutcomeAlreadyProcessed:
		b.Tone, b.Advice = "bad", "Its event had been applied, or sent to be. Do not do its work by hand, or undo that."
	case p.Kind == kindDone && (o.Reason == deadletter.ReasonNoKey || o.Reason == deadletter.ReasonBrokerIDChanged):
		b.Advice = "It has no lasting key to store. Discard it."
	case p.Kind == kindDone && o.Reason == deadletter.ReasonNoLookup:
		b.Advice = "Its consumer's keys cannot be reached from here, so its key cannot be stored."
	case o.Outcome == deadletter.OutcomeAlreadyProcessed:
		b.Advice = "Its event had been applied, so it was closed without running."
	}
	return b
}

// Title names the kind.
func (p progress) Title() string {
	return map[string]string{kindReplay: "Replay", kindDiscard: "Discard", kindDone: "Closing as done"}[p.Kind]
}

// Expected is how many results to expect. A limit does not count the letters
// that their verdict leaves open, so there can be more.
func (p progress) Expected() int {
	if p.Limit > 0 {
		return max(min(p.Limit, p.Previewed), p.Results)
	}
	return p.Previewed
}

// Headline says how far it has come.
func (p progress) Headline() string {
	switch {
	case p.Kind != kindDiscard:
		return fmt.Sprintf("%s of %s with an outcome", number(p.Results), plural(p.Expected(), "letter"))
	case p.Running:
		return "Discarding " + plural(p.Previewed, "letter")
	default:
		return "Discarded " + plural(p.Results, "letter")
	}
}

// Rest says what became of the letters that were confirmed and have no outcome.
func (p progress) Rest() string {
	rest := plural(p.Previewed-p.Results, "letter")
	switch {
	case p.Running || p.Results >= p.Previewed:
		return ""
	case p.StoppedBy != "" || p.Error != "" || p.Limit > 0:
		return "It ended with no outcome for " + rest + " of the " + number(p.Previewed) + " shown."
	case p.Kind == kindDiscard:
		return "It passed over " + rest + " that had closed meanwhile, or that a worker is replaying."
	default:
		return "It passed over " + rest + " that had closed since the preview."
	}
}

// State sums it up. It is green only if nothing is left to look at.
func (p progress) State() badge {
	switch {
	case p.Interrupted:
		return badge{Name: "interrupted", Tone: "bad"}
	case p.Running && p.StoppedBy != "":
		return badge{Name: "stopping", Tone: "warn"}
	case p.Running:
		return badge{Name: "running", Tone: "info"}
	case p.StoppedBy != "":
		return badge{Name: "stopped", Tone: "warn"}
	case p.Error != "" || p.undone:
		return badge{Name: "incomplete", Tone: "bad"}
	case p.LeftOpen > 0:
		return badge{Name: "finished", Detail: number(p.LeftOpen) + " left open", Tone: "warn"}
	case p.Kind == kindDiscard && p.Results < p.Previewed, slices.ContainsFunc(p.Outcomes, func(c count) bool { return c.Badge.Tone == "bad" }):
		return badge{Name: "finished", Tone: "warn"}
	default:
		return badge{Name: "finished", Tone: "good"}
	}
}

type progressPage struct {
	progress
	Rows  [2][]resultRow // the open letters, and the closed
	Nonce string         // of the script that keeps the page up to date, until the end
}

type resultRow struct {
	Letter deadletter.Letter
	Badge  badge
}

func (c *Handler) watch(v *visit) error {
	if !operationID.MatchString(v.PathValue("id")) {
		return errNoOperation
	}
	stored, err := c.logbook().Operation(v.Context(), v.PathValue("id"))
	if err != nil || stored.ID == "" {
		return cmp.Or(err, errNoOperation)
	}
	var page progressPage
	if page.progress, err = c.progressOf(stored); err != nil {
		return err
	}
	if page.Interrupted {
		err = page.survey(v, unpackIDs(stored.Subjects))
	} else {
		err = page.addResults(v)
	}
	if err != nil {
		return err
	}
	if !stored.Ended {
		page.Nonce = rand.Text()
		v.w.Header().Set("Content-Security-Policy", policy+"; connect-src 'self'; script-src 'nonce-"+page.Nonce+"'")
	}
	return c.render(v, http.StatusOK, "replay", page)
}

// addResults keeps their order, so that a row stays in its place as others are added.
func (page *progressPage) addResults(v *visit) error {
	var ids []int64
	for _, r := range slices.Concat(page.Open, page.Closed) {
		ids = append(ids, r.Letter)
	}
	found := map[int64]deadletter.Letter{}
	for l, err := range v.lettersByID(ids) {
		if err != nil {
			return err
		}
		found[l.ID] = l
	}
	for i, results := range [][]letterOutcome{page.Open, page.Closed} {
		for _, r := range results {
			if l, exists := found[r.Letter]; exists {
				page.Rows[i] = append(page.Rows[i], resultRow{l, page.badgeOf(r.outcome)})
			}
		}
	}
	return nil
}

// survey goes by the letters themselves, since workers go on with those that were marked
// when the console died.
func (page *progressPage) survey(v *visit, ids []int64) error {
	page.Outcomes = nil
	for l, err := range v.lettersByID(ids) {
		if err != nil {
			return err
		}
		page.Outcomes.add(stateOf(l), 1)
		rows := &page.Rows[0]
		if l.State == deadletter.StateClosed {
			rows = &page.Rows[1]
		}
		if len(*rows) < pageSize {
			*rows = append(*rows, resultRow{l, stateOf(l)})
		}
	}
	return nil
}

// lettersByID yields those that exist, open or closed, and reads no others.
func (v *visit) lettersByID(ids []int64) iter.Seq2[deadletter.Letter, error] {
	return func(yield func(deadletter.Letter, error) bool) {
		for page := range slices.Chunk(ids, letters.PageSize) {
			for l, err := range v.client.List(v.Context(), deadletter.Selection{IDs: page, Closed: true}) {
				if !yield(l, err) {
					return
				}
			}
		}
	}
}

func (c *Handler) listOperations(v *visit) error {
	stored, err := c.logbook().Operations(v.Context())
	if err != nil {
		return err
	}
	all := make([]progress, len(stored))
	for i, o := range stored {
		if all[i], err = c.progressOf(o); err != nil {
			return err
		}
	}
	return c.render(v, http.StatusOK, "replays", all)
}
