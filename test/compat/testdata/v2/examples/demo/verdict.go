package main

import (
	"errors"
	"fmt"
)

// requiredKills is how many kills must land in a round for it to count.
const requiredKills = 10

// A result is how one round came out.
type result struct {
	mode     mode
	kills    int
	failures int
	findings
}

// verdict returns nil if oncemill's ledger is right, under conditions that were
// hard enough to spoil each control's.
func verdict(results []result) error {
	var faults []error
	for _, r := range results {
		switch clean := r.findings == (findings{}); {
		case r.mode == oncemill && !clean:
			faults = append(faults, fmt.Errorf("oncemill's ledger is wrong: %v", r.findings))
		case r.mode != oncemill && clean:
			faults = append(faults, fmt.Errorf("%s came out clean, so this run proves nothing", r.mode))
		}
		if r.kills < requiredKills {
			faults = append(faults, fmt.Errorf("%s: %d kills landed while work remained, and a round needs %d",
				r.mode, r.kills, requiredKills))
		}
	}
	return errors.Join(faults...)
}
