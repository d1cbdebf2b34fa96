package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"
)

var (
	textbook    = variant{guard: inbox}
	ungrouped   = variant{guard: oncemill}
	queued      = variant{guard: oncemill, queue: true}
	inWorker    = variant{guard: oncemill, worker: true}
	grouped     = variant{guard: oncemill, maxGroup: 64, entity: true}
	groupQueued = variant{guard: oncemill, maxGroup: 64, entity: true, queue: true}
	groupBlind  = variant{guard: oncemill, maxGroup: 64}
	groupWorker = variant{guard: oncemill, maxGroup: 64, entity: true, queue: true, worker: true}
	batches     = variant{guard: oncemill, entity: true, worker: true, batch: true}

	distant = load{delay: time.Millisecond}
	hot     = load{hot: true}
)

// row is one line of the throughput table.
type row struct {
	name    string
	variant variant
	against variant // the textbook inbox, if none
	load    load
	comparison
}

var throughputRows = []row{
	{name: "No deduplication"},
	{name: "Default", variant: ungrouped},
	{name: "Default, Queue", variant: queued},
	{name: "Grouped", variant: grouped},
	{name: "Grouped, Queue", variant: groupQueued},
	{name: "Grouped, Queue, Worker", variant: groupWorker},
	{name: "Batches, Worker", variant: batches},
	{name: "1 ms: no deduplication", load: distant},
	{name: "1 ms: default", variant: ungrouped, load: distant},
	{name: "1 ms: default, Queue", variant: queued, load: distant},
	{name: "1 ms: grouped", variant: grouped, load: distant},
	{name: "1 ms: grouped, Queue", variant: groupQueued, load: distant},
	{name: "1 ms: batches, Worker", variant: batches, load: distant},
	{name: "Hot: grouped, Queue", variant: groupQueued, load: hot},
	{name: "Hot: grouped, no Entity", variant: groupBlind, load: hot},
	{name: "1% fail: grouped", variant: grouped, load: load{failing: true}},
	{name: "20 ms handler: grouped", variant: grouped, load: load{work: 20 * time.Millisecond}},
	{name: "From SQS: grouped, Queue, Worker", variant: groupWorker, load: load{sqs: true}},
	{name: "Worker against router: default", variant: inWorker, against: ungrouped},
	{name: "Worker against router: grouped, Queue", variant: groupWorker, against: groupQueued},
	{name: "database/sql, pgx: default", variant: ungrouped, load: load{driver: pgxStdlib}},
	{name: "database/sql, pgx: grouped", variant: grouped, load: load{driver: pgxStdlib}},
	{name: "database/sql, lib/pq: default", variant: ungrouped, load: load{driver: libPQ}},
	{name: "database/sql, lib/pq: grouped", variant: grouped, load: load{driver: libPQ}},
	{name: "MySQL: default", variant: ungrouped, load: load{driver: mySQL}},
	{name: "MySQL: grouped", variant: grouped, load: load{driver: mySQL}},
	{name: "MySQL, interpolated: default", variant: ungrouped, load: load{driver: mySQLInterpolated}},
	{name: "MySQL, interpolated: grouped", variant: grouped, load: load{driver: mySQLInterpolated}},
	{name: "1 ms, database/sql, pgx: default", variant: ungrouped, load: load{driver: pgxStdlib, delay: time.Millisecond}},
	{name: "1 ms, database/sql, pgx: grouped", variant: grouped, load: load{driver: pgxStdlib, delay: time.Millisecond}},
	{name: "1 ms, MySQL: default", variant: ungrouped, load: load{driver: mySQL, delay: time.Millisecond}},
	{name: "1 ms, MySQL: grouped", variant: grouped, load: load{driver: mySQL, delay: time.Millisecond}},
}

// comparison holds the medians of paired runs, and the range of their ratios.
type comparison struct{ base, value, ratio, lowest, highest float64 }

// compare alternates which of a pair goes first, so that drift favours neither.
func (o options) compare(base, other func() (float64, error)) (comparison, error) {
	var (
		measures = [2]func() (float64, error){base, other}
		values   [2][]float64
		ratios   []float64
	)
	for pair := range o.pairs {
		for _, side := range []int{pair % 2, 1 - pair%2} {
			value, err := measures[side]()
			if err != nil {
				return comparison{}, err
			}
			values[side] = append(values[side], value)
		}
		ratios = append(ratios, values[1][pair]/values[0][pair])
	}
	return comparison{quantile(values[0], .5), quantile(values[1], .5), quantile(ratios, .5), slices.Min(ratios), slices.Max(ratios)}, nil
}

func (c comparison) String() string {
	return fmt.Sprintf("%.0f | %.0f | **%.2f** | %.2f to %.2f", c.base, c.value, c.ratio, c.lowest, c.highest)
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func (o options) rate(ctx context.Context, v variant, l load) func() (float64, error) {
	return func() (float64, error) {
		r, err := o.run(ctx, v, l)
		return r.rate, err
	}
}

func (o options) throughput(ctx context.Context, out io.Writer) (rows []row, err error) {
	fmt.Fprint(out, "\n| Variant | Round trips an event | Allocations | Textbook, events/s | Variant, events/s | Ratio | Range |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range throughputRows {
		if !o.only.MatchString(r.name) {
			continue
		}
		var last [2]measurement
		rate := func(side int, v variant) func() (float64, error) {
			return func() (_ float64, err error) {
				last[side], err = o.run(ctx, v, r.load)
				return last[side].rate, err
			}
		}
		if r.comparison, err = o.compare(rate(0, cmp.Or(r.against, textbook)), rate(1, r.variant)); err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Fprintf(out, "| %s | %.1f against %.1f | %.0f against %.0f | %s |\n",
			r.name, last[1].roundTrips, last[0].roundTrips, last[1].allocations, last[0].allocations, r.comparison)
		rows = append(rows, r)
	}
	return rows, nil
}

func (o options) latency(ctx context.Context, out io.Writer) error {
	full, err := o.run(ctx, grouped, load{})
	if err != nil {
		return err
	}
	light := load{perSecond: full.rate / 10}
	p99 := func(v variant) func() (float64, error) {
		return func() (float64, error) {
			r, err := o.run(ctx, v, light)
			return r.p99Micros, err
		}
	}
	c, err := o.compare(p99(ungrouped), p99(grouped))
	if err != nil {
		return err
	}
	fmt.Fprint(out, "\n| Load | Default, p99 µs | Grouped, p99 µs | Ratio | Range |\n|---|--:|--:|--:|--:|\n")
	fmt.Fprintf(out, "| %.0f events/s | %s |\n", light.perSecond, c)
	return nil
}

func (o options) largeTable(ctx context.Context, out io.Writer) error {
	keys, err := openKeys(ctx, o.url)
	if err != nil {
		return err
	}
	defer keys.drop()
	bytesPerKey, err := keys.fill(ctx, o.keys)
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "\n%d keys take %.0f bytes each, indexes included.\n", o.keys, bytesPerKey)
	fmt.Fprint(out, "\n| Variant | Empty, events/s | Large, events/s | Ratio | Range |\n|---|--:|--:|--:|--:|\n")
	for _, r := range []row{{name: "Default", variant: ungrouped}, {name: "Grouped", variant: grouped}, {name: "Grouped, Queue", variant: groupQueued}} {
		c, err := o.compare(o.rate(ctx, r.variant, load{}), o.rate(ctx, r.variant, load{keys: keys}))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "| %s | %s |\n", r.name, c)
	}

	left, err := keys.expired(ctx)
	fmt.Fprintf(out, "\nPruning removed %d expired keys during these runs, and had %d to go.\n", o.keys/expiredShare-left, left)
	return err
}
