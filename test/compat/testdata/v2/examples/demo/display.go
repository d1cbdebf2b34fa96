package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func printIntroduction(s script, b bank) {
	database := "SQLite"
	if b.PostgresURL != "" {
		database = "PostgreSQL"
	}
	fmt.Printf("%d credits go through an SQS queue into %s. The producer sends %d%% of them\n"+
		"twice, %d%% fail once, and %d worker processes are killed with SIGKILL at random.\n\n",
		len(s.credits), database, resentPercent, failingPercent, workers)
}

// newProgress returns a function that shows how many of a round's messages are
// done: as a bar on a terminal, and otherwise as a line for each quarter.
func newProgress(mode mode, total int) func(done int, kills int64) {
	label := func(kills int64) string { return fmt.Sprintf("%-24s %2d kills", mode, kills) }

	if term.IsTerminal(int(os.Stdout.Fd())) {
		bar := progressbar.NewOptions(total,
			progressbar.OptionSetWidth(24),
			progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionOnCompletion(func() { fmt.Println() }),
		)
		return func(done int, kills int64) {
			bar.Describe(label(kills))
			_ = bar.Set(done) // a bar that cannot be drawn is no reason to stop
		}
	}

	shown := 0
	return func(done int, kills int64) {
		if quarter := 4 * done / total; quarter > shown {
			shown = quarter
			fmt.Printf("%s  %4d of %d messages\n", label(kills), done, total)
		}
	}
}

func printTable(results []result) {
	t := newTable(table.Row{"", "Kills", "Failures", "Lost", "Doubled", "Wrong balances"})
	for _, r := range results {
		t.AppendRow(table.Row{r.mode, r.kills, r.failures, r.lost, r.doubled, fmt.Sprintf("%d of %d", r.wrongBalances, accounts)})
	}
	t.SetColumnConfigs([]table.ColumnConfig{{Name: "Wrong balances", Align: text.AlignRight}})
	fmt.Printf("\n%s\n", t.Render())
}

// printCommand shows the command that does what the demo has just done in Go, and
// how many letters got each answer.
func printCommand[K ~string](arguments, heading string, counts map[K]int) {
	fmt.Printf("\n$ oncemill %s\n", arguments)
	t := newTable(table.Row{heading, "Letters"})
	for _, answer := range slices.Backward(slices.Sorted(maps.Keys(counts))) {
		t.AppendRow(table.Row{answer, counts[answer]})
	}
	fmt.Println(t.Render())
}

func newTable(header table.Row) table.Writer {
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.Style().Format.Header = text.FormatDefault
	t.AppendHeader(header)
	return t
}
