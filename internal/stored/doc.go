// Package stored encodes messages and results for a database. JSON would mangle text that is
// not UTF-8, and any bytes must come back as they went in.
//
// This comment has every layout that is stored with a key. None can ever change. They use:
//
//	field(x) = the length of x as an unsigned varint (encoding/binary), then x
//	part(x)  = the length of x in decimal, ":", then x
//
// # Results
//
// The first byte says what kind of result follows. A key that a person has settled as done
// has an empty result.
//
//	result   = "M" { field(UUID) field(metadata) field(payload) }    a handler's returned messages
//	         | "V" JSON                                              the value of a dedup.Do
//	         | "E" text                                              its permanent error, up to 16 KiB
//	         | "H" field(status in decimal) field(body) { edit }     an HTTP response
//	metadata = { field(name) field(value) }                          sorted by name, in byte order
//	edit     = field(op) field(name) field(value)
//
// A response's edits are applied in order to the header that middleware further out has set:
//
//	"+"  add the value to the name
//	"-"  remove the name
//	"!"  leave the name without values, so that net/http does not fill it in
//	"T"  add the value to the trailer of that name
//
// # A message's fingerprint
//
// Package identity makes it. Each piece is the start of a SHA-256.
//
//	fingerprint = sum                          if content starts the sum, and there is no named or type
//	            | sum content named { type }
//
//	sum      16 bytes, of the innermost payload, compacted if it is JSON
//	content  8 bytes, of its JSON value as encoding/json writes it, with members sorted, repeated
//	         members kept and numbers as sent. It is as for sum if the payload is not JSON, nests
//	         more than 64 deep, or has or decodes to U+FFFD.
//	named    8 bytes, of the answer of Compare, or of a protobuf event's name and value; else zeros
//	type     8 bytes for each of the event's types, sorted and without repeats
//
// Two fingerprints match if sum, content or a named that is not zero is equal, unless each
// has a type that the other lacks. A key without a fingerprint matches any. A letter stores
// only sum, since it has the message.
//
// # An HTTP request's fingerprint
//
// Package httpdedup makes it. The path is the escaped one that the client sent, before any
// http.StripPrefix. The query is raw, without "?".
//
//	fingerprint = the first 16 bytes of SHA-256( part(method) part(path) part(query) body )
//	content     = the first 16 bytes of SHA-256( part(method) part(path) part(query) part(kind) part(meaning) )
//
//	Body           kind            meaning
//	JSON           json            SHA-256 of the value as encoding/json writes it, with members sorted and numbers as sent
//	Under Compare  compare         its answer
//	A form         the media type  the fields as url.Values.Encode writes them
//	Multipart      the media type  for each part, SHA-256 of { part(header name) part(header value) } part(bytes)
//
// A multipart's headers are sorted by name, and so are the parts of a form.
//
// A retry matches if its fingerprint or its content is the stored one. The fingerprint is
// stored with the key. The content is the value of the response's last edit, which has the op
// "-" and the name ":content", and so changes no header. An answer of Compare is one more such
// edit, before it.
//
// The key's ID is stored without quotes. A request without a key leaves a record for a minute,
// in the empty scope and with no result. A released 301, 307 or 308 is stored under the ID
// "redirect", a tab, and an ID derived from the key's ID and the request's content, or from
// its fingerprint if it has no content.
//
// # Derived IDs
//
// A derived ID is the first 16 bytes of the SHA-256 of 16 zero bytes and a part() for each of
// these, with the version and variant bits of a version 8 UUID:
//
//	A follow-up's deduplication_id  "follow-up", consumer, scope, ID, position in decimal
//	A message sent back             the same, with "back." before a position that is counted apart
//	Key.Derive(step)                "step", consumer, scope, ID, step
//
// Positions count from 0 over one run of the handler: first what it put in the outbox, then
// what it returned. A dedup.Do or another store's middleware under the handler's own key takes
// one position, whether or not its function runs. What that function sends is numbered under
// it: 0.0, 0.1. A dedup.Step takes no position, and numbers under its name as strconv.Quote
// writes it: step"charge".0.
package stored
