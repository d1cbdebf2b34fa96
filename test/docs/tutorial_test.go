//go:build unix

package docs

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/internal/testkit"
	programs "github.com/oncemill/oncemill/test/internal/program"
)

// instruction matches what the tutorial has its reader do or see.
var instruction = regexp.MustCompile("(?s)" + strings.Join([]string{
	"(`\\./bank)([^`]*)`", "(```json\n)(.*?)```", "(```console\n)(.*?)```",
	"(log)\\s+says\\s+`(.*?)`", "(`balance: )(\\d+)`", "(`)((?:touch|rm) outage)`",
}, "|"))

func TestTheTutorialDoesWhatItSays(t *testing.T) {
	t.Parallel()
	page, dir := read(t, "docs/tutorial.md"), t.TempDir()
	source := filepath.Join(dir, "main.go")
	require.NoError(t, os.WriteFile(source, []byte(regexp.MustCompile("(?s)```go\n(.*?)```").FindStringSubmatch(page)[1]), 0o600))
	programs.Go(t, "", "build", "-ldflags=-s", "-o", filepath.Join(dir, "bank"), source)

	var (
		bank    *tutorialBank
		balance string
		pasted  int // lines
		before  int // bytes of output
	)
	for _, match := range instruction.FindAllStringSubmatch(page, -1) {
		var kind, text string
		for i := 1; kind == ""; i += 2 {
			kind, text = match[i], match[i+1]
		}
		switch kind {
		case "`./bank":
			if bank != nil {
				require.NoError(t, bank.stop())
			}
			bank = startBank(t, dir, strings.Fields(text))
		case "```json\n":
			pasted, before = strings.Count(text, "\n"), len(bank.output.String())
			fmt.Fprint(bank.input, text)
		case "log":
			eventually(t, func(t *assert.CollectT) {
				assert.GreaterOrEqual(t, strings.Count(bank.output.String()[before:], text), pasted, text)
			})
		case "`balance: ":
			balance = text
			asked := len(bank.output.String())
			eventually(t, func(t *assert.CollectT) {
				fmt.Fprintln(bank.input)
				assert.Contains(t, bank.output.String()[asked:], "balance: "+text+"\n")
			})
		case "```console\n":
			followConsole(t, dir, text)
		default:
			run(t, dir, nil, "sh", "-c", text)
		}
	}
	require.Equal(t, "7700", balance, "the test has not followed the whole page")
	require.NoError(t, bank.stop())
}

// followConsole runs the command that a block shows, until it prints what the block does.
// There, "..." stands for any text.
func followConsole(t *testing.T, dir, block string) {
	t.Helper()
	_, shown, _ := strings.Cut(block, "$ ./oncemill ")
	args, want, _ := strings.Cut(shown, "\n")
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(want)), `\.\.\.`, ".*") + "$"
	command := programs.Oncemill(t)
	eventually(t, func(c *assert.CollectT) {
		cmd := exec.CommandContext(t.Context(), command, strings.Fields(args)...)
		cmd.Dir, cmd.Env = dir, []string{"ONCEMILL_STORE=bank.db"}
		output, err := cmd.CombinedOutput()
		require.NoError(c, err, "%s", output)
		assert.Regexp(c, pattern, squeeze(string(output)))
	})
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 3*time.Minute, 200*time.Millisecond)
}

// tutorialBank is the tutorial's program, running.
type tutorialBank struct {
	input  io.Writer
	output testkit.Log
	stop   func() error // as by Ctrl-C
}

func startBank(t *testing.T, dir string, args []string) *tutorialBank {
	t.Helper()
	bank := new(tutorialBank)
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "bank"), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &bank.output, &bank.output
	var err error
	bank.input, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	bank.stop = sync.OnceValue(func() error {
		_ = cmd.Process.Signal(os.Interrupt) // Wait reports one that has died
		return cmd.Wait()
	})
	t.Cleanup(func() {
		_ = bank.stop()
		t.Logf("the program said:\n%s", &bank.output)
	})
	return bank
}
