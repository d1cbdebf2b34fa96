package console

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/oncemill/oncemill/internal/letters"
)

// window is a stretch of time that the charts can show.
type window struct {
	Name, Label string
	width       time.Duration
	bars        int
}

var windows = []window{{"1h", "1 hour", letters.Fine, 30}, {"24h", "24 hours", letters.Coarse, 24}, {"7d", "7 days", 6 * letters.Coarse, 28}}

// intervals ends with the one that is under way.
func (w window) intervals(now time.Time) letters.Intervals {
	return letters.Intervals{Start: now.Truncate(w.width).Add(-time.Duration(w.bars-1) * w.width), Width: w.width, Count: w.bars}
}

// history is a consumer's counts, as charts and as a table of the same numbers.
type history struct {
	Charts [2]chart
	Rows   []interval // the newest first, without those in which nothing happened
}

type interval struct {
	Label string
	letters.Bar
}

// newHistory takes a bar for each interval, or none at all.
func newHistory(in letters.Intervals, bars []letters.Bar) (h history) {
	var processed, failed []int64
	for i, b := range bars {
		processed, failed = append(processed, b.Processed), append(failed, b.Failed)
		if b != (letters.Bar{}) {
			h.Rows = append(h.Rows, interval{labelOf(in, i), b})
		}
	}
	slices.Reverse(h.Rows)
	h.Charts = [2]chart{newChart("Events processed", "processed", in, processed), newChart("Failed attempts", "failed", in, failed)}
	return h
}

func timeIn(in letters.Intervals, i int) string {
	if in.At(in.Count).Sub(in.Start) >= day {
		return in.At(i).Format("2 Jan 15:04")
	}
	return in.At(i).Format("15:04")
}

func labelOf(in letters.Intervals, i int) string {
	return timeIn(in, i) + " to " + in.At(i+1).Format("15:04")
}

// chart is a bar chart. Its lengths are percentages of the plot, which can then
// take any size without stretching its text.
type chart struct {
	Title, Kind, Top string
	Total            int64
	Bars             []bar
	Times            [3]string // at the left edge, the middle and the right
}

type bar struct{ X, Y, Width, Height, Label string }

func newChart(title, kind string, in letters.Intervals, counts []int64) chart {
	top := roundUp(slices.Max(append([]int64{1}, counts...)))
	c := chart{Title: title, Kind: kind, Top: number(top) + " in " + span(in.Width), Times: [3]string{timeIn(in, 0), timeIn(in, in.Count/2), "now"}}
	slot := 1 / float64(in.Count)
	for i, n := range counts {
		if c.Total += n; n == 0 {
			continue
		}
		height := max(float64(n)/float64(top), 0.02) // or one among thousands would not show
		c.Bars = append(c.Bars, bar{
			X: percent((float64(i) + 0.12) * slot), Width: percent(0.76 * slot),
			Y: percent(1 - height), Height: percent(height),
			Label: labelOf(in, i) + " UTC: " + number(n),
		})
	}
	return c
}

func percent(fraction float64) string { return fmt.Sprintf("%.2f%%", 100*fraction) }

// roundUp returns the top of an axis that has room for n.
func roundUp(n int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, step := range []int64{1, 2, 3, 4, 5, 6, 8} {
			if step*power >= n {
				return step * power
			}
		}
	}
}

// roughly shows an estimate with no more digits than it can claim.
func roughly(n int64) string {
	unit := math.Pow10(max(len(decimal(n))-2, 0))
	return "about " + number(int64(math.Round(float64(n)/unit)*unit))
}
