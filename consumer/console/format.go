package console

import (
	"cmp"
	"fmt"
	"html/template"
	"slices"
	"time"

	"golang.org/x/text/language"
	localized "golang.org/x/text/message"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

const day = 24 * time.Hour

// functions are for the templates. None returns markup, so html/template escapes
// all that a page shows.
var functions = template.FuncMap{
	"text":    letters.VisibleLines,
	"line":    oneLine,
	"number":  number[int],
	"total":   number[int64],
	"plural":  plural,
	"roughly": roughly,
	"stamp":   stamp,
	"age":     func(t time.Time) string { return span(time.Since(t)) },
	"span":    span,
	"state":   stateOf,
	"verdict": verdictOf,
}

// oneLine is text for a cell of a table.
func oneLine(text string) string { return letters.Visible(letters.Clip(text, 200)) }

func number[N int | int64](n N) string {
	return localized.NewPrinter(language.English).Sprintf("%d", int64(n))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// span is a duration, rounded down to one unit.
func span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", max(d/time.Second, 0))
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/day)
	}
}

// badge is a state, verdict or outcome, with what it means for the reader.
type badge struct{ Name, Detail, Tone, Advice string }

// meanings holds the tone and advice of each name, and of each reason.
var meanings = map[string]struct{ tone, advice string }{
	"retrying":          {"info", "It is tried again by itself."},
	"waiting":           {"info", "It runs by itself, once the earlier letters of its ordering key have closed."},
	"done-by-hand":      {"good", "Someone did its work. Its key is stored, so a resend is not applied."},
	"discarded":         {"", "Someone closed it without running it."},
	"edited":            {"info", "Its payload has been edited. A replay has a worker look for a key in it, and run it if that is safe."},
	"key-guessed":       {"warn", "Its key is a guess, so it was not stored. If that is the key that its consumer would give it, close it again and trust the key."},
	"marked":            {"info", "A replay has asked a worker to run it."},
	"will-run":          {"good", "Its key is not stored, and cannot have been pruned, so a replay runs it."},
	"replayed":          {"good", "A worker applied it."},
	"republished":       {"good", "A broker accepted it."},
	"already-processed": {"info", "Its event has been applied. A replay closes it without running it."},
	"conflict":          {"warn", "Its key was processed with another payload. Discard it, or run it under a new key if it is another event."},
	"no-key":            {"warn", "It has no key. Run it under a new key, or edit a key into it."},
	"broker-id-changed": {"warn", "Its only key changed on the way to the dead-letter queue. " + checkRecords},
	"pruned":            {"warn", "Keys of its age have been pruned. " + checkRecords},
	"rule-changed":      {"warn", "Its consumer's key function has changed, and reads what the letter does not have. Check your own records, then discard or force it."},
	"no-lookup":         {"warn", "Its consumer's keys cannot be looked up from here. A replay sends it to a worker, which judges it before it runs."},
	"lease-lapsed":      {"warn", "Its handler may have taken effect, and its key is held until someone settles it."},
	"step-held":         {"warn", "A step of its handler may have taken effect, and is held until someone settles it."},
	"step-overdue":      {"warn", "A step of its handler has no result, and its API may have forgotten the key."},
	"failed":            {"bad", "It failed again, and has the new error."},
	"held-back":         {"warn", "An earlier letter of its ordering key is still open. Replay or discard that one."},
	"not-run":           {"warn", "The replay stopped or found no worker, or the letter's verdict has changed since the preview."},
}

const checkRecords = "Discard it if your own records show its effects, and force it if not."

func newBadge(name string, reason deadletter.Reason) badge {
	meaning, known := meanings[string(reason)]
	if !known {
		meaning = meanings[name]
	}
	return badge{name, string(reason), meaning.tone, meaning.advice}
}

func stateOf(l deadletter.Letter) badge {
	if l.State == deadletter.StateClosed {
		return newBadge(string(l.Outcome), "")
	}
	state := newBadge(string(l.State), "")
	state.Detail = string(l.Outcome)
	return state
}

func verdictOf(p deadletter.Preview) badge {
	if p.Letter.State == deadletter.StateWaiting {
		return newBadge(string(deadletter.OutcomeWaiting), "")
	}
	if p.HeldBackBy != 0 {
		return newBadge(string(deadletter.OutcomeHeldBack), "")
	}
	if p.Letter.KeyUnread() {
		return newBadge(string(p.Verdict), "edited")
	}
	verdict := newBadge(string(p.Verdict), p.Reason)
	if p.FollowUps {
		verdict.Detail = "follow-ups"
		verdict.Advice = "Its event has been applied, but the messages that it returned may never have been published, so it is sent again."
	}
	return verdict
}

// tally counts letters by verdict or outcome, the commonest first.
type tally []count

type count struct {
	Badge   badge
	Letters int
}

func (t *tally) add(b badge, n int) {
	i := slices.IndexFunc(*t, func(c count) bool { return c.Badge == b })
	if i < 0 {
		i, *t = len(*t), append(*t, count{Badge: b})
	}
	(*t)[i].Letters += n
	slices.SortStableFunc(*t, func(a, b count) int { return cmp.Compare(b.Letters, a.Letters) })
}
