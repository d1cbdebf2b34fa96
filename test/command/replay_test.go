package command_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// twentyLetters has a worker with a bug park twenty events. The bug is then
// fixed, and five of the events are resent and processed.
func twentyLetters(w *world) []string {
	all, orders := events("credit", 20), w.queue("orders", nil)
	w.send(orders, keyed, all...)
	buggy := w.startWorker(worker{Topic: orders, Rejects: "credit"})
	w.await("all are parked and acked", func() bool { return w.openLetters() == 20 && w.isEmpty(orders) })
	w.killWorker(buggy)

	resent := w.queue("resent", nil)
	w.send(resent, keyed, all[3], all[7], all[8], all[12], all[19])
	w.startWorker(worker{Topic: resent})
	w.await("the resent are processed", func() bool { return w.applied() == 5 })
	return all
}

func TestTwentyLettersReplayedTwice(t *testing.T) {
	onQuickStores(t, func(t *testing.T, w *world) {
		all := twentyLetters(w)
		before := w.run("dlq export --all")

		require.Equal(t, map[string]int{"will-run": 15, "already-processed": 5}, tally(w.letters("dlq replay --all --dry-run"), verdict))
		require.Equal(t, before, w.run("dlq export --all"), "a dry run changes nothing")
		require.Zero(t, w.count("letter_history", "true"))
		require.Equal(t, 5, w.applied())

		require.Equal(t, map[string]int{"replayed": 15, "already-processed": 5}, tally(w.letters("dlq replay --all --yes"), outcome))
		require.Equal(t, all, w.db.Ledger(t))

		require.Contains(t, w.command("dlq replay --all --yes").exits(0).stderr.String(), "No letters match.")
		require.Equal(t, all, w.db.Ledger(t))
	})
}

func TestTwentyLettersReplayedTwiceAtOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		all := twentyLetters(w)
		w.startWorker(worker{})

		// Holding both at the question makes sure that both have all twenty in view.
		first, answerFirst := w.asked("dlq replay --all")
		second, answerSecond := w.asked("dlq replay --all")
		third := w.command("dlq replay --all --yes").start()
		answerFirst("y")
		answerSecond("y")
		for _, p := range []*process{first, second, third} {
			p.exits(0)
		}
		require.Equal(t, all, w.db.Ledger(t))
		require.Zero(t, w.openLetters())
	})
}

// asked starts a command, and returns once it waits for an answer.
func (w *world) asked(line string) (p *process, answer func(string)) {
	w.Helper()
	p = w.command(line)
	stdin, err := p.cmd.StdinPipe()
	require.NoError(w, err)
	p.start()
	w.await("the command asks", func() bool { return strings.Contains(p.stderr.String(), "[y/N]") })
	return p, func(text string) {
		_, err := io.WriteString(stdin, text+"\n")
		require.NoError(w, err)
	}
}

func TestReplayAsksAndKeepsToWhatItShowed(t *testing.T) {
	w := onSQLite(t)
	w.park("a", "b", "c")
	w.apply(billing, "c", keyed("c"))
	w.startWorker(worker{})

	require.Contains(t, w.refuses(1, "dlq replay --all"), "standard input ended without an answer; pass --yes")
	for _, answer := range []string{"n\n", "\n", "yesterday\n"} {
		require.Contains(t, w.command("dlq replay --all").fed(answer).exits(1).stderr.String(), "not confirmed")
	}
	interrupted, _ := w.asked("dlq replay --all")
	require.NoError(t, interrupted.cmd.Process.Signal(os.Interrupt))
	interrupted.exits(130)
	require.Zero(t, w.count("letter_history", "true"))

	p, answer := w.asked("dlq replay --all --actor on-call")
	require.Contains(t, p.stderr.String(), "2 will-run\n       1 already-processed\nA replay sends 2, closes 1 and leaves 0 open.")
	w.park("later")
	answer(" YES\r")
	require.Equal(t, "Outcomes:\n       2 replayed\n       1 already-processed\n", p.exits(0).stdout.String())
	require.NotContains(t, p.stderr.String(), "\r", "no bar off a terminal")
	require.Equal(t, []string{"a", "b", "c"}, w.db.Ledger(t))
	require.Equal(t, []string{"later"}, keysOf(w.letters("dlq list --all")))

	history := w.letters("dlq show 1")[0].History
	require.Equal(t, []string{"replay", "on-call", "replayed"}, []string{history[0].Action, history[0].Actor, history[1].Action})
}

func TestReplayReportsFailuresAndHoldsBackTheirGroup(t *testing.T) {
	onQuickStores(t, func(t *testing.T, w *world) {
		w.add(parked("bad").with("ordering_key", "g").with("last_error", "old"), parked("behind").with("ordering_key", "g"), parked("good"))
		w.startWorker(worker{Rejects: "bad"})

		p := w.command("dlq replay --all --yes").exits(3)
		require.Contains(t, p.stdout.String(), "Letter 1: failed: no account for bad\n")
		require.Contains(t, p.stdout.String(), "Letter 2: held-back\n")
		require.Contains(t, p.stderr.String(), "1 failed, 1 held back, 0 not run")
		require.Equal(t, []string{"good"}, w.db.Ledger(t))
		require.Contains(t, w.refuses(3, "dlq replay 2 --yes"), "0 failed, 1 held back")

		w.command("dlq edit 1 -").fed(keyless("mended")).exits(0)
		require.Equal(t, []string{"bad", "behind"}, keysOf(w.letters("dlq replay --all --yes")))
		require.Equal(t, []string{"behind", "good", "mended"}, w.db.Ledger(t))
	})
}

func TestReplayStopsWhenTooManyFail(t *testing.T) {
	w := onSQLite(t)
	w.park(events("bad", 30)...)
	w.startWorker(worker{Rejects: "bad"})

	p := w.command("dlq replay --all --yes --json --max-failures 3").exits(3)
	require.Contains(t, p.stderr.String(), "too many letters failed (--max-failures)")
	require.Equal(t, map[string]int{"failed": 3}, tally(decode[letter](t, p.stdout.String()), outcome))

	p = w.command("dlq replay --all --yes --json --max-failures -1").exits(3)
	require.Equal(t, map[string]int{"failed": 30}, tally(decode[letter](t, p.stdout.String()), outcome))
	require.Equal(t, 30, w.count("dead_letters", "state = 'parked'"))
}

func TestReplayLimitAndRate(t *testing.T) {
	w := onSQLite(t)
	all := events("credit", 6)
	w.park(all...)
	w.startWorker(worker{})

	require.Equal(t, all[:2], keysOf(w.letters("dlq replay --all --dry-run --limit 2")))
	w.run("dlq replay --all --yes --limit 2")
	require.Equal(t, all[:2], w.db.Ledger(t))

	// At this rate the second letter is not due for days.
	slow := w.command("dlq replay --all --yes --rate 0.000001").start()
	w.await("one more is applied", func() bool { return w.applied() == 3 })
	require.NoError(t, slow.cmd.Process.Signal(os.Interrupt))
	require.Contains(t, slow.exits(130).stdout.String(), "1 replayed")
	require.Equal(t, all[:3], w.db.Ledger(t))
	require.Equal(t, 3, w.count("dead_letters", "state = 'parked'"))
}

func TestReplayWithoutAWorker(t *testing.T) {
	w := onSQLite(t)
	w.park("a")
	const notice = `No worker is running consumer "billing"`

	p := w.command("dlq replay --all --yes --json --worker-wait 50ms").exits(3)
	require.Contains(t, p.stderr.String(), notice)
	require.Equal(t, map[string]int{"not-run": 1}, tally(decode[letter](t, p.stdout.String()), outcome))
	require.Equal(t, 1, w.count("dead_letters", "state = 'parked'"))

	p = w.command("dlq replay --all --yes --worker-wait 1h").start()
	w.await("it says so", func() bool { return strings.Contains(p.stderr.String(), notice) })
	w.startWorker(worker{})
	p.exits(0)
	require.Equal(t, []string{"a"}, w.db.Ledger(t))
}

func TestConflictsAndUnverifiableLettersStayOpenUnlessAllowed(t *testing.T) {
	w := onSQLite(t)
	w.apply(billing, "first", `{"deduplication_id":"reused","event":"first"}`)
	w.add(parked("reused"), record{"consumer": "billing", "payload": keyless("nameless")})
	w.startWorker(worker{})

	require.Equal(t, map[string]int{"conflict": 1, "unverifiable no-key": 1}, tally(w.letters("dlq replay --all --dry-run"), verdict))
	require.Contains(t, w.run("dlq replay --all --dry-run"), "sends 0, closes 0 and leaves up to 2 open. A worker judges 1 of those")
	require.Contains(t, w.run("dlq replay --all --yes"), "Letter 1: conflict\nLetter 2: unverifiable (no-key)\n")
	require.Equal(t, []string{"first"}, w.db.Ledger(t))

	w.command("dlq edit 2 -").fed(keyless("nameless")).exits(0)
	require.Contains(t, w.run("dlq show 2"), "a replay looks for a key in the edited payload")

	w.run("dlq replay --all --yes --force")
	require.Equal(t, []string{"first", "nameless"}, w.db.Ledger(t))
	w.run("dlq replay --all --yes --new-key")
	require.Equal(t, []string{"first", "nameless", "reused"}, w.db.Ledger(t))
}

func TestARepublishedConflictStaysOpenUntilItsNewKeyIsStored(t *testing.T) {
	w := onSQLite(t)
	w.apply(billing, "first", `{"deduplication_id":"reused","event":"first"}`)
	w.park("reused")
	orders := w.queue("orders", nil)

	w.refuses(3, "dlq replay --all --yes --new-key --worker-wait 50ms --to", orders)
	require.Equal(t, 1, w.openLetters())
	w.startWorker(worker{Topic: orders})
	w.run("dlq replay --all --yes --new-key --worker-wait 1h --to", orders)
	require.Zero(t, w.openLetters())
	require.Equal(t, []string{"first", "reused"}, w.db.Ledger(t))
}

func TestRepublishingTwiceToAFIFOQueueDeliversTwice(t *testing.T) {
	onQuickStores(t, func(t *testing.T, w *world) {
		orders := w.queue("orders.fifo", nil)
		for _, address := range []string{"sqs:orders.fifo", arnPrefix + "orders.fifo"} {
			w.add(parked("a").with("uuid", "broker-1").with("ordering_key", "account-7").with("metadata", record{"tenant": "acme"}))
			p := w.command("dlq replay --all --yes --json --keys transactions --to", address).exits(0)
			require.Equal(t, map[string]int{"republished": 1}, tally(decode[letter](t, p.stdout.String()), outcome))
			require.NotContains(t, p.stderr.String(), "every subscription")
		}

		received := w.receive(orders)
		require.Len(t, received, 2, "SQS drops a deduplication ID that it saw in the last five minutes")
		for _, m := range received {
			require.Equal(t, keyed("a"), *m.Body)
			require.Equal(t, "account-7", m.Attributes["MessageGroupId"])
			require.Equal(t, "broker-1", *m.MessageAttributes["_watermill_message_uuid"].StringValue)
			require.Equal(t, "acme", *m.MessageAttributes["tenant"].StringValue)
			require.Len(t, m.MessageAttributes, 2)
		}
	})
}

func TestRepublishingToATopicWarnsFirst(t *testing.T) {
	w := onSQLite(t)
	topic, subscription := w.subscription("orders")
	w.park("a", "done")
	w.apply(billing, "done", keyed("done"))

	p, answer := w.asked("dlq replay --all --to pubsub:" + topic)
	require.Contains(t, p.stderr.String(), fmt.Sprintf("%s is a topic, so each letter reaches every subscription", topic))
	require.Empty(t, w.pubsub.Messages())
	answer("y")
	p.exits(0)
	require.Len(t, w.pubsub.Messages(), 1)

	w.startWorker(worker{Topic: subscription})
	w.await("it is applied", func() bool { return w.applied() == 2 })
	require.Equal(t, []string{"a", "done"}, w.db.Ledger(t))
}
