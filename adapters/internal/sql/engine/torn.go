package engine

import (
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
)

// TornResult is a key's result for as long as its handler runs a statement that might commit. If that
// does, the key itself says so, whatever becomes of the connection or the process.
const TornResult = "\x00oncemill: committed halfway\x00"

// ErrTorn is permanent. To run the handler again could double its work, and to ack would lose the rest.
var ErrTorn error = inside.MisstepError("oncemill: a statement such as a CALL committed an earlier run of the handler halfway, so only a part of its " +
	"work may be kept: check what is missing, and then either finish it, or undo it and run 'oncemill keys forget --yes'")

// IsTorn reports whether a key's record has [TornResult], and so does not count as processed.
func IsTorn(r dedup.Record) bool { return r.Duplicate && string(r.Value) == TornResult }
