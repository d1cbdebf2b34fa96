package console

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncemill/oncemill/internal/letters"
)

// This file judges what is wrong. Each state and each problem is decided here, and the page only shows them.

const (
	// The outbox is slow, and then late, once a message has been in it for so long.
	outboxSlow, outboxLate = time.Minute, 5 * time.Minute

	// mendedAfter is how long after its last failure a consumer that has succeeded since is still said to fail.
	mendedAfter = time.Minute
)

// problem is one thing that is wrong.
type problem struct {
	Severe bool // it is not going to mend by itself, or work has stopped
	Text   string
	Since  time.Time // zero if unknown
	Detail string
	URL    string // within the console, or ""
}

func (p problem) Tone() string {
	if p.Severe {
		return "bad"
	}
	return "warn"
}

// condition is how a consumer is.
type condition struct {
	State    badge
	Problems []problem
	// Stopped is true if nothing runs it that should, and Unseen if the console cannot tell.
	Stopped, Unseen bool
}

// facts are what is known of a consumer. The record is zero if no Worker has made one.
type facts struct {
	Name string
	*letters.Survey
	Record letters.Consumer
	Held   int

	runs, moreHeld bool
	now            time.Time
}

// Open counts its open letters.
func (f facts) Open() int64 { return f.Parked + f.Marked + f.Retrying + f.Waiting }

var hindrances = map[letters.Hindrance]string{
	letters.Throttled:     "Throttled, because nearly all of its messages fail",
	letters.StoreDown:     "A worker has stopped fetching, because its store is unavailable",
	letters.CannotReceive: "A worker cannot receive from the broker",
	letters.Stuck:         "A handler in one of its workers has ignored its timeout, and is still running",
}

func (f facts) judge() condition {
	c := f.presence()
	if h := f.Hindrance; h != "" && !c.Stopped && !f.Record.Paused() {
		c.State.Name, c.State.Tone = string(h), "bad"
		c.Problems = append(c.Problems, problem{Severe: true, Text: cmp.Or(hindrances[h], string(h)), Since: f.HinderedSince})
	}
	if pause := f.Record.Pause; f.Record.Paused() {
		c.State.Name, c.State.Tone = "paused", "warn"
		c.Problems = append(c.Problems, problem{Text: "Paused by " + pause.By, Since: pause.At, Detail: pause.Why})
	}
	c.Problems = slices.Concat(c.Problems, f.failures(), f.backlog())
	if len(c.Problems) > 0 && c.State.Tone == "good" {
		c.State.Tone = ""
	}
	return c
}

// presence says what runs the consumer.
func (f facts) presence() condition {
	seen := letters.Later(f.Record.SeenAt, f.HeardAt)
	switch {
	case f.Record.Pushed():
		return condition{State: badge{Name: "pushed", Detail: "last called " + span(f.now.Sub(seen)) + " ago", Tone: "info"}, Unseen: true}
	case f.Workers > 0:
		return condition{State: badge{Name: "running", Detail: plural(f.Workers, "worker"), Tone: "good"}}
	case f.runs: // its Worker keeps no letters, and has no heartbeat
		return condition{State: badge{Name: "running", Tone: "good"}}
	case f.Record.Retired && !f.ProcessedAt.After(seen.Add(2*letters.Renewal)):
		return condition{State: badge{Name: "retired"}}
	case f.ProcessedAt.After(seen.Add(2*letters.Renewal)) && (seen.IsZero() || f.now.Sub(f.ProcessedAt) <= letters.Lull),
		seen.IsZero() && (f.HasKeys || !f.FailedAt.IsZero()):
		return condition{State: badge{Name: "middleware only", Tone: "info"}, Unseen: true}
	case seen.IsZero():
		return condition{State: badge{Name: "no worker", Detail: "none is recorded", Tone: "warn"}}
	default:
		return condition{
			State: badge{Name: "no worker", Detail: "since " + stamp(seen), Tone: "bad"}, Stopped: true,
			Problems: []problem{{Severe: true, Text: "No worker is running", Since: seen}},
		}
	}
}

func (f facts) failures() []problem {
	p := problem{Since: f.FailingSince, Detail: fmt.Sprintf("The last, %s ago: %s", span(f.now.Sub(f.FailedAt)), f.Failure)}
	switch {
	case f.FailedAt.IsZero():
		return nil
	case !f.ProcessedAt.After(f.FailedAt):
		// One failure of a quiet consumer is no emergency.
		p.Text, p.Severe = "Attempts are failing", f.FailedAt.Sub(f.FailingSince) >= mendedAfter
	case f.now.Sub(f.FailedAt) <= mendedAfter:
		p.Text = "Some attempts are failing"
	default:
		return nil
	}
	return []problem{p}
}

func (f facts) backlog() (problems []problem) {
	add := func(n int64, state, text string, p problem) {
		if n > 0 {
			p.Text, p.URL = fmt.Sprintf(text, plural(int(n), "letter")), query{}.URL("/letters", "consumer", f.Name, "state", state)
			problems = append(problems, p)
		}
	}
	add(f.Parked, letters.Parked, "%s parked for a person", problem{Severe: true, Since: f.ParkedSince})
	add(f.Retrying, letters.Retrying, "%s to be tried again", problem{Since: f.RetryingSince})
	add(f.Waiting, letters.Waiting, "%s waiting behind an earlier one", problem{})
	if !f.runs {
		add(f.Marked, letters.Marked, "%s marked for replay, with no worker at hand", problem{})
	}
	if f.Held > 0 {
		held := plural(f.Held, "key")
		if f.moreHeld {
			held += " or more"
		}
		problems = append(problems, problem{Severe: true, Text: held + " held for a person", Detail: "To list them, run: oncemill keys list --held"})
	}
	return problems
}

func outboxProblems(b *letters.Backlog, now time.Time) []problem {
	if b == nil || b.Messages == 0 || now.Sub(b.Oldest) < outboxSlow {
		return nil
	}
	lag := now.Sub(b.Oldest)
	return []problem{{Severe: lag >= outboxLate, Text: "The outbox is " + span(lag) + " behind", Detail: "Its relay is not running, or the broker refuses a message."}}
}

// gravity orders sets of problems: 2 if one is severe, and 0 if there is none.
func gravity(problems []problem) int {
	if slices.ContainsFunc(problems, func(p problem) bool { return p.Severe }) {
		return 2
	}
	return min(len(problems), 1)
}
