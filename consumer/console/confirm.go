package console

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

// shown is a form's record of the letters on its page, as ID.PERMIT with spaces between.
// A browser sends each of those characters as one byte.
type shown []byte

// show refuses a page whose form would be too large to confirm.
func (c *Handler) show(s *shown, id int64, permit deadletter.Permit) error {
	if c.config.ReadOnly {
		return nil
	}
	if *s = fmt.Appendf(*s, "%d.%d ", id, permit); len(*s) > c.maxShown {
		return refuse(http.StatusUnprocessableEntity, "More than %s match, which is too many to confirm on one page. "+
			"Narrow the filter, or use the command oncemill dlq.", plural(bytes.Count(*s, []byte(" "))-1, "letter"))
	}
	return nil
}

// confirmed returns the letters that a change may act on.
func (v *visit) confirmed() (map[int64]deadletter.Permit, error) {
	confirmed := map[int64]deadletter.Permit{}
	for entry := range strings.FieldsSeq(v.PostForm.Get("shown")) {
		letter, allowed, _ := strings.Cut(entry, ".")
		id, idErr := strconv.ParseInt(letter, 10, 64)
		permit, permitErr := strconv.ParseUint(allowed, 10, 8)
		if idErr != nil || permitErr != nil {
			return nil, badInput("The list of previewed letters cannot be read. Preview them again.")
		}
		confirmed[id] = deadletter.Permit(permit)
	}
	switch v.PostForm.Del("shown"); {
	case len(v.PostForm.Encode()) > maxFormSize: // only that list may be longer
		return nil, errFormTooLarge
	case len(confirmed) == 0:
		return nil, badInput("This selection has not been previewed.")
	default:
		return confirmed, nil
	}
}

type previewPage struct {
	Selection query
	Config    deadletter.ReplayConfig
	Verdicts  tally

	// The first letters that will simply run, and the first of the others.
	Plain, Notable []deadletter.Preview

	Letters, Sends, Closes, Stays int
	Referred                      int                // of those that stay, the ones that a worker judges anew
	Guessed                       int                // letters whose verdict rests on a guessed key
	Paused                        []letters.Consumer // consumers that would be sent letters, but for that
	CanForce, CanNewKey           bool
	Unattended                    []string           // consumers that would be sent letters, and have no worker
	Pushed                        []letters.Consumer // or need none

	Action string
	Shown  shown
}

// request is what a replay may do beyond the safe letters. It is in the URL of
// the preview, so that no replay does what was not shown.
func (q query) request() deadletter.ReplayConfig {
	return deadletter.ReplayConfig{Force: q.Get("force") == "1", NewKey: q.Get("new-key") == "1"}
}

func (c *Handler) preview(v *visit) error {
	q := query(v.URL.Query())
	selection, err := q.selection()
	if err != nil {
		return err
	}
	roll, err := letters.Of(c.store).Registry.Roll(v.Context())
	if err != nil {
		return err
	}
	workers, err := c.letters.Workers(v.Context())
	if err != nil {
		return err
	}

	page, sentTo := previewPage{Selection: q, Config: q.request()}, map[string]bool{}
	for p, err := range v.client.Preview(v.Context(), selection, page.Config) {
		if err != nil {
			return err
		}
		if err := c.show(&page.Shown, p.Letter.ID, p.Permit); err != nil {
			return err
		}
		recorded, _ := roll.Consumer(p.Letter.Key.Consumer)
		page.add(p, !recorded.Pause.At.IsZero())
		if p.Sends {
			sentTo[p.Letter.Key.Consumer] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sentTo)) {
		if recorded, _ := roll.Consumer(name); !recorded.Pause.At.IsZero() {
			page.Paused = append(page.Paused, recorded)
		} else if recorded.Pushed() {
			page.Pushed = append(page.Pushed, recorded)
		} else if len(workers[name]) == 0 {
			page.Unattended = append(page.Unattended, name)
		}
	}
	// The replay is named here, so that confirming twice starts it once.
	page.Action = q.URL("/replays/" + rand.Text())
	return c.render(v, http.StatusOK, "preview", page)
}

func (page *previewPage) add(p deadletter.Preview, paused bool) {
	list := &page.Notable
	if p.Verdict == deadletter.VerdictWillRun && p.Sends {
		list = &page.Plain
	}
	if len(*list) < pageSize {
		*list = append(*list, p)
	}
	page.Letters++
	page.Verdicts.add(verdictOf(p), 1)
	switch {
	case p.Sends && paused:
		page.Stays++
	case p.Referred && p.Verdict == deadletter.VerdictAlreadyProcessed:
		page.Closes++
	case p.Referred:
		page.Stays++
		page.Referred++
	case p.Sends:
		page.Sends++
	case p.Permit != 0:
		page.Closes++
	default:
		page.Stays++
	}
	if !p.Letter.KeyConfirmed && p.Letter.Key.ID != "" {
		page.Guessed++
	}
	page.CanForce = page.CanForce || p.Verdict == deadletter.VerdictUnverifiable && p.Reason != deadletter.ReasonLeaseLapsed &&
		p.Reason != deadletter.ReasonStepHeld
	page.CanNewKey = page.CanNewKey || p.Verdict == deadletter.VerdictConflict || p.Reason == deadletter.ReasonNoKey
}
