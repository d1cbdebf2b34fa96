package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/stored"
)

type stepJSON struct {
	Name   string          `json:"name,omitzero"` // none stands for every step that is not listed
	State  string          `json:"state"`
	At     time.Time       `json:"at"`
	Result json.RawMessage `json:"result,omitzero"`
}

func stepsJSON(run stored.Run) (steps []stepJSON) {
	for _, step := range run.Listed() {
		steps = append(steps, stepJSON{step.Name, run.StateOf(step), step.RecordedAt, step.Result})
	}
	return steps
}

func (a *app) printSteps(steps []stepJSON) {
	var lines []string
	for _, step := range steps {
		line := fmt.Sprintf("%s  %s: %s", zoned(step.At), step.Name, step.State)
		if step.Name == "" {
			line = fmt.Sprintf("%s  any other, since a run was cut off: %s", zoned(step.At), step.State)
		}
		lines = append(lines, letters.Visible(strings.TrimSpace(line+" "+string(step.Result))))
	}
	a.field("Steps", strings.Join(lines, "\n"))
}

// runOf returns the zero Run for a key without steps. steps may be nil.
func runOf(ctx context.Context, steps letters.RunReader, key dedup.Key) (stored.Run, error) {
	if steps == nil || key.ID == "" {
		return stored.Run{}, nil
	}
	runs, err := steps.Runs(ctx, key)
	return runs[key], err
}

// heldSteps shows the keys that have a held step as held keys. Freeing one frees all such steps.
type heldSteps struct{ letters.Steps }

// withSteps adds those of a place, if it has any.
func withSteps(stores []leaseStore, steps letters.Steps) []leaseStore {
	if steps == nil {
		return stores
	}
	return append(stores, heldSteps{steps})
}

func (h heldSteps) Held(ctx context.Context, consumer string) iter.Seq2[dedup.HeldKey, error] {
	return func(yield func(dedup.HeldKey, error) bool) {
		all, err := h.HeldSteps(ctx, consumer)
		if err != nil {
			yield(dedup.HeldKey{}, err)
		}
		for _, held := range all {
			if !yield(held, nil) {
				return
			}
		}
	}
}

func (h heldSteps) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	runs, err := h.Runs(ctx, keys...)
	records := map[dedup.Key]dedup.Record{}
	for key, run := range runs {
		if since := run.HeldSince(); !since.IsZero() {
			records[key] = dedup.Record{Held: true, ProcessedAt: since}
		}
	}
	return records, err
}

func (h heldSteps) Settle(ctx context.Context, key dedup.Key, as dedup.Settlement) (settled bool, err error) {
	run, err := runOf(ctx, h, key)
	for _, step := range run.Steps {
		if err != nil || run.StateOf(step) != stored.StepHeld {
			continue
		}
		if as.Done {
			return false, notHeld(key, "is held by its step %q, whose result the handler needs: pass --step and --result", step.Name)
		}
		settled, err = h.SettleStep(ctx, key, step.Name, nil)
	}
	return settled, err
}

type settledStepJSON struct {
	settledJSON
	Step string `json:"step"`
}

// settleStep gives a step its result, or frees it if that is nil.
func (a *app) settleStep(ctx context.Context, key dedup.Key, name string, result json.RawMessage) error {
	if err := cmp.Or(key.Validate(), stored.CheckSettlement(name, result)); err != nil {
		return usageError{err}
	}
	placeOf, err := a.keyPlaces(ctx, key.Consumer)
	if err != nil {
		return err
	}
	place, err := placeOf(key)
	if err != nil {
		return err
	}
	shown, err := runOf(ctx, place.Steps, key)
	if err != nil {
		return err
	}
	notInDoubt := fmt.Errorf("the %s has no step %q in doubt, or is running: see 'oncemill keys show'", describeKey(key), name)
	if len(stepsJSON(shown)) == 0 {
		return notInDoubt
	}

	if !slices.ContainsFunc(shown.Steps, func(s stored.Step) bool { return s.Name == name }) && shown.Died {
		a.notef("Warning: no step %q is recorded. It counts only if the handler has a step of exactly that name.", name)
	}
	as := map[bool]string{true: "done", false: "not done"}[result != nil]
	if !a.yes {
		a.notef("The %s has these steps:", describeKey(key))
		for _, step := range stepsJSON(shown) {
			a.notef("  %s: %s", cmp.Or(step.Name, "any other"), step.State)
		}
		if err := a.confirm(ctx, fmt.Sprintf("Settle the step %q as %s? The process that ran it must be dead, not just frozen.", name, as)); err != nil {
			return err
		}
	}
	if current, err := runOf(ctx, place.Steps, key); err != nil || !current.HeldSince().Equal(shown.HeldSince()) {
		return cmp.Or(err, fmt.Errorf("the %s has been settled or run again meanwhile: see 'oncemill keys show'", describeKey(key)))
	}
	if settled, err := place.Steps.SettleStep(ctx, key, name, result); err != nil || !settled {
		return cmp.Or(err, notInDoubt)
	}
	return a.conclude(settledStepJSON{settledJSON{newKeyJSON(key), result != nil}, name}, "Settled the step %q of the %s as %s.", name, describeKey(key), as)
}
