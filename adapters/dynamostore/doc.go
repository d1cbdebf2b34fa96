// Package dynamostore keeps keys in a DynamoDB table, under leases.
//
// Writes that a handler hands to [Queue] commit with its key in one transaction, and so at
// most once. Its other effects have the guarantee of [dedup.Leased]: one run at a time, and
// none after a result is kept. Leave Hold off if a handler's only effects are queued writes,
// since running it again is safe.
//
// A handler cannot read its queued writes, and its reads lock nothing, so guard what it read
// with a condition. A failed condition fails the message with the SDK's
// TransactionCanceledException. Conflicts and throttling are retried for the lease's
// Duration.
//
// DynamoDB has no clock that a condition can read, so leases go by the clocks of the
// processes. Keep those within a tenth of the lease's Duration. One that runs ahead can take
// a lease over early; the old owner then cannot commit. All replicas must use one Region: a
// global table does not carry conditions or transactions across Regions.
//
// # The table and permissions
//
// [Store.Migrate] creates an on-demand table. It needs DescribeTable, CreateTable,
// DescribeTimeToLive and UpdateTimeToLive. To make the table yourself, give it the string
// partition key pk, no sort key, and time to live on expires_at. DynamoDB may remove an item
// days late, and the key counts until then.
//
// To run, a role needs GetItem, BatchGetItem, PutItem, UpdateItem and DeleteItem on the
// table, and whatever the queued writes need. [Store.Held] also needs Scan.
//
// # Stored format
//
// The pk of a key's item is "key:" and a SHA-256 in hex. That is taken of the consumer,
// scope and ID, each as its length in bytes, ":" and the part.
//
//	consumer, scope, id
//	lease_token      the latest owner; none once a person has settled the key
//	processed_at     when that owner took the key, in milliseconds
//	lapses_at        the end of its lease, in milliseconds; none once the key is done
//	hold_on_lapse    whether a lapse holds the key
//	retention_s
//	expires_at       in seconds; none while a key with hold is not done
//	fingerprint      up to 1,024 bytes
//	kept_result      up to 400,000 bytes
//
// Three more kinds of item have these for their pk:
//
//	retention:CONSUMER  the shortest retention that the consumer has used
//	mark:CONSUMER       pruned_through: since when its imported keys are complete
//	stamp               stamp: random; tells this table from another of the same name
//
// The recorded retention only ever gets shorter. After you raise a consumer's Retention on
// every replica, wait for that long and then delete the item. Running replicas write it
// again within a minute of their next key.
package dynamostore
