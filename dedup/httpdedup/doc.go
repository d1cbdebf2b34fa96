// Package httpdedup makes an HTTP request take effect once, however often it is sent, through
// the Idempotency-Key header.
//
// On a server, [Middleware] runs the handler inside [dedup.Store.Do]. With a transactional
// store, the handler's writes, the key and the response commit together, and a retry gets that
// response without running the handler.
//
// On a client, [NewTransport] gives each request one key and retries it under that key. Inside
// a handler the key comes from the running [dedup.Step] or from [WithStep], so a redelivery
// reaches the other API with the same key.
//
// docs/http.md is the guide. The rest of this comment is reference.
//
// # The key
//
// The key is in Idempotency-Key or X-Idempotency-Key, spelled in any letter case, with "-", "_"
// or neither. It is 1 to 255 printable characters, and its own letter case counts. abc and
// "abc" are the same key. Inside quotes, \" and \\ are escapes. A key with a comma must be
// quoted, because proxies join repeated headers with commas. Parameters after a quoted key, as
// in "abc";v=1, are ignored. In a bare key, ";" is part of the key.
//
// An ID from [Config.Key] has up to 1,024 bytes. A request without one gets 400, and a warning
// is logged, since nobody reads the answer at a webhook's sender.
//
// # What a retry must repeat
//
// The method, path and query must be the same, byte for byte. Headers and the host are not
// compared. A client may build the body again:
//
//   - JSON may differ in space, escapes and the order of members, but not in the order of an
//     array or the digits of a number. That goes for application/json and +json, and for JSON
//     with no Content-Type or labelled as a form, as curl sends it.
//   - application/x-www-form-urlencoded may differ in escapes, and in the order of fields with
//     different names.
//   - multipart/form-data may differ in its boundary, and in the order of parts with different
//     names. Any other multipart may differ in its boundary.
//   - Anything else must have the same bytes. So must a malformed or compressed body, and JSON
//     that nests more than 64 deep.
//
// With [Config.Steps], a released key keeps its steps for the retry. Another request under
// that key gets 422, unless Key is set without Compare.
//
// A message that the handler puts in the outbox gets a random deduplication_id, if it has no key
// or has the request's. A client may use its key again once that has expired, and consumers must
// not take the new request's event for the old one's.
//
// # Responses
//
// A replay has the handler's status, headers, body and trailers. Set-Cookie, hop-by-hop headers
// and those that Connection names are never stored, so only the first response has them.
// Middleware further out sets its own headers each time. 1xx responses and a wrong
// Content-Length are dropped.
//
// Flush sends nothing. Hijack fails with [net/http.ErrNotSupported], and a handler that then
// writes nothing, or that writes 101, is rolled back with a 500. http.ResponseController can
// still set deadlines. A panic, http.ErrAbortHandler included, rolls back, frees the key and
// goes on to your recovery middleware. If the commit fails, the client gets 500 in place of the
// handler's success.
//
// Past [Config.MaxResponseBytes] or the store's limit, Write fails and the writes roll back.
// The client and its retries get response_not_kept, since a store without transactions would
// repeat the effect with each retry. With a status that releases the key, the answer is
// internal_error and nothing is kept.
//
// After a released 301, 307 or 308, the client uses its key at the new address. A retry at the
// old address is redirected again. To redirect after the work is done, answer 303.
//
// The request's body is read before the key is claimed, so a slow upload holds no connection
// to the store, and 100 Continue is sent as usual. On PostgreSQL, the copies of a request that
// wait in one process share one connection.
//
// # Timeouts and clients that hang up
//
// After [Config.Timeout] the handler's context ends, its writes roll back, its key is freed and
// the client gets 503. But a success that no rollback could undo is kept, or the retry would do
// the work twice. That is so if the store is leased, or the handler never used its transaction.
// If a handler ignores its context, an error is logged at twice the timeout.
//
// A client that has hung up is about to retry, so its handler goes on for [Config.Grace]. A
// deadline set by middleware further out has no grace. Once the context has ended, only a
// success that the handler wrote itself is kept. If it just returns, or writes a 4xx, the
// writes roll back and the key is freed.
//
// # Gin and Echo
//
// Around a whole engine, or under gin.WrapH, gin.WrapF and echo.WrapHandler, a net/http handler
// that writes nothing has answered 200. Any other call from Gin or Echo on the middleware's
// stack counts as a link in their chain, and there:
//
//   - A request to which nothing was written is refused with 500, since the handler may have
//     failed.
//   - If the adapter leaves Gin's own writer in place, every request is refused. The client gets
//     500, or the connection is cut if the handler has written its response.
//   - After a deadlock or a serialization failure, the second run counts only if it uses the
//     transaction and answers with more than an empty 200. Otherwise the client gets 503, and
//     its retry does the work. Gin's chain runs only once, so there it is always the retry.
//
// A refused request commits nothing, and the log says what to change. If no rollback could undo
// its run, retries get response_not_kept.
//
// # On a leased store
//
// Nothing rolls back, and a released key means that the whole handler runs again. So name each
// call to another API with [WithStep].
//
// A router's 301, 404 or 405 cannot be told from that of a handler that has done its work, so
// they are remembered. Put the middleware around each route, inside the router.
//
// Under [dedup.LeaseConfig.Hold], a released status below 500, other than 408, counts as proof
// that nothing was done, and frees the key. After 408, a released 5xx, a panic, a timeout or an
// interruption, the key is held.
//
// # The transport
//
// Each key that the transport makes is a random UUID. One that you set under another usual
// spelling is copied to [TransportConfig.Header]. It does not retry an untrusted certificate,
// and begins no pause that would pass the request's deadline. A pause is at least Retry-After.
//
// net/http follows a 307 or 308 only if the body is empty or the request has GetBody. It follows
// a 301 with a GET, whose 200 would pass for the request's, so the transport fails there. The
// outcome is then unknown: send the request to the new address only under the same key.
//
// Inside a [dedup.Step], the transport refuses a second, different request. With [WithStep],
// each request must have the same body on every run. The transport cannot notice a request that
// a handler makes without its context, as by client.Post. Under a lease with Hold, where a
// failure needs a person, it goes on retrying past the 2 seconds that [NewTransport] describes.
//
// # Telemetry
//
// In the metric oncemill.messages, a committed or remembered response is processed, a replay is
// duplicate, key_reused is mismatch, and the rest are failed. A request's span is of kind
// internal, is named "process" and the consumer, and continues the request's traceparent.
package httpdedup
