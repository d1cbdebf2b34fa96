package stored

import "slices"

// The states of a step, as operators see them.
const (
	StepDone    = "done"
	StepNotDone = "not-done"
	StepHeld    = "held"
	StepOverdue = "overdue"
	StepUnknown = "unknown"
)

// Listed returns the steps to show. If the run was cut off, one without a name stands for all others.
func (r Run) Listed() []Step {
	if r.Died {
		return append(slices.Clip(r.Steps), Step{RecordedAt: r.BeganAt, Overdue: r.Overdue})
	}
	return r.Steps
}

// StateOf returns that of one of its steps.
func (r Run) StateOf(step Step) string {
	switch {
	case step.Done:
		return StepDone
	case step.Settled:
		return StepNotDone
	case step.Hold && !r.Running:
		return StepHeld
	case step.Overdue && !step.Hold:
		return StepOverdue
	default:
		return StepUnknown
	}
}
