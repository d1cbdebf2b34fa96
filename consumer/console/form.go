package console

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

const (
	maxFormSize  = 64 << 10
	maxShownSize = 16 << 20 // over a million letters

	// pageSize is the most letters that a page lists.
	pageSize = 50
)

var errFormTooLarge = refuse(http.StatusRequestEntityTooLarge, "The form is over the limit of %d KiB.", maxFormSize>>10)

// parse reads the query and the body, or fails. A condition that was dropped
// for being malformed would widen a selection.
func (v *visit) parse(maxShown int) error {
	limit, uploads := int64(maxFormSize), v.Pattern == saveRoute
	if uploads {
		limit += letters.MaxEditSize
	} else if v.Pattern == "POST /discard" || v.Pattern == "POST /done" || v.Pattern == "POST /replays/{id}" {
		limit += int64(maxShown)
	}
	v.Form = nil // a middleware may have parsed the query, and dropped the error
	v.Body = http.MaxBytesReader(v.w, v.Body, limit)
	err := v.ParseForm()
	if err == nil && v.Method == http.MethodPost {
		// All of it fits in memory, so no payload is written to a temporary file.
		if err = v.ParseMultipartForm(limit); errors.Is(err, http.ErrNotMultipart) {
			err = nil
		}
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge && uploads:
		return errPayloadTooLarge
	case tooLarge:
		return errFormTooLarge
	case err != nil:
		return badInput("The request cannot be read: %v.", err)
	default:
		return nil
	}
}

// positive reads a field that is a whole number, and gives 0 for an empty one.
func positive(name, text string) (int64, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, badInput("The %s is %q; it must be a whole number, at least 1.", name, letters.Clip(text, 40))
	}
	return n, nil
}

// query is the part of a URL that selects letters and says how to replay them. It
// goes from page to page in URLs, since a browser rewrites what is in a field.
type query url.Values

// Get returns a field.
func (q query) Get(name string) string { return url.Values(q).Get(name) }

// URL returns path with the query, after setting pairs of a name and a value. It
// leaves out what is empty.
func (q query) URL(path string, pairs ...string) string {
	values := url.Values{}
	maps.Copy(values, q)
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(values, func(_ string, v []string) bool { return strings.Join(v, "") == "" })
	return (&url.URL{Path: path, RawQuery: values.Encode()}).String()
}

var filters = []string{"consumer", "state", "source", "cause", "error", "metadata", "since", "until"}

// States returns those that the filter offers.
func (query) States() []deadletter.State {
	return []deadletter.State{deadletter.StateParked, deadletter.StateRetrying, deadletter.StateWaiting, deadletter.StateMarked}
}

// Conditions describes the selection, and is empty if that is every letter.
func (q query) Conditions() (conditions []string) {
	if ids := q["id"]; len(ids) > 0 {
		conditions = append(conditions, "letter: "+strings.Join(ids, ", "))
	}
	for _, name := range filters {
		if value := q.Get(name); value != "" {
			conditions = append(conditions, name+": "+value)
		}
	}
	return conditions
}

// selection refuses a query that says nothing, so that a form with no box ticked
// never means every letter.
func (q query) selection() (s deadletter.Selection, err error) {
	for _, name := range filters {
		if len(q[name]) > 1 {
			return s, badInput("The filter %q takes one value.", name)
		}
	}
	s = deadletter.Selection{All: q.Get("all") == "1", Consumer: q.Get("consumer"), Source: q.Get("source"), Cause: q.Get("cause"), Error: q.Get("error")}
	if !s.All && len(q.Conditions()) == 0 {
		return s, badInput("No letters are selected. Go back and tick some, or act on all that match.")
	}
	if state := q.Get("state"); state != "" {
		if s.States = []deadletter.State{deadletter.State(state)}; !slices.Contains(q.States(), s.States[0]) {
			return s, badInput("The state is %q; it must be parked, retrying, waiting or marked.", letters.Clip(state, 40))
		}
	}
	for _, text := range q["id"] {
		id, err := positive("letter's ID", text)
		if err != nil || id == 0 {
			return s, badInput("%q is not a letter's ID.", letters.Clip(text, 40))
		}
		s.IDs = append(s.IDs, id)
	}
	if entry := q.Get("metadata"); entry != "" {
		name, value, _ := strings.Cut(entry, "=")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); name == "" || value == "" {
			return s, badInput("Write the metadata as name=value, with neither empty.")
		}
		s.Metadata = map[string]string{name: value}
	}
	if s.Since, err = q.time("since"); err != nil {
		return s, err
	}
	if s.Until, err = q.time("until"); err != nil {
		return s, err
	}
	if !s.Until.IsZero() && !s.Since.Before(s.Until) {
		return s, badInput("The time in “since” must be earlier than that in “until”.")
	}
	return s, nil
}

// time reads what a browser's date field sends, as UTC.
func (q query) time(name string) (time.Time, error) {
	text := q.Get(name)
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.DateOnly, time.RFC3339} {
		// The zero time would mean no condition.
		if t, err := time.Parse(layout, text); err == nil && t.Year() >= 1970 {
			return t, nil
		}
	}
	return time.Time{}, badInput("The time in “%s” is %q; write it as 2026-03-01T14:30, in UTC.", name, letters.Clip(text, 40))
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
