package grouping

import "time"

// Budget is how long a group's handlers should take in all. Past it, sharing a
// commit saves next to nothing, and each member waits for the others.
const Budget = 50 * time.Millisecond

// growth is the gain in size from each commit. A conflict halves the size and
// stalls other groups, so doubling again should take a good hundred commits.
const growth = 1.005

// pace finds the size of one consumer's groups.
type pace struct {
	max     int
	limit   float64       // what conflicts and failures allow
	perCall time.Duration // a moving average of a handler's time, or 0 before the first

	shared   bool // a group of several has committed
	separate bool // there are to be no more
}

func newPace(maxGroup int) *pace { return &pace{max: maxGroup, limit: float64(maxGroup)} }

func (p *pace) size() int {
	if p.perCall == 0 || p.separate {
		return 1
	}
	return max(1, min(int(p.limit), int(Budget/p.perCall)))
}

func (p *pace) learn(size int, r Report) {
	if r.Calls > 0 {
		sample := max(r.Spent/time.Duration(r.Calls), 1)
		if p.perCall == 0 {
			p.perCall = sample
		}
		p.perCall += (sample - p.perCall) / 4
	}

	switch r.Ending {
	case Inconclusive:
	case Committed:
		p.shared = p.shared || size > 1
		p.limit = min(p.limit*growth, float64(p.max))
	case Conflicted:
		p.limit = max(min(p.limit, float64(size)/2), 1)
	case Failed:
		// A failure wastes about half a group, so a small one gives up little.
		p.limit = max(p.limit*(1-min(float64(size)/256, 0.5)), 1)
	}
}
