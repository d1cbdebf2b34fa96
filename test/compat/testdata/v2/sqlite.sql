-- Times are microseconds since 1970.

CREATE TABLE "oncemill_snapshot_migrations" (
    version     INTEGER PRIMARY KEY,
    -- Code whose newest migration is older than this cannot use the schema.
    oldest_code INTEGER NOT NULL,
    applied_at  INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1000 AS INTEGER) * 1000)
) STRICT;

CREATE TABLE "oncemill_snapshot_processed_events" (
    processed_at INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    consumer     TEXT NOT NULL,
    scope        BLOB NOT NULL,
    id           BLOB NOT NULL,
    fingerprint  BLOB,
    result       BLOB,
    PRIMARY KEY (consumer, scope, id)
) STRICT;

CREATE INDEX "oncemill_snapshot_processed_events_expiry" ON "oncemill_snapshot_processed_events" (expires_at);

CREATE TABLE "oncemill_snapshot_prune_marks" (
    consumer       TEXT PRIMARY KEY,
    pruned_through INTEGER NOT NULL
) STRICT;

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (1, 1);

-- Failed attempts at events that are not parked.
CREATE TABLE "oncemill_snapshot_failures" (
    consumer        TEXT NOT NULL,
    scope           BLOB NOT NULL,
    id              BLOB NOT NULL,
    attempts        INTEGER NOT NULL,
    -- Runs that began with the message alone in its process, and never ended.
    crashes         INTEGER NOT NULL,
    -- Names the latest addition to either count, so that repeating it adds nothing.
    last_count      INTEGER NOT NULL,
    first_error     BLOB,
    first_failed_at INTEGER NOT NULL,
    expires_at      INTEGER NOT NULL,
    PRIMARY KEY (consumer, scope, id)
) STRICT;

CREATE INDEX "oncemill_snapshot_failures_expiry" ON "oncemill_snapshot_failures" (expires_at);

CREATE TABLE "oncemill_snapshot_dead_letters" (
    letter             INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Equal for copies of one event, which share a letter while it is open.
    digest             BLOB NOT NULL,
    copies             INTEGER NOT NULL DEFAULT 1,

    consumer           TEXT NOT NULL,
    scope              BLOB NOT NULL,
    id                 BLOB NOT NULL, -- empty if there is no key
    key_confirmed      INTEGER NOT NULL,

    source             BLOB NOT NULL,
    uuid               BLOB NOT NULL,
    uuid_changed       INTEGER NOT NULL,
    ordering_key       BLOB NOT NULL,
    metadata           BLOB NOT NULL,
    fingerprint        BLOB NOT NULL,
    edited_fingerprint BLOB,

    attempts           INTEGER NOT NULL,
    first_error        BLOB NOT NULL,
    last_error         BLOB NOT NULL,

    sent_at            INTEGER NOT NULL, -- unless sent_known, the event may be older
    sent_known         INTEGER NOT NULL,
    sent_slack         INTEGER NOT NULL DEFAULT 0, -- the microseconds by which it may be older even so
    first_failed_at    INTEGER NOT NULL,
    parked_at          INTEGER NOT NULL,
    closed_at          INTEGER,
    expires_at         INTEGER,

    state              TEXT NOT NULL DEFAULT 'parked',
    -- How the latest replay ended, if it left the letter open.
    outcome            TEXT NOT NULL DEFAULT '',
    reason             TEXT NOT NULL DEFAULT '',
    -- The replay that is asked for, and the worker that has taken it up.
    forced             INTEGER NOT NULL DEFAULT false,
    new_key            INTEGER NOT NULL DEFAULT false,
    claimed_by         TEXT,
    claims             INTEGER NOT NULL DEFAULT 0,

    size               INTEGER NOT NULL, -- of both payloads
    edited_payload     BLOB,
    payload            BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX "oncemill_snapshot_dead_letters_digest" ON "oncemill_snapshot_dead_letters" (digest) WHERE closed_at IS NULL;
CREATE INDEX "oncemill_snapshot_dead_letters_key" ON "oncemill_snapshot_dead_letters" (consumer, scope, id) WHERE closed_at IS NULL;
CREATE INDEX "oncemill_snapshot_dead_letters_open" ON "oncemill_snapshot_dead_letters" (sent_at, letter) WHERE closed_at IS NULL;
CREATE INDEX "oncemill_snapshot_dead_letters_closed" ON "oncemill_snapshot_dead_letters" (sent_at, letter) WHERE closed_at IS NOT NULL;
CREATE INDEX "oncemill_snapshot_dead_letters_group" ON "oncemill_snapshot_dead_letters" (consumer, ordering_key) WHERE closed_at IS NULL AND length(ordering_key) > 0;
CREATE INDEX "oncemill_snapshot_dead_letters_marked" ON "oncemill_snapshot_dead_letters" (consumer, ordering_key, sent_at, letter) WHERE state = 'marked';
CREATE INDEX "oncemill_snapshot_dead_letters_owed" ON "oncemill_snapshot_dead_letters" (consumer, ordering_key, sent_at, letter)
    WHERE outcome IN ('failed', 'held-back', 'not-run');
CREATE INDEX "oncemill_snapshot_dead_letters_expiry" ON "oncemill_snapshot_dead_letters" (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE "oncemill_snapshot_letter_history" (
    entry  INTEGER PRIMARY KEY AUTOINCREMENT,
    letter INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    action TEXT NOT NULL,
    actor  BLOB NOT NULL,
    detail BLOB NOT NULL
) STRICT;

CREATE INDEX "oncemill_snapshot_letter_history_letter" ON "oncemill_snapshot_letter_history" (letter);

-- A foreign key would cascade only on connections that turn foreign keys on.
CREATE TRIGGER "oncemill_snapshot_letter_history_cascade" AFTER DELETE ON "oncemill_snapshot_dead_letters" BEGIN
    DELETE FROM "oncemill_snapshot_letter_history" WHERE letter = OLD.letter;
END;

-- Workers that are running. Each renews its rows before they expire.
CREATE TABLE "oncemill_snapshot_workers" (
    worker     TEXT NOT NULL,
    consumer   TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (worker, consumer)
) STRICT;

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (2, 1);

-- SQLite has no outbox. This keeps its versions in step with PostgreSQL's.

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (3, 1);

-- Keys of the leased stores.
CREATE TABLE "oncemill_snapshot_leases" (
    processed_at INTEGER NOT NULL,
    -- The end of the lease, or NULL once the key is done.
    lapses_at    INTEGER,
    -- NULL while a key with hold is not done.
    expires_at   INTEGER,
    retention_us INTEGER NOT NULL,
    hold         INTEGER NOT NULL,
    -- The latest owner's, or empty if a person settled the key.
    token        TEXT NOT NULL,
    consumer     TEXT NOT NULL,
    scope        BLOB NOT NULL,
    id           BLOB NOT NULL,
    fingerprint  BLOB,
    result       BLOB,
    PRIMARY KEY (consumer, scope, id)
) STRICT;

CREATE INDEX "oncemill_snapshot_leases_expiry" ON "oncemill_snapshot_leases" (expires_at);

CREATE TABLE "oncemill_snapshot_lease_prune_marks" (
    consumer       TEXT PRIMARY KEY,
    pruned_through INTEGER NOT NULL
) STRICT;

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (4, 1);

-- What the message's context said of it, as JSON, or NULL if that is unknown.
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN arrival BLOB;

-- While a letter is marked: its replay, that replay's worker, and its limit, unless 0.
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN replay INTEGER NOT NULL DEFAULT 0;
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN handed_to TEXT NOT NULL DEFAULT '';
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN max_failures INTEGER NOT NULL DEFAULT 0;

CREATE INDEX "oncemill_snapshot_dead_letters_due" ON "oncemill_snapshot_dead_letters" (consumer, sent_at, letter) WHERE state = 'marked';
CREATE INDEX "oncemill_snapshot_dead_letters_event" ON "oncemill_snapshot_dead_letters" (id, letter);

-- Replays and other changes to many letters, as the console that runs each reports them.
CREATE TABLE "oncemill_snapshot_operations" (
    id         TEXT NOT NULL PRIMARY KEY,
    runner     INTEGER NOT NULL, -- a random number, by which the console that began it knows so
    started_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL, -- 30 days after its last report
    ended      INTEGER NOT NULL,
    stop_by    BLOB NOT NULL, -- empty unless someone has asked it to stop
    report     BLOB NOT NULL, -- JSON
    subjects   BLOB -- its letters, until it ends
) STRICT;

CREATE INDEX "oncemill_snapshot_operations_newest" ON "oncemill_snapshot_operations" (started_at);
CREATE INDEX "oncemill_snapshot_operations_expiry" ON "oncemill_snapshot_operations" (expires_at);

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (5, 1);

-- What Workers have said of their consumers.
CREATE TABLE "oncemill_snapshot_consumers" (
    consumer     TEXT NOT NULL PRIMARY KEY,
    -- Where its keys are, and the queues that it reads or has read, as JSON.
    place        TEXT NOT NULL,
    queues       TEXT NOT NULL,
    retention_us INTEGER NOT NULL,
    seen_at      INTEGER NOT NULL,
    retired      INTEGER NOT NULL,
    -- NULL unless a person has paused it.
    paused_at    INTEGER,
    paused_by    BLOB,
    paused_why   BLOB
);

-- What one process has counted for a consumer in one span of time. Only that process writes
-- the row, and it writes totals, so a write waits for nobody and can be repeated.
CREATE TABLE "oncemill_snapshot_counts" (
    id           INTEGER PRIMARY KEY,
    consumer     TEXT NOT NULL,
    starts_at    INTEGER NOT NULL,
    width_us     INTEGER NOT NULL,
    -- A Worker has counted for a store that it cannot see into, and that may have counted too.
    echo         INTEGER NOT NULL,
    processed    INTEGER NOT NULL,
    failed       INTEGER NOT NULL,
    processed_at INTEGER,
    expires_at   INTEGER NOT NULL
) STRICT;

CREATE INDEX "oncemill_snapshot_counts_expiry" ON "oncemill_snapshot_counts" (expires_at);

-- What has lately gone wrong for a consumer in one process.
CREATE TABLE "oncemill_snapshot_troubles" (
    id             INTEGER PRIMARY KEY,
    consumer       TEXT NOT NULL,
    failing_since  INTEGER,
    failed_at      INTEGER,
    failure        BLOB NOT NULL,
    hindered_since INTEGER,
    hindrance      BLOB NOT NULL,
    seen_at        INTEGER NOT NULL,
    expires_at     INTEGER NOT NULL
) STRICT;

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (6, 1);

-- A letter in the state 'parked' needs no person while it has a due time, or waits.

-- When it is tried again by itself. A firm time is the handler's own, and is never brought forward.
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN due_at INTEGER;
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN firm INTEGER NOT NULL DEFAULT 0;
-- It has not run, and does once it is the first open letter of its ordering key.
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN waits INTEGER NOT NULL DEFAULT 0;

CREATE INDEX "oncemill_snapshot_dead_letters_retrying" ON "oncemill_snapshot_dead_letters" (consumer, due_at) WHERE state = 'parked' AND due_at IS NOT NULL;
CREATE INDEX "oncemill_snapshot_dead_letters_untimed" ON "oncemill_snapshot_dead_letters" (consumer, waits, parked_at) WHERE state = 'parked' AND due_at IS NULL;

DROP INDEX "oncemill_snapshot_dead_letters_group";
CREATE INDEX "oncemill_snapshot_dead_letters_line" ON "oncemill_snapshot_dead_letters" (consumer, ordering_key, sent_at, letter)
    WHERE closed_at IS NULL AND length(ordering_key) > 0;

-- A hash of what last_error folds to, or 0 until that has been worked out.
ALTER TABLE "oncemill_snapshot_dead_letters" ADD COLUMN cause INTEGER NOT NULL DEFAULT 0;
CREATE INDEX "oncemill_snapshot_dead_letters_causes" ON "oncemill_snapshot_dead_letters" (cause, consumer, state, due_at, waits, parked_at, closed_at) WHERE closed_at IS NULL;
CREATE INDEX "oncemill_snapshot_dead_letters_by_cause" ON "oncemill_snapshot_dead_letters" (cause, sent_at, letter) WHERE closed_at IS NULL;

-- A cause never outlives its error, whoever changes that.
CREATE TRIGGER "oncemill_snapshot_unfile_cause" AFTER UPDATE OF last_error ON "oncemill_snapshot_dead_letters" WHEN NEW.last_error <> OLD.last_error BEGIN
    UPDATE "oncemill_snapshot_dead_letters" SET cause = 0 WHERE letter = NEW.letter;
END;

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (7, 1);

-- Keys that are being worked on in steps. A row goes when its key commits.
CREATE TABLE "oncemill_snapshot_runs" (
    -- When its first owner began.
    processed_at INTEGER NOT NULL,
    lapses_at    INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    -- Until when a step that an owner began, and did not record, can safely run again.
    -- NULL if every owner has said which steps it began.
    safe_until   INTEGER,
    -- Whether that was set before the latest owner came.
    inherited    INTEGER NOT NULL,
    -- The owner's, or empty.
    token        TEXT NOT NULL,
    consumer     TEXT NOT NULL,
    scope        BLOB NOT NULL,
    id           BLOB NOT NULL,
    fingerprint  BLOB,
    PRIMARY KEY (consumer, scope, id)
);

CREATE INDEX "oncemill_snapshot_runs_expiry" ON "oncemill_snapshot_runs" (expires_at);

CREATE TABLE "oncemill_snapshot_steps" (
    recorded_at INTEGER NOT NULL,
    -- NULL if a person has settled it.
    safe_until  INTEGER,
    hold        INTEGER NOT NULL,
    consumer    TEXT NOT NULL,
    scope       BLOB NOT NULL,
    id          BLOB NOT NULL,
    name        TEXT NOT NULL,
    -- JSON, or NULL if the step has none.
    result      BLOB,
    PRIMARY KEY (consumer, scope, id, name)
);

CREATE TRIGGER "oncemill_snapshot_steps_cascade" AFTER DELETE ON "oncemill_snapshot_runs" BEGIN
    DELETE FROM "oncemill_snapshot_steps" WHERE consumer = OLD.consumer AND scope = OLD.scope AND id = OLD.id;
END;

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (8, 1);

-- Messages that no broker has confirmed yet.
CREATE TABLE "oncemill_snapshot_outbox" (
    -- The order within a lane. AUTOINCREMENT never gives one out again.
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at   INTEGER NOT NULL,
    -- A hash of the topic and ordering key, or random if there is no such key.
    lane         TEXT NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    -- A relay has made sure that the lane is in outbox_lanes.
    seen         INTEGER NOT NULL DEFAULT 0,
    -- Of uuid, metadata and payload.
    size         INTEGER NOT NULL DEFAULT 0,
    topic        TEXT NOT NULL,
    last_error   TEXT,
    ordering_key BLOB,
    uuid         BLOB NOT NULL,
    metadata     BLOB NOT NULL,
    payload      BLOB NOT NULL
);

CREATE INDEX "oncemill_snapshot_outbox_fronts" ON "oncemill_snapshot_outbox" (lane, id);
CREATE INDEX "oncemill_snapshot_outbox_arrivals" ON "oncemill_snapshot_outbox" (seen, created_at);

-- The relays' schedule. They look for work here, so the messages that wait
-- behind a refused one cost them nothing.
CREATE TABLE "oncemill_snapshot_outbox_lanes" (
    lane    TEXT NOT NULL PRIMARY KEY,
    topic   TEXT NOT NULL,
    -- The end of the holder's lease, or of the pause after a failure.
    due_at  INTEGER NOT NULL,
    holder  INTEGER,
    failing INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE INDEX "oncemill_snapshot_outbox_lanes_turns" ON "oncemill_snapshot_outbox_lanes" (failing, topic, due_at);

INSERT INTO "oncemill_snapshot_migrations" (version, oldest_code) VALUES (9, 1);

INSERT INTO oncemill_snapshot_consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) VALUES ('billing', '{"kind":"transactions","here":true,"stamp":"2026-12-31T09:40:14.624Z","dialect":"sqlite","database":"app.db","schema":"oncemill_snapshot"}', '[]', 1296000000000, 1798710029018000, 0, NULL, x'', x'');
INSERT INTO oncemill_snapshot_consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) VALUES ('orders', '{"kind":"transactions","here":true,"stamp":"2026-12-31T09:40:14.624Z","dialect":"sqlite","database":"app.db","schema":"oncemill_snapshot"}', '[{"name":"the queue us-east-1/123456789012/orders.fifo","server":"127.0.0.1:41049","seen_at":"2026-12-31T09:40:29.071Z","keys_until":"2027-01-15T09:40:59.071Z"}]', 1296000000000, 1798710029071000, 0, 1798710031121000, x'6f6e2d63616c6c', x'7468652075706772616465');
INSERT INTO oncemill_snapshot_consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) VALUES ('payouts', '{"kind":"transactions","here":true,"stamp":"2026-12-31T09:40:14.624Z","dialect":"sqlite","database":"app.db","schema":"oncemill_snapshot"}', '[]', 1296000000000, 1798710029071000, 0, NULL, x'', x'');
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (113986475963939296, 'billing', 1798710000000000, 120000000, 0, 1, 5, 1798710028993935, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (1267216442065703309, 'payouts', 1798707600000000, 3600000000, 0, 0, 1, NULL, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (1924778455618364726, 'brief', 1798707600000000, 3600000000, 0, 1, 0, 1798710028837036, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (2724482721916014799, 'payouts', 1798710000000000, 120000000, 0, 0, 1, NULL, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (3626958989657253701, 'billing', 1798707600000000, 3600000000, 0, 1, 5, 1798710028993935, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (3657760119813982679, 'orders', 1798710000000000, 120000000, 0, 1, 1, 1798710029081308, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (4220925229968658563, 'brief', 1798710000000000, 120000000, 0, 1, 0, 1798710028837036, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (5506441135372870241, 'events', 1798710000000000, 120000000, 0, 20, 0, 1798710029042775, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (6704046278635096364, 'calls', 1798707600000000, 3600000000, 0, 4, 0, 1798710029039379, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (7454407359134982731, 'api', 1798710000000000, 120000000, 0, 2, 0, 1798710028829707, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (8127397112342926809, 'calls', 1798710000000000, 120000000, 0, 4, 0, 1798710029039379, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (8358661971444588343, 'orders', 1798707600000000, 3600000000, 0, 1, 1, 1798710029081308, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (8543590701572281737, 'events', 1798707600000000, 3600000000, 0, 20, 0, 1798710029042775, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (8828865292403225856, 'api', 1798707600000000, 3600000000, 0, 2, 0, 1798710028829707, 4920923045000000);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (1, x'582af677b5699da7337419c9ab4889097c02dcc3564fcfd349fea95399682049', 1, 'billing', x'', x'6f70656e', 1, x'6f7264657273', x'757569642d6f70656e', 0, x'67726f75702d6f70656e', x'1064656475706c69636174696f6e5f6964046f70656e046e6f74650800ff2722c3a90d0a', x'2348f998744212575d85959674f9607a', NULL, 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 1767323045000000, 1, 0, 1798710028930000, 1798710028933000, NULL, NULL, 'parked', '', '', 0, 0, NULL, 0, 4, NULL, x'6f70656e', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d6f70656e222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, 0, 0, 6860446715154577826);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (2, x'3707b5237f4411f2b74c70fbb926abcc772a9c87dd240a5bceb7a3813452a3e4', 1, 'billing', x'', x'656469746564', 1, x'6f7264657273', x'757569642d656469746564', 0, x'67726f75702d656469746564', x'1064656475706c69636174696f6e5f696406656469746564046e6f74650800ff2722c3a90d0a', x'1fb9f4097256db2d7b1e13aff79cee44', x'3def73f15b56a47bba6777da129db988', 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 1767323045000000, 1, 0, 1798710028936000, 1798710028939000, NULL, NULL, 'parked', '', '', 0, 0, NULL, 0, 15, x'636f72726563746564', x'656469746564', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d656469746564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, 0, 0, 6860446715154577826);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (3, x'4c3f8a9ba883ac96d77b1b8e7f3a79c4b43f43bf2071c80a6370bb3f9c61f1e1', 1, 'billing', x'', x'646973636172646564', 1, x'6f7264657273', x'757569642d646973636172646564', 0, x'67726f75702d646973636172646564', x'1064656475706c69636174696f6e5f696409646973636172646564046e6f74650800ff2722c3a90d0a', x'1fcc4b37141c12bdbd26dde9b38274d3', NULL, 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 1767323045000000, 1, 0, 1798710028946000, 1798710028948000, 1798710028965000, 4920923045000000, 'discarded', '', '', 0, 0, NULL, 0, 9, NULL, x'646973636172646564', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d646973636172646564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, 0, 0, 6860446715154577826);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (4, x'838441eb36cb531d91c51d9ae2bda3581bdfcd9219ca1df6fddbf6d65cf7db3c', 1, 'billing', x'', x'7265706c61796564', 1, x'6f7264657273', x'757569642d7265706c61796564', 0, x'67726f75702d7265706c61796564', x'1064656475706c69636174696f6e5f6964087265706c61796564046e6f74650800ff2722c3a90d0a', x'ae94da4c1a6fabab4512e07bd7f597ad', NULL, 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 1767323045000000, 1, 0, 1798710028952000, 1798710028954000, 1798710028993000, 4920923045000000, 'replayed', '', '', 0, 0, NULL, 1, 8, NULL, x'7265706c61796564', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d7265706c61796564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, 0, 0, 6860446715154577826);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (5, x'5935d554d5cf4836a511076bef35ce0064c3364eb8d8caf6189fde81bf55deeb', 1, 'orders', x'', x'7265747279696e67', 1, x'6f72646572732e6669666f', x'757569642d7265747279696e67', 0, x'6163636f756e74', x'1064656475706c69636174696f6e5f6964087265747279696e67046e6f74650800ff2722c3a90d0a', x'66e11022d98ccacefb7fd99f9eedc2e8', NULL, 1, x'7468652062616e6b20697320646f776e', x'7468652062616e6b20697320646f776e', 1798710029056000, 1, 0, 1798710029090000, 1798710029094000, NULL, NULL, 'parked', '', '', 0, 0, NULL, 0, 8, NULL, x'7265747279696e67', x'7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2266613734373931652d373831632d346666342d613263392d376463376432633137303533222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32392e3035365a227d7d', 0, '', 0, 1767323045000000, 0, 0, 6189757392264258261);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (6, x'16f3c2f8abf8af4f6ee4f37139033612f7efc12cfca78ffcc2a16f013e62d66f', 1, 'payouts', x'', x'7061796f7574', 1, x'7061796f757473', x'757569642d7061796f7574', 0, x'', x'1064656475706c69636174696f6e5f6964067061796f7574046e6f74650800ff2722c3a90d0a', x'04dc4f3db0e1d5ced709482dc7b86ade', NULL, 1, x'64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', x'64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', 1798710029095000, 1, 0, 1798710029095000, 1798710029096000, NULL, NULL, 'parked', '', '', 0, 0, NULL, 0, 6, NULL, x'7061796f7574', x'7b22746f706963223a227061796f757473222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a22222c2273656e745f6174223a22303030312d30312d30315430303a30303a30305a227d7d', 0, '', 0, NULL, 0, 0, 7794655212880377478);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (7, x'997aa3616b91c7ef903ea511ebe85258ddc07d3a83f3a4762adeb2afa08fa1e4', 1, 'orders', x'', x'77616974696e67', 1, x'6f72646572732e6669666f', x'757569642d77616974696e67', 0, x'6163636f756e74', x'1064656475706c69636174696f6e5f69640777616974696e67046e6f74650800ff2722c3a90d0a', x'80cfa3e7f28dde4df64436b652230aff', NULL, 0, x'', x'', 1798710029057000, 1, 0, 1798710030106000, 1798710030106000, NULL, NULL, 'parked', 'held-back', '', 0, 0, NULL, 0, 7, NULL, x'77616974696e67', x'7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2230313862613334392d366633332d343265632d383165312d646563353263396661636239222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32392e3035375a227d7d', 0, '', 0, NULL, 0, 1, -6470881574174353554);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) VALUES (8, x'a8aed538cdc1ca48cb110437a9c3c44f25a1114149eb86956294288d6ba7f31d', 1, 'orders', x'', x'756e77616e746564', 1, x'6f72646572732e6669666f', x'757569642d756e77616e746564', 0, x'6163636f756e74', x'1064656475706c69636174696f6e5f696408756e77616e746564046e6f74650800ff2722c3a90d0a', x'7ab0a2f0971b8100357344c496ce4cca', NULL, 0, x'', x'', 1798710029059000, 1, 0, 1798710030112000, 1798710030112000, 1798710031130000, 4920923045000000, 'discarded', '', '', 0, 0, NULL, 0, 8, NULL, x'756e77616e746564', x'7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2232383661653038362d376563652d343335322d383564322d363637363064316233326334222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32392e3035395a227d7d', 0, '', 0, NULL, 0, 0, -6470881574174353554);
INSERT INTO oncemill_snapshot_failures (consumer, scope, id, attempts, crashes, last_count, first_error, first_failed_at, expires_at) VALUES ('billing', x'', x'63393836333237622d646664652d383437312d383738362d633464633631623430346531', 1, 0, 3452665729456753132, x'74727920616761696e', 1798710029031000, 4920923045000000);
INSERT INTO oncemill_snapshot_lease_prune_marks (consumer, pruned_through) VALUES ('brief', 1798710028895000);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028845000, NULL, 4920923045000000, 3153600000000000, 0, 'T476YPYIHEDPANU3EQBYWX7COF', 'events', x'00ff2722c3a90d0a', x'00ff2722c3a90d0a', x'0adf2130304d2c88ed00e400f34801be', x'4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028849000, NULL, 4920923045000000, 3153600000000000, 0, 'NTTYCFNWBIHB535JTPEJKHDPWV', 'events', x'00ff2722c3a90d0a', x'686561646572', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028851000, NULL, 4920923045000000, 3153600000000000, 0, 'QHNP4LMD2LWZZQLXK5HQEHDNRA', 'events', x'00ff2722c3a90d0a', x'39303037313939323534373430393933', x'fde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028854000, NULL, 4920923045000000, 3153600000000000, 0, 'CFEUDNLTVLDIIEXXRDLNVISBOR', 'events', x'00ff2722c3a90d0a', x'353a2f73686f70363a62696e617279', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028857000, NULL, 4920923045000000, 3153600000000000, 0, 'Y3UWI56LIAYRZ7C5E3SWBN5H2J', 'events', x'00ff2722c3a90d0a', x'353a2f73686f7031303a73747275637475726564', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028860000, NULL, 4920923045000000, 3153600000000000, 0, '2OKMYCAO3AJROEKWE3CKLAS3MA', 'events', x'00ff2722c3a90d0a', x'736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028863000, NULL, 4920923045000000, 3153600000000000, 0, 'P4X3NSXJGQEPFSWQBV524GXGTX', 'events', x'00ff2722c3a90d0a', x'696e2d736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028865000, NULL, 4920923045000000, 3153600000000000, 0, '4VU2W6NWPIERLRMWP2ZDX3YLHZ', 'events', x'00ff2722c3a90d0a', x'6576656e74627269646765', x'2bfd14f43d17fc7cea24e0917a8879b42bfd14f43d17fc7c0000000000000000268ad70eb5bc4737', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028868000, NULL, 4920923045000000, 3153600000000000, 0, 'UGEQ5UQNYTF6BD3RD4AME3GSNZ', 'events', x'00ff2722c3a90d0a', x'75756964', x'a116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028871000, NULL, 4920923045000000, 3153600000000000, 0, '2OMGXUME6J6AVHY7WE4VYNPKIT', 'events', x'00ff2722c3a90d0a', x'676f6f676c65', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028873000, NULL, 4920923045000000, 3153600000000000, 0, 'RYYO2C6CB45TG2DP7A3WUI5J5Z', 'events', x'00ff2722c3a90d0a', x'6e616d6564', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028876000, NULL, 4920923045000000, 3153600000000000, 0, 'HPA3HR3LFGV3PFQEGQUV4QFQDI', 'events', x'00ff2722c3a90d0a', x'313a6f313a32', x'd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028879000, NULL, 4920923045000000, 3153600000000000, 0, 'NZJNRLFKANC6CVCDKTAMWOUE77', 'events', x'00ff2722c3a90d0a', x'32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028882000, NULL, 4920923045000000, 3153600000000000, 0, 'NOKX5TJT6TGJWJNKREKNTMAOLX', 'api', x'75736572', x'63726561746564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028884000, NULL, 4920923045000000, 3153600000000000, 0, 'JPQ44YRZZ2W5BAZENDKF6SKS2E', 'api', x'75736572', x'6465636c696e6564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028887000, NULL, 4920923045000000, 3153600000000000, 0, '3K2QMJ7IJEMIEKUF3DAV7P4BB4', 'calls', x'', x'70616964', NULL, x'56353030');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028889000, NULL, 4920923045000000, 3153600000000000, 0, 'JYEUIY6RBRP6BXFHAI5JESAZOI', 'calls', x'', x'6465636c696e6564', NULL, x'4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) VALUES (1798710028906000, 1798710028908000, NULL, 3153600000000000, 1, 'E5ZKYFGMVTC6BNY2YGTQAVGAWA', 'calls', x'', x'68656c64', NULL, NULL);
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (1, 2, 1798710028963000, 'edit', x'6f6e2d63616c6c', x'');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (2, 3, 1798710028965000, 'discarded', x'6f6e2d63616c6c', x'726566756e646564');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (3, 4, 1798710028985000, 'replay', x'6f6e2d63616c6c', x'');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (4, 4, 1798710028993000, 'replayed', x'776f726b65722037514752364d544a47454f333443474e4a565234535132595041', x'');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (5, 8, 1798710031130000, 'discarded', x'6f6e2d63616c6c', x'');
INSERT INTO oncemill_snapshot_operations (id, runner, started_at, expires_at, ended, stop_by, report, subjects) VALUES ('SNAPSHOT', 5203947581910570661, 1798710031128000, 4920923045000000, 1, x'', x'7b226b696e64223a2264697363617264222c226163746f72223a226f6e2d63616c6c222c227175657279223a22636f6e73756d65723d6f72646572735c753030323669643d385c75303032366f7065726174696f6e3d534e415053484f54222c22707265766965776564223a312c22636f756e7473223a5b7b226f7574636f6d65223a22646973636172646564222c226c657474657273223a317d5d7d', NULL);
INSERT INTO oncemill_snapshot_outbox (id, created_at, lane, attempts, seen, size, topic, last_error, ordering_key, uuid, metadata, payload) VALUES (1, 1798710029038000, '6dfccc6de5217720c42193c416ce4d98', 0, 0, 83, 'charges', NULL, x'6163636f756e74', x'757569642d6669727374', x'165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a', x'6669727374');
INSERT INTO oncemill_snapshot_outbox (id, created_at, lane, attempts, seen, size, topic, last_error, ordering_key, uuid, metadata, payload) VALUES (2, 1798710029040000, '6dfccc6de5217720c42193c416ce4d98', 0, 0, 86, 'charges', NULL, x'6163636f756e74', x'757569642d7365636f6e64', x'165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a', x'7365636f6e64');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028802000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'00ff2722c3a90d0a', x'0adf2130304d2c88ed00e400f34801be', x'4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028805000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'686561646572', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028808000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'39303037313939323534373430393933', x'fde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028810000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'353a2f73686f70363a62696e617279', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028812000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'353a2f73686f7031303a73747275637475726564', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028814000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028816000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'696e2d736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028818000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'6576656e74627269646765', x'2bfd14f43d17fc7cea24e0917a8879b42bfd14f43d17fc7c0000000000000000268ad70eb5bc4737', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028820000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'75756964', x'a116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028821000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'676f6f676c65', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028823000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'6e616d6564', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028825000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'313a6f313a32', x'd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028827000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028828000, 4920923045000000, 'api', x'75736572', x'63726561746564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028831000, 4920923045000000, 'api', x'75736572', x'6465636c696e6564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028833000, 4920923045000000, 'calls', x'', x'70616964', NULL, x'56353030');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028835000, 4920923045000000, 'calls', x'', x'6465636c696e6564', NULL, x'4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710028992000, 4920923045000000, 'billing', x'', x'7265706c61796564', x'ae94da4c1a6fabab4512e07bd7f597ad', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029038000, 4920923045000000, 'calls', x'', x'7075626c6973682d6669727374', NULL, x'5674727565');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029040000, 4920923045000000, 'calls', x'', x'7075626c6973682d7365636f6e64', NULL, x'5674727565');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029041000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'7479706564', x'06c264c46ad5ada9493abd3aa2383fb206c264c46ad5ada90000000000000000fb81b961af456e5e', x'4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029043000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'636f6d7061726564', x'8164b39fcc34c4cbef66fbbd458d9a9e8164b39fcc34c4cb6b86b273ff34fce1', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029044000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'343a50616964313a37', x'a3c90e3b7448d23d9eacebd0ebf15caea3c90e3b7448d23d0000000000000000fb81b961af456e5e', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029046000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'313a62313a6b333a507574323a3041', x'76783c4e98c8e86efda2f54678b1247e', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029047000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'313a62313a6f31353a4f424a4543545f46494e414c495a45313a37', x'e3b0c44298fc1c149afbf4c8996fb924e3b0c44298fc1c140000000000000000a446a3f12cef6bc4', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029049000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'353a2f73686f70343a616d7170', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029050000, 4920923045000000, 'events', x'00ff2722c3a90d0a', x'627573', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710029080000, 4920923045000000, 'orders', x'', x'6170706c696564', x'b4267ce93cbba4e415504feb895f662d', NULL);
INSERT INTO oncemill_snapshot_prune_marks (consumer, pruned_through) VALUES ('brief', 1798710028836000);
INSERT INTO oncemill_snapshot_runs (processed_at, lapses_at, expires_at, safe_until, inherited, token, consumer, scope, id, fingerprint) VALUES (1798710029083000, 1798710029089000, 4920923045000000, NULL, 0, '', 'payouts', x'', x'7061796f7574', x'04dc4f3db0e1d5ced709482dc7b86ade');
INSERT INTO oncemill_snapshot_steps (recorded_at, safe_until, hold, consumer, scope, id, name, result) VALUES (1798710029085000, 1798796429083000, 0, 'payouts', x'', x'7061796f7574', 'reserve', x'2261353464653461332d643535612d386139392d623064302d62306435623166336264613122');
INSERT INTO oncemill_snapshot_steps (recorded_at, safe_until, hold, consumer, scope, id, name, result) VALUES (1798710029087000, 1798796429083000, 1, 'payouts', x'', x'7061796f7574', 'pay', NULL);
INSERT INTO oncemill_snapshot_troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) VALUES (4956960560838477061, 'billing', 1798710028929648, 1798710029030588, x'74727920616761696e', NULL, x'', 1798710029037000, 4920923045000000);
INSERT INTO oncemill_snapshot_troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) VALUES (6094598029363039071, 'payouts', 1798710029091694, 1798710029091694, x'64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', NULL, x'', 1798710031120000, 4920923045000000);
INSERT INTO oncemill_snapshot_troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) VALUES (7119134362291018001, 'orders', 1798710029089299, 1798710029089299, x'7468652062616e6b20697320646f776e', NULL, x'', 1798710031120000, 4920923045000000);
