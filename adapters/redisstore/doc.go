// Package redisstore keeps keys in Redis or Redis Cluster, under leases.
//
// Redis shares no transaction with a handler's effects, so the guarantee is that of
// [dedup.Leased]: one run at a time, and none after a result is kept. It holds only while
// Redis keeps what it has confirmed. A key that Redis loses looks new, so its function runs
// again, even if the key was held or is still running.
//
// Each operation is one script on one key, which always goes to a primary. The client is a
// *redis.Client or a *redis.ClusterClient. A redis.Ring is refused, since it sends keys to
// another server when theirs is down. A call that takes over 10 seconds fails with
// [dedup.ErrUnavailable]. go-redis heeds that limit only with ContextTimeoutEnabled;
// otherwise its ReadTimeout and retries set the bound.
//
// # Servers that are refused
//
// The store reads INFO from every primary at first use, in [Store.Check], and every minute
// while in use. It needs no CONFIG. It fails with [dedup.ErrUnavailable] if a server:
//
//   - has a maxmemory limit and an allkeys-* or volatile-* policy. Set maxmemory-policy to
//     noeviction, or set [Config.AllowEviction]. A volatile-* policy spares only the running
//     and held keys of a lease with Hold.
//   - has no append-only file, so that a restart loses all keys since the last snapshot. Set
//     appendonly yes, or set [Config.AllowNoAppendOnlyFile].
//   - forbids INFO, or leaves one of those settings out of it.
//
// With noeviction, a full Redis refuses new keys, and the store fails with ErrUnavailable.
// Calls that are already running keep their leases and results.
//
// # Losses that leave no trace
//
// After one of these, a dead letter can be judged safe to replay when it is not:
//
//   - The host crashes under appendfsync everysec, and loses a second or two. Set
//     appendfsync always.
//   - A failover loses what the replica had not received. Replication is asynchronous, so
//     there is no remedy.
//   - A primary that a partition has cut off loses what it accepts meanwhile.
//     min-replicas-to-write shortens that time.
//   - Someone runs FLUSHALL or restores a backup. Use a Redis that is no one's cache.
//
// # Stored format
//
// Below, JOINED is each part as its length in bytes, ":" and the part. Times are in
// milliseconds.
//
//	PREFIX:key:JOINED        a hash for each consumer, scope and ID
//	    token                the latest owner; none once a person has settled the key
//	    processed_at         when that owner took the key
//	    lapses_at            the end of its lease; none once the key is done
//	    hold                 whether a lapse holds the key
//	    retention            sets the hash's expiry; it has none while a key with hold is not done
//	    fingerprint, result
//	PREFIX:retention:JOINED  the shortest retention that a consumer has used
//	PREFIX:mark:JOINED       since when a consumer's imported keys are complete
//	PREFIX:stamp             random; tells this store from another at the same address
//
// The recorded retention only ever gets shorter. After you raise a consumer's Retention on
// every replica, wait for that long and then delete the record. Running replicas write it
// again within a minute of their next key.
package redisstore
