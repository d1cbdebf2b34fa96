package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

// The tests of cmd/oncemill run the command against stores and brokers. Those
// here need neither.
func run(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	t.Setenv(storeVariable, "")
	t.Setenv(keysVariable, "")
	var out, errs strings.Builder
	code = Run(t.Context(), args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

func TestUsageErrors(t *testing.T) {
	for line, want := range map[string]string{
		"dlq lst":                                `unknown command "lst": did you mean list?`,
		"dlq list --al":                          "unknown flag: --al",
		"dlq list":                               "no letters are selected",
		"dlq summary --closed":                   "no letters are selected",
		"dlq export":                             "no letters are selected",
		"dlq replay --yes":                       "no letters are selected",
		"dlq discard --yes":                      "no letters are selected",
		"dlq list --all":                         "pass --store or set ONCEMILL_STORE",
		"dlq discard --all --consumer=":          "it is empty",
		"dlq discard --all ,":                    `"," is not a letter's ID`,
		"dlq discard --consumer a --consumer b":  "takes one value",
		"dlq discard --metadata tenant=":         "write NAME=VALUE",
		"dlq list --metadata a=1 --metadata a=2": "a has another value",
		"dlq show order-17":                      `"order-17" is not a letter's ID`,
		"dlq show 1 2 --payload":                 "--payload takes one letter",
		"dlq edit 1,2 -":                         "edit takes one letter",
		"dlq list --since 01/02/2026":            "could be 1 February or 2 January: write 2026-02-01 or 2026-01-02",
		"dlq list --since 1h --until 2h":         "--since must be earlier than --until",
		"dlq replay --all --limit 0":             "--limit is 0",
		"dlq replay --all --rate 0":              "--rate is 0",
		"dlq replay --all --rate NaN":            "--rate is NaN",
		"dlq replay --all --max-failures 0":      "--max-failures is 0",
		"dlq replay --all --key-json id":         "--key-json applies only to --from",
		"dlq replay --all --to orders":           "sqs:NAME",
		"dlq replay --from letters.jsonl":        "projects/PROJECT/subscriptions/ID",
		"dlq import letters.jsonl --idle 1s":     "--idle applies only to a broker's queue",
		"keys import a.csv":                      "--consumer is required",
		"keys import - --consumer b":             "pass --yes or --dry-run",
		"keys show a":                            "--consumer is required",
		"keys settle a --consumer b":             "either --done or --not-done",
		"keys settle a --done --not-done":        "either --done or --not-done",
		"keys settle a --done=false":             "either --done or --not-done",
		"keys show a --consumer b --keys redis":  "redis://HOST:PORT",
		"status --store dynamodb:keys":           "with --keys",
		"migrate --after 1":                      "--after applies only to --print",
		"migrate --print":                        "--dialect",
		"migrate --print --dialect oracle":       "it must be postgres, mysql or sqlite",
		"status --store a.db --schema a.b":       "ASCII letters",
	} {
		code, stdout, stderr := run(t, "", strings.Fields(line)...)
		require.Equal(t, exitUsage, code, line)
		require.Empty(t, stdout, line)
		require.Contains(t, stderr, want, line)
	}
}

func TestExplain(t *testing.T) {
	const notification = `{"Type":"Notification","MessageId":"sns-1","TopicArn":"t","Message":"{\"n\":7}"}`
	for _, c := range []struct{ payload, flags, key, source, why string }{
		{`{"deduplication_id":"p"}`, "--metadata Idempotency-Key=m", "m", "metadata idempotency_key", "the same key"},
		{"\ufeff{\r\n\"DeduplicationId\": 7.0\r\n}\r\n", "--uuid u", "7.0", "deduplication_id in a JSON payload", "the same key"},
		{`{"specversion":"1.0","source":"/shop","id":"7"}`, "", "5:/shop1:7", "CloudEvents source and id", "the same key"},
		{notification, "", "sns-1", "an SNS or EventBridge envelope", "another key"},
		{notification, "--key-json n", "7", "n in a JSON payload", "replaces the default"},
		{"text", "--uuid broker --metadata _watermill_message_uuid=u", "u", "the message's UUID", "another key"},
		{`{"id":7}`, "", "", "", "On delivery the key would be"},
		{`{"deduplication_id":"p",}`, "--uuid u", "", "", "fail the message"},
		{`{"deduplication_id":"p"}`, "--scope-metadata tenant", "", "", "fail the message"},
	} {
		code, stdout, stderr := run(t, c.payload, strings.Fields("keys explain --json "+c.flags)...)
		var got struct{ Key, Source, Why string }
		require.NoError(t, json.Unmarshal([]byte(stdout), &got))
		require.Equal(t, []string{c.key, c.source}, []string{got.Key, got.Source}, c.payload)
		require.Contains(t, got.Why, c.why, c.payload)
		require.Equal(t, c.key == "", code == exitFailed && stderr != "", c.payload)
	}

	_, stdout, _ := run(t, `{"deduplication_id":"p"}`, "keys", "explain", "-", "--metadata", "deduplication_id=m")
	require.Regexp(t, `(?s)^Key +m\nFrom +metadata deduplication_id\n.*\ndeduplication_id in a JSON payload +p\n`, stdout)
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		code, script, _ := run(t, "", "completion", shell)
		require.Zero(t, code)
		require.Contains(t, script, "__complete")
	}
	_, offered, _ := run(t, "", "__complete", "dlq", "replay", "--dr")
	require.Contains(t, offered, "--dry-run\t")
}

func TestEveryCommandHasExamplesThatParseAndIsInTheReference(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/command.md")
	require.NoError(t, err)

	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.IsAdditionalHelpTopicCommand() {
			require.Contains(t, string(page), "`oncemill help "+cmd.Name()+"`")
			_, text, _ := run(t, "", "help", cmd.Name())
			require.Equal(t, strings.TrimSpace(cmd.Long), strings.TrimSpace(text))
			return
		}
		require.Contains(t, cmd.Example, cmd.CommandPath())
		require.Contains(t, string(page), cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			require.Regexp(t, "`--"+flag.Name+"[` ]", string(page))
		})
		for line := range strings.Lines(cmd.Example) {
			if _, example, ok := strings.Cut(line, "oncemill "); ok {
				example, _, _ = strings.Cut(example, "|")
				found, args, err := new(app).rootCommand().Find(strings.Fields(example))
				require.NoError(t, err, line)
				require.NoError(t, found.ParseFlags(args), line)
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(new(app).rootCommand())
}

func TestTableStreams(t *testing.T) {
	var out strings.Builder
	rows := newTable(&out, "A", "B")
	for range sampleRows {
		require.NoError(t, rows.add("東京", ""))
	}
	require.NoError(t, rows.add("a\tb", "last"))
	require.Equal(t, "A     B\n"+strings.Repeat("東京  -\n", sampleRows)+`a\tb  last`+"\n", out.String())
	require.Empty(t, rows.held)
}
