// Package deadletter inspects, imports and replays dead letters.
//
// A letter is a message that a consumer gave up on, stored with its key. Because
// the key is kept, a [Verdict] can say what a replay would do before anything
// runs. Unless it is forced or given new keys, a replay does not run an event that
// its consumer has applied. The oncemill command is a thin layer over this package.
package deadletter
