package console

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

const (
	maxReplays = 4

	// reportEvery is how often a running operation is stored, and looks for a request to stop.
	// reportPatience is how long its last report waits for a store that is away.
	reportEvery, reportPatience = 500 * time.Millisecond, 30 * time.Second
)

var (
	operationID = regexp.MustCompile(`^[A-Z2-7]{1,64}$`)

	errNoOperation = refuse(http.StatusNotFound, "There is no such replay. One is kept for 30 days.")
)

// operations are those that this process runs. They run apart from any request, so closing
// a tab does not stop one. Pages read them from the store, so any console can show them.
type operations struct {
	running sync.WaitGroup

	mu     sync.Mutex
	byID   map[string]*operation
	closed bool
}

// operation is a confirmed change to letters: a replay, a discard, or closing them as done.
type operation struct {
	id      string
	letters []int64 // in rising order
	work    func(context.Context, *operation) error
	cancel  context.CancelFunc

	begun, ended chan struct{}
	refusal      error       // why it did not begin
	own          atomic.Bool // it has begun here, and not in another console

	mu     sync.Mutex
	report report
}

// Close stops the replays and discards, which outlive their requests, and refuses new ones. It
// takes back the letters that have not begun, and waits up to five minutes for the rest. Call
// it before closing the store.
func (c *Handler) Close() {
	c.operations.mu.Lock()
	c.operations.closed = true
	for _, o := range c.operations.byID {
		o.stop("the console's shutdown")
	}
	c.operations.mu.Unlock()
	c.operations.running.Wait()
}

// launch starts o unless one of its ID has started already, in any console, and leads to its
// page. It gives o a while to end first.
func (c *Handler) launch(v *visit, o *operation, confirmed map[int64]deadletter.Permit, while time.Duration) error {
	if !operationID.MatchString(o.id) {
		return errNoOperation
	}
	o.letters = slices.Sorted(maps.Keys(confirmed))
	o.report.Actor, o.report.Previewed, o.report.Query = v.actor, len(confirmed), v.URL.Query().Encode()
	o, err := c.admit(o)
	if err != nil {
		return err
	}
	answered := wait.Watch(v.Context())
	select {
	case <-o.begun:
		answered()
	case <-v.Context().Done():
		return context.Cause(v.Context())
	}
	if o.refusal != nil {
		return o.refusal
	}
	select {
	case <-o.ended:
	case <-time.After(while):
	}
	return v.redirect("/replays/" + o.id)
}

// admit returns the operation that runs here under o's ID, which it starts if there is none.
func (c *Handler) admit(o *operation) (*operation, error) {
	all := &c.operations
	all.mu.Lock()
	defer all.mu.Unlock()
	replays := 0
	for _, other := range all.byID {
		if other.report.Kind == kindReplay {
			replays++
		}
	}
	switch {
	case all.byID[o.id] != nil:
		return all.byID[o.id], nil
	case all.closed:
		return nil, refuse(http.StatusServiceUnavailable, "The console is shutting down, and starts nothing more.")
	case o.report.Kind == kindReplay && replays >= maxReplays:
		return nil, refuse(http.StatusTooManyRequests, "%d replays are running, which is the limit. Wait for one, or stop it.", maxReplays)
	case all.byID == nil:
		all.byID = map[string]*operation{}
	}

	ctx, cancel := context.WithCancel(context.Background())
	o.cancel, o.begun, o.ended = cancel, make(chan struct{}), make(chan struct{})
	all.byID[o.id] = o
	all.running.Go(func() {
		defer cancel()
		// Nothing changes until it is on record.
		isNew, err := c.logbook().Begin(context.WithoutCancel(ctx), letters.Operation{ID: o.id, Report: o.encode(), Subjects: packIDs(o.letters)})
		o.refusal = err
		o.own.Store(err == nil && isNew)
		if close(o.begun); o.own.Load() {
			c.run(ctx, o)
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.byID, o.id)
		close(o.ended)
	})
	return o, nil
}

// run does the work, and reports on it until it has ended.
func (c *Handler) run(ctx context.Context, o *operation) {
	steady, logbook := context.WithoutCancel(ctx), c.logbook()
	outcome := make(chan error)
	go func() { outcome <- o.work(ctx, o) }()
	for working := true; working; {
		select {
		case err := <-outcome:
			o.update(func(r *report) { r.end(err) })
			working = false
		case <-time.After(reportEvery):
			if stopBy, _ := logbook.Report(steady, o.id, o.encode(), false); stopBy != "" { // the next makes up for one that fails
				o.stop(stopBy)
			}
		}
	}

	var err error
	for since := time.Now(); time.Since(since) < reportPatience; time.Sleep(reportEvery) {
		if _, err = logbook.Report(steady, o.id, o.encode(), true); err == nil {
			return
		}
	}
	c.config.Logger.Error("the console could not record the end of an operation", "operation", o.id, "error", err)
}

func (c *Handler) logbook() letters.Logbook { return letters.Of(c.store).Letters }

// get returns nil unless this process runs the operation.
func (all *operations) get(id string) *operation {
	all.mu.Lock()
	defer all.mu.Unlock()
	if o := all.byID[id]; o != nil && o.own.Load() {
		return o
	}
	return nil
}

// stop leaves its request in the store if another console runs the operation.
func (c *Handler) stop(v *visit) error {
	id := v.PathValue("id")
	if !operationID.MatchString(id) {
		return errNoOperation
	}
	if o := c.operations.get(id); o != nil {
		o.stop(v.actor)
	} else if err := c.logbook().AskToStop(v.Context(), id, v.actor); err != nil {
		return err
	}
	return v.redirect("/replays/" + id)
}

func (o *operation) stop(actor string) {
	o.update(func(r *report) {
		if !r.ended && r.StoppedBy == "" {
			r.StoppedBy = actor
		}
	})
	o.cancel()
}

func (o *operation) update(change func(*report)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.report)
}

func (o *operation) add(r deadletter.Result) { o.update(func(report *report) { report.add(r) }) }

func (o *operation) encode() (encoded []byte) {
	o.update(func(r *report) { encoded, _ = json.Marshal(r) }) // its one float is finite
	return encoded
}

// The kinds of operation, as stored.
const kindReplay, kindDiscard, kindDone = "replay", "discard", "done"

// report is what was asked of an operation, and what has come of it. It is stored.
type report struct {
	Kind      string  `json:"kind"`
	Actor     string  `json:"actor"`
	Query     string  `json:"query"`
	Previewed int     `json:"previewed"`
	Limit     int     `json:"limit,omitzero"`
	Rate      float64 `json:"rate,omitzero"`

	StoppedBy  string `json:"stopped_by,omitzero"`
	Error      string `json:"error,omitzero"`
	WaitingFor string `json:"waiting_for,omitzero"` // a consumer that has no worker
	Pushed     bool   `json:"pushed,omitzero"`      // and needs none

	Counts []outcomeCount `json:"counts,omitzero"`
	// The first letters that stayed open, and the first that closed.
	Open   []letterOutcome `json:"open,omitzero"`
	Closed []letterOutcome `json:"closed,omitzero"`

	ended bool
}

type outcome struct {
	Outcome deadletter.Outcome `json:"outcome"`
	Reason  deadletter.Reason  `json:"reason,omitzero"`
}

func (o outcome) closes() bool { return letters.Closes(string(o.Outcome)) }

type outcomeCount struct {
	outcome
	Letters int `json:"letters"`
}

type letterOutcome struct {
	outcome
	Letter int64 `json:"letter"`
}

func (r *report) count(o outcome, n int) {
	if i := slices.IndexFunc(r.Counts, func(c outcomeCount) bool { return c.outcome == o }); i >= 0 {
		r.Counts[i].Letters += n
	} else if n > 0 {
		r.Counts = append(r.Counts, outcomeCount{o, n})
	}
}

func (r *report) add(result deadletter.Result) {
	o := outcome{result.Outcome, result.Reason}
	r.count(o, 1)
	if result.Letter.Key.Consumer == r.WaitingFor && result.Outcome != deadletter.OutcomeAlreadyProcessed {
		r.WaitingFor = ""
	}
	list := &r.Open
	if o.closes() {
		list = &r.Closed
	}
	if len(*list) < pageSize {
		*list = append(*list, letterOutcome{o, result.Letter.ID})
	}
}

func (r *report) end(err error) {
	if r.ended, r.WaitingFor = true, ""; err == nil {
		r.StoppedBy = "" // it was too late to stop
	} else if err = besidesStop(err); err != nil {
		r.Error = letters.VisibleLines(letters.Clip(strings.ReplaceAll(err.Error(), "deadletter: ", ""), 2000))
	}
}

// besidesStop returns the failures that are joined to a stop, which is none itself.
func besidesStop(err error) error {
	if !errors.Is(err, context.Canceled) {
		return err
	}
	var failures []error
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			failures = append(failures, besidesStop(err))
		}
	}
	return errors.Join(failures...)
}

// packIDs takes about a byte for each of a rising list.
func packIDs(ids []int64) (packed []byte) {
	var last int64
	for _, id := range ids {
		packed, last = binary.AppendVarint(packed, id-last), id
	}
	return packed
}

func unpackIDs(packed []byte) (ids []int64) {
	for id := int64(0); ; {
		step, size := binary.Varint(packed)
		if size <= 0 {
			return ids
		}
		id += step
		ids, packed = append(ids, id), packed[size:]
	}
}
