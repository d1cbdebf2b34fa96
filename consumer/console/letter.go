package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/stored"
)

type letterPage struct {
	deadletter.Letter
	Preview   *deadletter.Preview // nil once the letter is closed
	History   []deadletter.Entry
	Steps     []stepView
	Payloads  []payloadView
	Selection query
	Lookup    string
}

// letter returns the one that the path names.
func (v *visit) letter() (deadletter.Letter, error) {
	id, err := strconv.ParseInt(v.PathValue("id"), 10, 64)
	if err != nil {
		return deadletter.Letter{}, deadletter.ErrNotFound
	}
	return v.client.Get(v.Context(), id)
}

func pathOf(l deadletter.Letter) string { return "/letters/" + decimal(l.ID) }

// current returns the payload that a replay would use.
func current(l deadletter.Letter) []byte {
	if l.Edited {
		return l.EditedPayload
	}
	return l.Payload
}

func (c *Handler) letter(v *visit) error {
	l, err := v.letter()
	if err != nil {
		return err
	}
	page := letterPage{
		Letter:    l,
		Payloads:  []payloadView{viewPayload("Payload", pathOf(l)+"/payload", current(l))},
		Selection: query{"id": {decimal(l.ID)}},
		Lookup:    query{}.URL("/lookup", "consumer", l.Key.Consumer, "scope", l.Key.Scope, "key", l.Key.ID),
	}
	if l.Edited {
		page.Payloads[0].Title = "Edited payload"
		page.Payloads = append(page.Payloads, viewPayload("Original payload", pathOf(l)+"/payload?original=1", l.Payload))
	}
	for p, err := range v.client.Preview(v.Context(), deadletter.Selection{IDs: []int64{l.ID}}, deadletter.ReplayConfig{}) {
		if err != nil {
			return err
		}
		page.Preview = &p
	}
	if page.History, err = v.client.History(v.Context(), l.ID); err != nil {
		return err
	}
	if l.Key.ID != "" {
		runs, err := c.router.Runs(v.Context(), l.Key)
		if err != nil && !errors.Is(err, letters.ErrNoLookup) { // which the verdict tells of
			return err
		}
		page.Steps = stepsOf(runs[l.Key])
	}
	return c.render(v, http.StatusOK, "letter", page)
}

// stepView is what the template "steps" lists.
type stepView struct {
	Name, Result string
	At           time.Time
	State        badge
}

var stepMeanings = map[string]badge{
	stored.StepDone:    {Tone: "good", Advice: "It does not run again."},
	stored.StepNotDone: {Tone: "info", Advice: "Someone found that it took no effect, so it runs again."},
	stored.StepHeld:    {Tone: "warn", Advice: "It may have taken effect. Find out, and say so with oncemill keys settle."},
	stored.StepOverdue: {Tone: "warn", Advice: "It may have taken effect, and its API may have forgotten the key."},
	stored.StepUnknown: {Tone: "info", Advice: "It may have begun, and has no result yet."},
}

func stepsOf(run stored.Run) (steps []stepView) {
	for _, step := range run.Listed() {
		state := stepMeanings[run.StateOf(step)]
		state.Name = run.StateOf(step)
		steps = append(steps, stepView{step.Name, letters.Clip(string(step.Result), 1000), step.RecordedAt, state})
	}
	return steps
}

// download sends a payload byte for byte, as a file that no browser will render.
func (c *Handler) download(v *visit) error {
	l, err := v.letter()
	if err != nil {
		return err
	}
	payload := current(l)
	if v.Form.Has("original") {
		payload = l.Payload
	}
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="letter-%d.payload"`, l.ID))
	_, _ = v.w.Write(payload) // it fails only if nobody is left to tell
	return nil
}

const (
	maxShownText  = 64 << 10
	maxShownBytes = 4 << 10

	// Indentation grows with the square of the nesting.
	maxIndentedBrackets = 200
)

type payloadView struct {
	Title, URL, Kind, Text string
	Size                   int
	Clipped                bool
}

func viewPayload(title, url string, payload []byte) payloadView {
	view := payloadView{Title: title, URL: url, Size: len(payload), Kind: "text"}
	if !utf8.Valid(payload) {
		view.Kind, view.Clipped = "binary", len(payload) > maxShownBytes
		view.Text = hex.Dump(payload[:min(len(payload), maxShownBytes)])
		return view
	}
	var indented bytes.Buffer
	brackets := bytes.Count(payload, []byte("[")) + bytes.Count(payload, []byte("{"))
	if len(payload) <= maxShownText && brackets <= maxIndentedBrackets && json.Indent(&indented, payload, "", "  ") == nil {
		view.Kind, payload = "JSON, indented here", indented.Bytes()
	}
	view.Text, view.Clipped = letters.Clip(string(payload), maxShownText), utf8.RuneCount(payload) > maxShownText
	return view
}
