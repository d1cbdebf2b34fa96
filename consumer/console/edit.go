package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

const (
	saveRoute = "POST /letters/{id}/edit"

	// maxTypedSize is the most that is put in a text area.
	maxTypedSize = 1 << 20
)

var errPayloadTooLarge = refuse(http.StatusRequestEntityTooLarge, "The payload is over the limit of %d MiB.", letters.MaxEditSize>>20)

type editPage struct {
	ID      int64
	Base    string
	Keyless bool

	// Typed is true if there is a text area, whose lines stand for ones that end in CRLF or else in LF.
	Typed, CRLF bool
	Text        string
	Verbatim    bool

	Problem string
	Upload  bool // the problem is with a file
}

func baseOf(l deadletter.Letter) string { return fmt.Sprintf("%x", sha256.Sum256(current(l))) }

// offer puts a payload in the text area, if it would come back as it went in.
func (page *editPage) offer(payload []byte) {
	end, typed := lineEnd(payload)
	if page.Typed, page.CRLF = typed, end == "\r\n"; typed {
		page.Text = string(payload)
	}
}

// lineEnd returns how all of a payload's lines end. A browser sends every line end
// as CRLF, and replaces some other bytes, so only then can its text be restored.
func lineEnd(payload []byte) (end string, typed bool) {
	end = "\n"
	if bytes.Contains(payload, []byte("\r\n")) {
		end = "\r\n"
	}
	return end, len(payload) <= maxTypedSize && utf8.Valid(payload) &&
		!strings.ContainsFunc(strings.ReplaceAll(string(payload), end, "\t"), func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}

func checkEditable(l deadletter.Letter) error {
	if l.State == deadletter.StateMarked || l.State == deadletter.StateClosed {
		return refuse(http.StatusConflict, "Letter %d is %s; only a parked letter can be edited.", l.ID, l.State)
	}
	return nil
}

func (c *Handler) editor(v *visit) error {
	l, err := v.letter()
	if err = cmp.Or(err, checkEditable(l)); err != nil {
		return err
	}
	page := editPage{ID: l.ID, Base: baseOf(l), Keyless: l.Key.ID == ""}
	if err := letters.CheckJSON(current(l)); err != nil && letters.MeantAsJSON(current(l)) {
		page.Problem = fmt.Sprintf("This payload is not valid JSON: %v.", err)
	}
	page.offer(current(l))
	return c.render(v, http.StatusOK, "edit", page)
}

func (c *Handler) edit(v *visit) error {
	page, payload, err := v.submitted()
	if err == nil {
		err = v.save(&page, payload)
	}
	if err != nil {
		return c.notSaved(v, page, err)
	}
	return v.redirect("/letters/" + decimal(page.ID))
}

// notSaved answers any failure with the form, holding what was sent. A browser forgets the file
// that was chosen, so the form has that file's text or asks for it again: never the text
// that the file was to replace.
func (c *Handler) notSaved(v *visit, page editPage, err error) error {
	refused, ok := errors.AsType[refusalError](err)
	switch {
	case ok:
	case errors.Is(err, deadletter.ErrNotFound):
		refused = refusalError{http.StatusNotFound, "Not saved: the letter no longer exists."}
	case errors.Is(err, deadletter.ErrNotParked):
		refused = refusalError{http.StatusConflict, "Not saved: a worker or another person has just taken the letter up."}
	default:
		c.config.Logger.ErrorContext(v.Context(), "a page of the console failed", "page", v.Pattern, "error", err)
		refused = refusalError{http.StatusServiceUnavailable, "The store has not confirmed the edit. It is safe to save again."}
	}
	page.Problem = refused.text
	return c.render(v, refused.status, "edit", page)
}

// submitted returns the new payload, and the page that holds it. The base is in the address,
// which is all that is left of a request that was too large.
func (v *visit) submitted() (page editPage, payload []byte, err error) {
	page = editPage{Base: v.Form.Get("base"), Verbatim: v.PostForm.Has("verbatim")}
	if page.ID, err = strconv.ParseInt(v.PathValue("id"), 10, 64); err != nil {
		return page, nil, deadletter.ErrNotFound
	}
	if page.Upload = v.MultipartForm != nil && len(v.MultipartForm.File["file"]) > 0; page.Upload {
		file, err := v.MultipartForm.File["file"][0].Open()
		if err != nil {
			return page, nil, err
		}
		defer file.Close()
		payload, err = io.ReadAll(file)
		page.offer(payload)
		return page, payload, err
	}
	end, typed := map[string]string{"lf": "\n", "crlf": "\r\n"}[v.PostForm.Get("ends")]
	if !typed || !v.PostForm.Has("text") {
		page.Upload = true
		return page, nil, badInput("Choose a file that holds the new payload.")
	}
	page.Typed, page.CRLF, page.Text = true, end == "\r\n", v.PostForm.Get("text")
	return page, []byte(strings.NewReplacer("\r\n", end, "\n", end).Replace(page.Text)), nil
}

func (v *visit) save(page *editPage, payload []byte) error {
	l, err := v.letter()
	if err = cmp.Or(err, checkEditable(l)); err != nil {
		return err
	}
	seen := page.Base
	page.Base, page.Keyless = baseOf(l), l.Key.ID == ""
	switch {
	case bytes.Equal(payload, current(l)):
		return nil
	case seen != page.Base:
		return refuse(http.StatusConflict, "Someone has changed this payload since you opened it. Saving again replaces their change.")
	case len(payload) > letters.MaxEditSize:
		return errPayloadTooLarge
	case !page.Verbatim:
		if payload, err = letters.CheckEdit(l.Payload, payload); err != nil {
			return badInput("Not saved: %v. Correct it, or tick “Save unchecked”.", err)
		}
	}
	return v.client.Edit(v.Context(), l.ID, payload)
}
