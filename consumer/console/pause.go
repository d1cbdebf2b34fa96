package console

import (
	"net/http"
	"strings"

	"github.com/oncemill/oncemill/internal/letters"
)

// maxPauseReason is the limit of [deadletter.Client.Pause], in bytes.
const maxPauseReason = 1024

type pausePage struct {
	letters.Consumer
	Action          string
	Reason, Refusal string
}

// recorded returns the consumer that the address names. A field would not keep every name as it is.
func (c *Handler) recorded(v *visit) (pausePage, error) {
	roll, err := letters.Of(c.store).Registry.Roll(v.Context())
	if err != nil {
		return pausePage{}, err
	}
	name := v.URL.Query().Get("consumer")
	found, err := roll.Consumer(name)
	if err != nil {
		return pausePage{}, refuse(http.StatusNotFound, "No Worker has recorded a consumer %q, and only a Worker can be paused.", letters.Clip(name, 200))
	}
	return pausePage{Consumer: found, Action: query{}.URL("/pause", "consumer", name)}, nil
}

func (c *Handler) askPause(v *visit) error {
	if c.config.ReadOnly {
		return refuse(http.StatusForbidden, "This console is read-only.")
	}
	page, err := c.recorded(v)
	if err != nil {
		return err
	}
	return c.render(v, http.StatusOK, "pause", page)
}

func (c *Handler) pause(v *visit) error {
	page, err := c.recorded(v)
	if err != nil {
		return err
	}
	page.Reason = strings.TrimSpace(v.PostForm.Get("reason"))
	if page.Reason == "" || len(page.Reason) > maxPauseReason {
		page.Refusal = "Give a reason of 1 to " + number(maxPauseReason) + " bytes. Nothing has changed."
		return c.render(v, http.StatusBadRequest, "pause", page)
	}
	earlier, err := v.client.Pause(v.Context(), page.Name, page.Reason)
	switch {
	case err != nil:
		return err
	case earlier.At.IsZero() || earlier.Actor == v.actor && earlier.Reason == page.Reason:
		return v.redirect("/#" + anchorOf(page.Name))
	default:
		return refuse(http.StatusConflict, "It was already %v. That pause stands.", earlier)
	}
}

// resume ends only the pause that the page showed. A later one may have a reason that the user has not read.
func (c *Handler) resume(v *visit) error {
	page, err := c.recorded(v)
	if err != nil {
		return err
	}
	if pause := page.Pause; page.Paused() && decimal(pause.At.UnixMicro()) != v.Form.Get("pause") {
		return refuse(http.StatusConflict, "It was paused again since that page was shown, by %s at %s: %s. It is still paused.", pause.By, stamp(pause.At), pause.Why)
	}
	if _, err := v.client.Resume(v.Context(), page.Name); err != nil {
		return err
	}
	return v.redirect("/#" + anchorOf(page.Name))
}
