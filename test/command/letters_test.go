package command_test

import (
	"os"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestSelection(t *testing.T) {
	onQuickStores(t, func(t *testing.T, w *world) {
		w.add(
			parked("old").with("parked_at", "2020-03-01T23:30:00Z").with("source", "orders"),
			parked("recent").with("parked_at", time.Now().Add(-50*time.Hour)).with("metadata", record{"Tenant": "a,b=c"}),
			parked("new").with("consumer", "audit").with("last_error", "100% Connection REFUSED"),
		)
		for selection, want := range map[string][]string{
			"--all":                                 {"old", "recent", "new"},
			"3,1 99":                                {"old", "new"},
			"--consumer audit":                      {"new"},
			"--source orders":                       {"old"},
			"--error refused":                       {"new"},
			"--error %":                             {"new"},
			"--metadata tenant=a,b=c":               {"recent"},
			"--since 3d --until 2h":                 {"recent"},
			"--since 2020-03-01 --until 2/Mar/2020": {"old"},
			"--consumer audit --until 1w":           nil,
		} {
			require.Equal(t, want, keysOf(w.letters("dlq list "+selection)), selection)
		}

		p := w.command("dlq list --until 2020-03-02").exits(0)
		require.Equal(t, "Selecting letters parked before 2020-03-02 00:00:00 UTC.", strings.Split(p.stderr.String(), "\n")[0])
		require.Equal(t, ""+
			"ID  CONSUMER  KEY  STATE   ATTEMPTS  PARKED (UTC)         LAST ERROR\n"+
			"1   billing   old  parked  0         2020-03-01 23:30:00  no account for old\n", p.stdout.String())
	})
}

func TestSummaryFoldsIDs(t *testing.T) {
	onQuickStores(t, func(t *testing.T, w *world) {
		w.park(events("credit", 3)...)
		w.add(parked("x").with("consumer", "audit").with("last_error", "timeout after 1.5s").with("parked_at", "2020-03-01T23:30:00Z"))

		lines := strings.Split(w.run("dlq summary --all --json"), "\n")
		require.Len(t, lines, 3)
		require.Contains(t, lines[0], `{"consumer":"billing","cause":"no account for #","letters":3,`)
		require.JSONEq(t, `{"consumer":"audit","cause":"timeout after #","letters":1,
			"oldest":"2020-03-01T23:30:00Z","newest":"2020-03-01T23:30:00Z","example":4}`, lines[1])
		require.Regexp(t, `\n3 +billing .* no account for #\n1 +audit `, w.run("dlq summary --all"))
		require.Len(t, w.letters("dlq list", "--cause", "no account for #"), 3)
	})
}

func TestEditKeepsTheKeyAndTheOriginal(t *testing.T) {
	onQuickStores(t, func(t *testing.T, w *world) {
		w.park("a")
		edit := func(payload string, flags ...string) *process {
			return w.command("dlq edit 1 -", flags...).fed(payload)
		}
		require.Contains(t, edit("").exits(1).stderr.String(), "the new payload is empty")
		require.Contains(t, edit(`{"event":"b",}`).exits(1).stderr.String(), "the original payload is JSON and the new one is not")
		require.Contains(t, edit(strings.Repeat("1", 16<<20+1)).exits(1).stderr.String(), "over the limit of 16 MiB")

		edit("\xff\xfe raw", "--verbatim").exits(0)
		require.Equal(t, "\xff\xfe raw", w.run("dlq show 1 --payload"))
		edit("\ufeff" + keyed("b")).exits(0)

		shown := w.letters("dlq show 1 --keys transactions")[0]
		require.Equal(t, []string{"a", "will-run", keyed("a"), keyed("b")}, []string{shown.Key, shown.Verdict, shown.Payload, shown.EditedPayload})
		require.Len(t, shown.History, 2)
		require.Equal(t, "edit", shown.History[0].Action)
		require.Regexp(t, "^.+@"+must(os.Hostname())+"$", shown.History[0].Actor)
		require.Contains(t, w.refuses(1, "dlq show 2"), "no such letter: 2")
	})
}

func TestDiscard(t *testing.T) {
	onQuickStores(t, func(t *testing.T, w *world) {
		w.park(events("junk", 401)...)
		require.Contains(t, w.refuses(1, "dlq discard --all"), "Discard 401 letters for good? [y/N]")
		require.Equal(t, 401, w.openLetters())

		p, answer := w.asked("dlq discard --all --json --reason test-orders --actor on-call")
		w.park("later")
		answer("y")
		require.Equal(t, map[string]int{"discarded": 401}, tally(decode[letter](t, p.exits(0).stdout.String()), outcome))
		require.Equal(t, []string{"later"}, keysOf(w.letters("dlq list --all")))
		require.Equal(t, 403, strings.Count(w.run("dlq list --all --closed"), "\n"))
		require.Contains(t, w.run("dlq show 1"), "UTC  discarded by on-call (test-orders)\n")
		require.Empty(t, w.letters("dlq show 1")[0].Verdict)
	})
}

func TestStatesSelectLettersAndWaitingOnesAreClosedOnlyByName(t *testing.T) {
	w := onSQLite(t)
	w.park("parked", "retrying", "waiting")
	w.db.Exec(t, "UPDATE "+w.db.Table("dead_letters")+" SET due_at = nullif(letter = 2, 0), waits = letter = 3")
	require.Equal(t, []string{"retrying", "waiting"}, keysOf(w.letters("dlq list --state waiting,RETRYING")))
	require.Contains(t, w.refuses(2, "dlq list --state stuck"), "must be retrying, waiting, parked or marked")
	require.Contains(t, w.refuses(2, "dlq discard --all --state="), "--state is empty")

	require.Equal(t, "Discarded 2 letters.\n", w.run("dlq discard --all --yes"))
	require.Equal(t, "Discarded 1 letter.\n", w.run("dlq discard --state waiting --yes"))
}

func TestDoneLeavesAGuessedKeyOpen(t *testing.T) {
	w := onSQLite(t)
	w.apply(billing, "other", keyed("other"))
	w.add(parked("imported").with("key_confirmed", false))
	require.Contains(t, w.refuses(3, "dlq done --all --yes"), "pass --trust-keys")
	require.Equal(t, "Closed 1 letter as done by hand.\n", w.run("dlq done --all --yes --trust-keys"))
	require.Contains(t, w.refuses(3, "dlq done 1 --yes"), "has been applied")
	require.Contains(t, w.refuses(3, "dlq done 9 --yes"), "letter 9 does not exist")
}

func TestDiscardPassesOverALetterThatIsRunning(t *testing.T) {
	w := onSQLite(t)
	w.park("running", "waiting")
	w.db.Exec(t, "INSERT INTO "+w.db.Table("workers")+" VALUES ('w', 'billing', $1)", time.Now().Add(time.Hour).UnixMicro())
	w.db.Exec(t, "UPDATE "+w.db.Table("dead_letters")+" SET state = 'marked', claimed_by = 'w' WHERE letter = 1")

	p := w.command("dlq discard --all --yes").exits(3)
	require.Equal(t, "Discarded 1 letter.\n", p.stdout.String())
	require.Contains(t, p.stderr.String(), "passed over 1 letter that a worker is replaying")
}

// unruly would clear a terminal, set its title, ring it and reverse its text.
const unruly = "\x1b[2J\x1b]0;title\a\r\b\u009b\u202e\x7fend"

func unrulyLetter() record {
	return record{
		"consumer": "bill\u202eing", "scope": unruly, "key": unruly, "key_confirmed": true, "source": unruly, "uuid": unruly,
		"ordering_key": unruly, "metadata": record{unruly: unruly}, "payload": record{"base64": []byte(unruly + "\x9b")},
		"first_error": unruly, "last_error": unruly + "\nVerdict forged",
	}
}

func requireTame(t *testing.T, text string) {
	t.Helper()
	require.True(t, utf8.ValidString(text), "%q", text)
	require.False(t, strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }), "%q", text)
}

func TestNoControlCharacterIsPrinted(t *testing.T) {
	w := onSQLite(t)
	w.add(unrulyLetter())
	w.command("dlq edit 1 - --actor", unruly).fed(unruly).exits(0)

	for _, args := range [][]string{
		{"dlq", "list", "--all"}, {"dlq", "show", "1"}, {"dlq", "summary", "--all"}, {"dlq", "export", "--all"},
		{"dlq", "replay", "--all", "--dry-run"}, {"status"},
		{"keys", "show", unruly, "--consumer", "billing", "--keys", "transactions"}, {"keys", "explain", "--uuid", unruly},
	} {
		for _, format := range []string{"--json=false", "--json"} {
			p := w.command(format, args...).exits(0)
			require.Contains(t, p.stdout.String(), `\u202e`)
			require.NotContains(t, p.stdout.String(), "\nVerdict forged")
			requireTame(t, p.stdout.String()+p.stderr.String())
		}
	}
	requireTame(t, w.refuses(1, "keys explain", unruly))
	require.Equal(t, unruly, w.letters("dlq list --all")[0].Key, "JSON loses nothing")
}
