package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"time"

	"github.com/oncemill/oncemill/consumer/deadletter"
)

// closingWait lets most closings end before their page is shown.
const closingWait = time.Second

type closingPage struct {
	Selection      query
	Count, Guessed int
	Waiting        int                 // are left out
	Letters        []deadletter.Letter // the first of them

	Action string
	Shown  shown
}

// askToClose shows the letters that kindDiscard or kindDone would close, on the page of that name.
func (c *Handler) askToClose(kind string) func(*visit) error {
	return func(v *visit) error {
		if c.config.ReadOnly {
			return refuse(http.StatusForbidden, "This console is read-only.")
		}
		page := closingPage{Selection: query(v.URL.Query())}
		selection, err := page.Selection.selection()
		if err != nil {
			return err
		}
		closable := selection.WithoutWaiting().States
		for l, err := range v.client.List(v.Context(), selection) {
			if err != nil {
				return err
			}
			if len(closable) > 0 && !slices.Contains(closable, l.State) {
				page.Waiting++
				continue
			}
			if page.Count++; page.Count <= pageSize {
				page.Letters = append(page.Letters, l)
			}
			if l.Key.ID != "" && !l.KeyConfirmed {
				page.Guessed++
			}
			if err := c.show(&page.Shown, l.ID, 0); err != nil {
				return err
			}
		}
		// It is named here, so that confirming twice leads to the one result.
		page.Action = page.Selection.URL("/"+kind, "operation", rand.Text())
		return c.render(v, http.StatusOK, kind, page)
	}
}

func (c *Handler) discard(v *visit) error {
	client, reason := v.client, v.PostForm.Get("reason")
	return c.closeLetters(v, kindDiscard, func(ctx context.Context, o *operation) error {
		n, err := client.Discard(ctx, deadletter.Selection{IDs: o.letters}, reason)
		o.update(func(r *report) { r.count(outcome{Outcome: deadletter.OutcomeDiscarded}, n) })
		return err
	})
}

func (c *Handler) done(v *visit) error {
	client, config := v.client, deadletter.DoneConfig{Reason: v.PostForm.Get("reason"), TrustKeys: v.PostForm.Has("trust-keys")}
	return c.closeLetters(v, kindDone, func(ctx context.Context, o *operation) error {
		config.OnResult = o.add
		_, err := client.Done(ctx, deadletter.Selection{IDs: o.letters}, config)
		return err
	})
}

func (c *Handler) closeLetters(v *visit, kind string, work func(context.Context, *operation) error) error {
	confirmed, err := v.confirmed()
	if err != nil {
		return err
	}
	id := cmp.Or(v.URL.Query().Get("operation"), rand.Text())
	return c.launch(v, &operation{id: id, report: report{Kind: kind}, work: work}, confirmed, closingWait)
}
