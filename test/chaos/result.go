//go:build unix

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/test/chaos/checker"
)

// constantFaults go on all the time, and are counted by the workers that meet them.
var constantFaults = []counter{duplicated, reordered, erred, panicked, batched, batchFailed}

// letterStates must each be seen.
var letterStates = []deadletter.State{deadletter.StateRetrying, deadletter.StateWaiting, deadletter.StateParked}

// A result is what a campaign found.
type result struct {
	guard         guard
	faults        []fault         // the kinds that must land
	events        [pubSub + 1]int // by route
	landed        map[string]int  // by the name of the fault
	counts        map[counter]int // over all workers
	blocks        []block
	letters       map[deadletter.State]int // that the operator saw in each
	needless      []string                 // the errors of parked letters that should have needed nobody
	replayed      int
	verdict       checker.Verdict
	drained, took time.Duration // took is 0 unless the campaign got to its check
}

func newResult(g guard, faults []fault) result {
	return result{guard: g, faults: faults, landed: map[string]int{}, counts: map[counter]int{}, letters: map[deadletter.State]int{}}
}

// judge returns nil if oncemill kept the guarantee through every kind of fault, or
// if a control lost or doubled events.
func (r result) judge() error {
	if r.guard != oncemill {
		if len(r.verdict.Flaws[checker.Lost])+len(r.verdict.Flaws[checker.Doubled]) == 0 {
			return errors.New("no event was lost or doubled, so the campaign proves nothing")
		}
		return nil
	}

	problems := r.verdict.Problems()
	require := func(n int, what string) {
		if n == 0 {
			problems = append(problems, "never happened: "+what)
		}
	}
	for _, f := range r.faults {
		require(r.landed[f.name], f.name)
	}
	for _, f := range constantFaults {
		require(r.counts[f], string(f))
	}
	require(r.counts[tripped], string(tripped))
	for _, state := range letterStates {
		require(r.letters[state], "a letter is "+string(state))
	}
	require(r.replayed, "a letter is replayed")
	require(r.verdict.FollowUps, "a follow-up arrives")
	if len(r.needless) > 0 {
		problems = append(problems, fmt.Sprintf("letters parked that should need nobody: %d, such as for %q", len(r.needless), r.needless[0]))
	}
	for _, leak := range []counter{extraGoroutines, extraConnections} {
		if r.counts[leak] > 0 {
			problems = append(problems, fmt.Sprintf("leaked %s: %d", leak, r.counts[leak]))
		}
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func (r result) print(w io.Writer) {
	if r.took == 0 {
		return
	}
	line := func(n int, format string, args ...any) { fmt.Fprintf(w, "%9d  %s\n", n, fmt.Sprintf(format, args...)) }
	fmt.Fprintf(w, "\n%s (%v; drained %v after the last fault)\n", r.guard, r.took.Round(time.Second), r.drained.Round(time.Second))
	line(r.events[standardSQS]+r.events[fifoSQS]+r.events[pubSub], "events: %d on standard SQS, %d on FIFO, %d on Pub/Sub",
		r.events[standardSQS], r.events[fifoSQS], r.events[pubSub])
	line(r.counts[deliveries], "deliveries")
	line(r.verdict.Applied, "applied once, with %d follow-ups; %d of all those ran as letters", r.verdict.FollowUps, r.replayed)
	line(r.verdict.Parked, "open letters")
	line(len(r.verdict.Flaws[checker.Lost]), "lost")
	line(len(r.verdict.Flaws[checker.Doubled]), "doubled")
	line(len(r.verdict.Flaws[checker.Reordered]), "out of order")

	kinds, all, atBrokers := append([]fault{longFreeze}, r.faults...), 0, 0
	for _, f := range kinds {
		all += r.landed[f.name]
		if f.target == broker {
			atBrokers += r.landed[f.name]
		}
	}
	line(all, "scheduled faults landed while work remained, %d of them on processes, connections, handlers and the database", all-atBrokers)
	if r.guard != oncemill {
		return
	}

	for _, f := range kinds {
		line(r.landed[f.name], "  %s", f.name)
	}
	for _, f := range constantFaults {
		line(r.counts[f], "times %s", f)
	}
	line(r.counts[tripped], "times %s", tripped)
	line(r.counts[chained], "times %s", chained)
	for _, state := range letterStates {
		line(r.letters[state], "letters were seen %s", state)
	}
	line(r.counts[extraGoroutines], "goroutines and %d connections above the starting level", r.counts[extraConnections])
	if n := len(r.blocks); n > 0 {
		blocks := slices.SortedFunc(slices.Values(r.blocks), func(a, b block) int { return cmp.Compare(a.lasted, b.lasted) })
		worst := slices.MaxFunc(blocks, func(a, b block) int { return cmp.Compare(a.waiters, b.waiters) })
		line(n, "frozen workers had locks: for %.1fs at the median and %.1fs at most (IdleTimeout %v, limit %v)",
			blocks[n/2].lasted.Seconds(), blocks[n-1].lasted.Seconds(), idleTimeout, blockLimit)
		line(worst.waiters, "connections of other workers waited for one of them, at most")
	}
}
