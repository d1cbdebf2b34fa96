// Package deadletter inspects, imports and replays dead letters.
//
// A letter is a message that a consumer gave up on, stored with its key. Because the key is
// kept, a [Verdict] can say what a replay would do before anything runs. Unless it is forced or
// given new keys, a replay does not run an event that its consumer has applied. The oncemill
// command is a thin layer over this package.
//
// docs/dead-letters.md and dead-letters-go.md are the guides. The rest of this comment is
// reference.
//
// # Letters
//
// Copies with the same key, payload and type share one open letter. An error's text is cut to
// 16 KiB. An ordering key is cut to 1,024 bytes, which can only merge ordering keys. Letters are
// loaded and imported 200 at a time, or 4 MiB.
//
// # Replays
//
// A replay marks letters, and one running Worker takes each consumer's letters through its
// handler, in the same slots as messages. Where keys and letters share a SQL store, a letter
// closes in the transaction of its effects. Each letter gets one attempt.
//
//   - If the replay's process is killed, Workers still run the letters that it had marked, up to
//     400. The rest stay parked.
//   - If the store is out, the replay stops. If the store is back within 30 seconds, it takes
//     back the letters that have not begun.
//   - If a Worker is killed, its transactions roll back, and another takes over after 10 seconds.
//   - For a consumer that is pushed to, it marks only as many letters as may yet fail. A
//     scheduled call stays while they keep coming, so keep [ReplayConfig.Rate] above 0.2.
//
// # New keys
//
// Under [ReplayConfig.NewKey], the key depends on the event as it was parked. Two events get two
// keys, even if an edit makes them equal. The handler finds the new key in dedup.KeyFromContext,
// and the old one in the metadata _oncemill_replaced_id. No follow-up inherits either. A new key
// that replaces the default key is also the metadata deduplication_id.
//
// The message keeps its other IDs, so a dedup.Do or a second middleware inside the handler may
// know one of them from the other event. If it would skip work for that reason, the letter
// fails, and its error names that key. Derive inner keys from dedup.KeyFromContext. If skipping
// is right, as for work that is done once for each customer, set both NewKey and Force.
//
// # Republishing
//
// With [ReplayConfig.Publisher], the payload, metadata and ordering key are unchanged. The
// original UUID or broker's ID travels as _watermill_message_uuid, so the message gets the same
// key again. No Worker checks the key, so an imported letter's verdict is only as good as
// [ImportConfig.Key] and Scope.
//
//   - A letter closes when the broker accepts it. If it is parked or imported again before
//     that, it stays open, as failed. A crash before it closes sends a second copy, which the
//     consumer drops by its key.
//   - An ordering key that has waiting letters is refused, since a Worker would run those first.
//     So are a consumer that shares its subscription, and an edited letter that has steps.
//   - Of two letters with one key and different payloads, the first is sent and the second stays
//     open as a conflict, even under Force. NewKey applies to it only once the consumer has
//     stored the key, so let the consumer catch up before you replay again.
//   - A new key travels as deduplication_id, and so does the old key of an edited letter. A
//     consumer with its own key function ignores that, so do not edit the field that it reads.
//   - A conflict with a new key closes only once the consumer has stored that key. After
//     WorkerWait it stays open, as failed, and is safe to replay again.
//   - A discard cannot stop a letter that is being published. It ends as republished, or as
//     discarded if a copy had been parked again by then.
//
// # Importing
//
// Under oncemill's subscribers, [Client.Import] succeeds once the broker has answered "no
// messages" for Idle, and at least twice. A receive counts as unanswered after 11 seconds on SQS
// and 2 minutes on Pub/Sub. Import fails if the broker does not confirm an ack in 15 seconds,
// since that message may hide the rest of its group. After a SIGKILL, the messages that it held
// stay hidden for up to 30 seconds, or for the subscription's ack deadline: wait, and import
// again.
//
// A message's group ID becomes its letter's ordering key, also on a standard SQS queue. So a
// letter that fails again holds back the later ones of its group. A keyless message that was
// redriven earlier has lost the ID that its key was stored under, and looks new.
// awssqs.KeyFromDeduplicationID finds no key in an imported letter, since SQS has replaced that
// ID.
//
// SQS resets a message's send time when it moves it to a FIFO dead-letter queue. So Import dates
// the letter earlier, by the longest that it can have waited:
//
//   - by the retention of the queue that it came from, if that queue can be asked and has not
//     been changed since 15 minutes before the move;
//   - by that and 14 days, if that queue is itself a dead-letter queue;
//   - otherwise by 14 days.
//
// The letter becomes unverifiable that much sooner. SQS does not say which setting was changed,
// so import before you change any. Among the letters of its group, it is ordered by the time of
// the move. If it was redriven before, it can be older than its date.
//
// # Files
//
// [Client.ImportFile] takes the output of several runs of a broker's command, or only the
// messages, as jq leaves them. Ask SQS for both kinds of attributes. Without its message
// attributes, a message with no key in its body is unverifiable, and one with a key in both
// places would run under the wrong one. Without system attributes it has no send time and no
// group. A Body that does not match its MD5OfBody is refused.
//
// The messages stay at the broker. Importing the queue later adds no second letter for one that
// is still open, if the file had its attributes. `oncemill help letter-files` has the format of
// an export.
package deadletter
