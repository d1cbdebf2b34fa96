DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'oncemill_snapshot') THEN
        CREATE SCHEMA "oncemill_snapshot";
    END IF;
END $$;

CREATE TABLE "oncemill_snapshot".migrations (
    version     integer PRIMARY KEY,
    -- Code whose newest migration is older than this cannot use the schema.
    oldest_code integer NOT NULL,
    applied_at  timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE "oncemill_snapshot".processed_events (
    processed_at timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,
    consumer     text COLLATE "C" NOT NULL,
    scope        bytea NOT NULL,
    id           bytea NOT NULL,
    fingerprint  bytea,
    result       bytea,
    PRIMARY KEY (consumer, scope, id)
);

CREATE INDEX ON "oncemill_snapshot".processed_events (expires_at);

CREATE TABLE "oncemill_snapshot".prune_marks (
    consumer       text COLLATE "C" PRIMARY KEY,
    pruned_through timestamptz NOT NULL
);

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (1, 1);

-- Failed attempts at events that are not parked.
CREATE TABLE "oncemill_snapshot".failures (
    consumer        text COLLATE "C" NOT NULL,
    scope           bytea NOT NULL,
    id              bytea NOT NULL,
    attempts        integer NOT NULL,
    -- Runs that began with the message alone in its process, and never ended.
    crashes         integer NOT NULL,
    -- Names the latest addition to either count, so that repeating it adds nothing.
    last_count      bigint NOT NULL,
    first_error     bytea,
    first_failed_at timestamptz NOT NULL,
    expires_at      timestamptz NOT NULL,
    PRIMARY KEY (consumer, scope, id)
);

CREATE INDEX failures_expiry ON "oncemill_snapshot".failures (expires_at);

CREATE TABLE "oncemill_snapshot".dead_letters (
    letter             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Equal for copies of one event, which share a letter while it is open.
    digest             bytea NOT NULL,
    copies             bigint NOT NULL DEFAULT 1,

    consumer           text COLLATE "C" NOT NULL,
    scope              bytea NOT NULL,
    id                 bytea NOT NULL, -- empty if there is no key
    key_confirmed      boolean NOT NULL,

    source             bytea NOT NULL,
    uuid               bytea NOT NULL,
    uuid_changed       boolean NOT NULL,
    ordering_key       bytea NOT NULL,
    metadata           bytea NOT NULL,
    fingerprint        bytea NOT NULL,
    edited_fingerprint bytea,

    attempts           integer NOT NULL,
    first_error        bytea NOT NULL,
    last_error         bytea NOT NULL,

    sent_at            timestamptz NOT NULL, -- unless sent_known, the event may be older
    sent_known         boolean NOT NULL,
    sent_slack         bigint NOT NULL DEFAULT 0, -- the microseconds by which it may be older even so
    first_failed_at    timestamptz NOT NULL,
    parked_at          timestamptz NOT NULL,
    closed_at          timestamptz,
    expires_at         timestamptz,

    state              text NOT NULL DEFAULT 'parked',
    -- How the latest replay ended, if it left the letter open.
    outcome            text NOT NULL DEFAULT '',
    reason             text NOT NULL DEFAULT '',
    -- The replay that is asked for, and the worker that has taken it up.
    forced             boolean NOT NULL DEFAULT false,
    new_key            boolean NOT NULL DEFAULT false,
    claimed_by         text,
    claims             integer NOT NULL DEFAULT 0,

    size               bigint NOT NULL, -- of both payloads
    edited_payload     bytea,
    payload            bytea NOT NULL
);

CREATE UNIQUE INDEX dead_letters_digest ON "oncemill_snapshot".dead_letters (digest) WHERE closed_at IS NULL;
CREATE INDEX dead_letters_key ON "oncemill_snapshot".dead_letters (consumer, scope, id) WHERE closed_at IS NULL;
CREATE INDEX dead_letters_open ON "oncemill_snapshot".dead_letters (sent_at, letter) WHERE closed_at IS NULL;
CREATE INDEX dead_letters_closed ON "oncemill_snapshot".dead_letters (sent_at, letter) WHERE closed_at IS NOT NULL;
CREATE INDEX dead_letters_group ON "oncemill_snapshot".dead_letters (consumer, ordering_key) WHERE closed_at IS NULL AND length(ordering_key) > 0;
CREATE INDEX dead_letters_marked ON "oncemill_snapshot".dead_letters (consumer, ordering_key, sent_at, letter) WHERE state = 'marked';
CREATE INDEX dead_letters_owed ON "oncemill_snapshot".dead_letters (consumer, ordering_key, sent_at, letter)
    WHERE outcome IN ('failed', 'held-back', 'not-run');
CREATE INDEX dead_letters_expiry ON "oncemill_snapshot".dead_letters (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE "oncemill_snapshot".letter_history (
    entry  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    letter bigint NOT NULL REFERENCES "oncemill_snapshot".dead_letters ON DELETE CASCADE,
    at     timestamptz NOT NULL,
    action text NOT NULL,
    actor  bytea NOT NULL,
    detail bytea NOT NULL
);

CREATE INDEX letter_history_letter ON "oncemill_snapshot".letter_history (letter);

-- Workers that are running. Each renews its rows before they expire.
CREATE TABLE "oncemill_snapshot".workers (
    worker     text NOT NULL,
    consumer   text COLLATE "C" NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (worker, consumer)
);

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (2, 1);

-- Messages that no broker has confirmed yet.
CREATE TABLE "oncemill_snapshot".outbox (
    -- The order within a lane. Its sequence must keep CACHE 1.
    id           bigint GENERATED BY DEFAULT AS IDENTITY,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- A hash of the topic and ordering key, or random if there is no such key.
    lane         uuid NOT NULL,
    attempts     integer NOT NULL DEFAULT 0,
    -- The id is to be replaced at the commit. A restored row keeps its own.
    provisional  boolean NOT NULL DEFAULT false,
    -- A relay has made sure that the lane is in outbox_lanes.
    seen         boolean NOT NULL DEFAULT false,
    topic        text NOT NULL,
    ordering_key bytea,
    uuid         bytea NOT NULL,
    metadata     bytea NOT NULL,
    payload      bytea NOT NULL,
    last_error   text,
    PRIMARY KEY (lane, id)
);

CREATE INDEX ON "oncemill_snapshot".outbox (seen, created_at);

-- The relays' schedule. They look for work here, so the messages that wait
-- behind a refused one cost them nothing.
CREATE TABLE "oncemill_snapshot".outbox_lanes (
    lane    uuid PRIMARY KEY,
    -- The end of the holder's lease, or of the pause after a failure.
    due_at  timestamptz NOT NULL,
    holder  bigint,
    failing boolean NOT NULL DEFAULT false
);

CREATE INDEX ON "oncemill_snapshot".outbox_lanes (failing, due_at);

-- Transactions can insert in one order and commit in another. Numbering at the
-- commit, when a transaction has all its locks, gives the order of their
-- effects without making one wait for another. Going by ctid reads no other
-- row, which would make serializable transactions conflict.
CREATE FUNCTION "oncemill_snapshot".outbox_number() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE "oncemill_snapshot".outbox SET id = DEFAULT, provisional = false WHERE ctid = NEW.ctid;
    RETURN NULL;
END
$$;

CREATE CONSTRAINT TRIGGER number_at_commit AFTER INSERT ON "oncemill_snapshot".outbox
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.provisional)
EXECUTE FUNCTION "oncemill_snapshot".outbox_number();

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (3, 1);

-- Keys of the leased stores. They are apart from processed_events, so that a
-- handler can take a lease under its message's own key.
CREATE TABLE "oncemill_snapshot".leases (
    processed_at timestamptz NOT NULL,
    -- The end of the lease, or NULL once the key is done.
    lapses_at    timestamptz,
    -- NULL while a key with hold is not done.
    expires_at   timestamptz,
    retention_us bigint NOT NULL,
    hold         boolean NOT NULL,
    -- The latest owner's, or empty if a person settled the key.
    token        text NOT NULL,
    consumer     text COLLATE "C" NOT NULL,
    scope        bytea NOT NULL,
    id           bytea NOT NULL,
    fingerprint  bytea,
    result       bytea,
    PRIMARY KEY (consumer, scope, id)
);

CREATE INDEX ON "oncemill_snapshot".leases (expires_at);

CREATE TABLE "oncemill_snapshot".lease_prune_marks (
    consumer       text COLLATE "C" PRIMARY KEY,
    pruned_through timestamptz NOT NULL
);

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (4, 1);

ALTER TABLE "oncemill_snapshot".dead_letters
    -- What the message's context said of it, as JSON, or NULL if that is unknown.
    ADD COLUMN arrival      bytea,
    -- While a letter is marked: its replay, that replay's worker, and its limit, unless 0.
    ADD COLUMN replay       bigint NOT NULL DEFAULT 0,
    ADD COLUMN handed_to    text NOT NULL DEFAULT '',
    ADD COLUMN max_failures bigint NOT NULL DEFAULT 0;

CREATE INDEX dead_letters_due ON "oncemill_snapshot".dead_letters (consumer, sent_at, letter) WHERE state = 'marked';
CREATE INDEX dead_letters_event ON "oncemill_snapshot".dead_letters (id, letter);

-- Replays and other changes to many letters, as the console that runs each reports them.
CREATE TABLE "oncemill_snapshot".operations (
    id         text NOT NULL PRIMARY KEY,
    runner     bigint NOT NULL, -- a random number, by which the console that began it knows so
    started_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL, -- 30 days after its last report
    ended      boolean NOT NULL,
    stop_by    bytea NOT NULL, -- empty unless someone has asked it to stop
    report     bytea NOT NULL, -- JSON
    subjects   bytea -- its letters, until it ends
);

CREATE INDEX operations_newest ON "oncemill_snapshot".operations (started_at);
CREATE INDEX operations_expiry ON "oncemill_snapshot".operations (expires_at);

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (5, 1);

-- What Workers have said of their consumers.
CREATE TABLE "oncemill_snapshot".consumers (
    consumer     text COLLATE "C" NOT NULL PRIMARY KEY,
    -- Where its keys are, and the queues that it reads or has read, as JSON.
    place        text NOT NULL,
    queues       text NOT NULL,
    retention_us bigint NOT NULL,
    seen_at      timestamptz NOT NULL,
    retired      boolean NOT NULL,
    -- NULL unless a person has paused it.
    paused_at    timestamptz,
    paused_by    bytea,
    paused_why   bytea
);

-- What one process has counted for a consumer in one span of time. Only that process writes
-- the row, and it writes totals, so a write waits for nobody and can be repeated.
CREATE TABLE "oncemill_snapshot".counts (
    id           bigint PRIMARY KEY,
    consumer     text COLLATE "C" NOT NULL,
    starts_at    timestamptz NOT NULL,
    width_us     bigint NOT NULL,
    -- A Worker has counted for a store that it cannot see into, and that may have counted too.
    echo         boolean NOT NULL,
    processed    bigint NOT NULL,
    failed       bigint NOT NULL,
    processed_at timestamptz,
    expires_at   timestamptz NOT NULL
);

CREATE INDEX counts_expiry ON "oncemill_snapshot".counts (expires_at);

-- What has lately gone wrong for a consumer in one process.
CREATE TABLE "oncemill_snapshot".troubles (
    id             bigint PRIMARY KEY,
    consumer       text COLLATE "C" NOT NULL,
    failing_since  timestamptz,
    failed_at      timestamptz,
    failure        bytea NOT NULL,
    hindered_since timestamptz,
    hindrance      bytea NOT NULL,
    seen_at        timestamptz NOT NULL,
    expires_at     timestamptz NOT NULL
);

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (6, 1);

-- A letter in the state 'parked' needs no person while it has a due time, or waits.
ALTER TABLE "oncemill_snapshot".dead_letters
    -- When it is tried again by itself. A firm time is the handler's own, and is never brought forward.
    ADD COLUMN due_at timestamptz,
    ADD COLUMN firm   boolean NOT NULL DEFAULT false,
    -- It has not run, and does once it is the first open letter of its ordering key.
    ADD COLUMN waits  boolean NOT NULL DEFAULT false;

CREATE INDEX dead_letters_retrying ON "oncemill_snapshot".dead_letters (consumer, due_at) WHERE state = 'parked' AND due_at IS NOT NULL;
CREATE INDEX dead_letters_untimed ON "oncemill_snapshot".dead_letters (consumer, waits, parked_at) WHERE state = 'parked' AND due_at IS NULL;

DROP INDEX "oncemill_snapshot".dead_letters_group;
CREATE INDEX dead_letters_line ON "oncemill_snapshot".dead_letters (consumer, ordering_key, sent_at, letter)
    WHERE closed_at IS NULL AND length(ordering_key) > 0;

-- A hash of what last_error folds to, or 0 until that has been worked out.
ALTER TABLE "oncemill_snapshot".dead_letters ADD COLUMN cause bigint NOT NULL DEFAULT 0;
CREATE INDEX dead_letters_causes ON "oncemill_snapshot".dead_letters (cause, consumer) INCLUDE (state, due_at, waits, parked_at, letter) WHERE closed_at IS NULL;
CREATE INDEX dead_letters_by_cause ON "oncemill_snapshot".dead_letters (cause, sent_at, letter) WHERE closed_at IS NULL;

-- A cause never outlives its error, whoever changes that.
CREATE FUNCTION "oncemill_snapshot".unfile_cause() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.cause := 0;
    RETURN NEW;
END
$$;

CREATE TRIGGER unfile_cause BEFORE UPDATE OF last_error ON "oncemill_snapshot".dead_letters
FOR EACH ROW WHEN (NEW.last_error <> OLD.last_error) EXECUTE FUNCTION "oncemill_snapshot".unfile_cause();

-- Relays take the lanes of each topic in turn. Those of v1 leave the column empty.
ALTER TABLE "oncemill_snapshot".outbox_lanes ADD COLUMN topic text NOT NULL DEFAULT '';
DROP INDEX "oncemill_snapshot".outbox_lanes_failing_due_at_idx;
CREATE INDEX outbox_lanes_turns ON "oncemill_snapshot".outbox_lanes (failing, topic, due_at);

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (7, 1);

-- Keys that are being worked on in steps. A row goes when its key commits.
CREATE TABLE "oncemill_snapshot".runs (
    -- When its first owner began.
    processed_at timestamptz NOT NULL,
    lapses_at    timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,
    -- Until when a step that an owner began, and did not record, can safely run again.
    -- NULL if every owner has said which steps it began.
    safe_until   timestamptz,
    -- Whether that was set before the latest owner came.
    inherited    boolean NOT NULL,
    -- The owner's, or empty.
    token        text NOT NULL,
    consumer     text COLLATE "C" NOT NULL,
    scope        bytea NOT NULL,
    id           bytea NOT NULL,
    fingerprint  bytea,
    PRIMARY KEY (consumer, scope, id)
);

CREATE INDEX runs_expiry ON "oncemill_snapshot".runs (expires_at);

CREATE TABLE "oncemill_snapshot".steps (
    recorded_at timestamptz NOT NULL,
    -- NULL if a person has settled it.
    safe_until  timestamptz,
    hold        boolean NOT NULL,
    consumer    text COLLATE "C" NOT NULL,
    scope       bytea NOT NULL,
    id          bytea NOT NULL,
    name        text COLLATE "C" NOT NULL,
    -- JSON, or NULL if the step has none.
    result      bytea,
    PRIMARY KEY (consumer, scope, id, name),
    FOREIGN KEY (consumer, scope, id) REFERENCES "oncemill_snapshot".runs ON DELETE CASCADE
);

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (8, 1);

-- SQLite gets its outbox. This keeps PostgreSQL's versions in step.

INSERT INTO "oncemill_snapshot".migrations (version, oldest_code) VALUES (9, 1);

INSERT INTO oncemill_snapshot.consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) OVERRIDING SYSTEM VALUE VALUES ('billing', '{"kind":"transactions","here":true,"stamp":"2026-12-31T09:40:25.580532Z","dialect":"postgres","database":"postgres","schema":"oncemill_snapshot"}', '[]', 1296000000000, '2026-12-31T09:40:26.4547Z', false, NULL, '\x', '\x');
INSERT INTO oncemill_snapshot.consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) OVERRIDING SYSTEM VALUE VALUES ('payouts', '{"kind":"transactions","here":true,"stamp":"2026-12-31T09:40:25.580532Z","dialect":"postgres","database":"postgres","schema":"oncemill_snapshot"}', '[]', 1296000000000, '2026-12-31T09:40:26.590779Z', false, NULL, '\x', '\x');
INSERT INTO oncemill_snapshot.consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) OVERRIDING SYSTEM VALUE VALUES ('orders', '{"kind":"transactions","here":true,"stamp":"2026-12-31T09:40:25.580532Z","dialect":"postgres","database":"postgres","schema":"oncemill_snapshot"}', '[{"name":"the queue us-east-1/123456789012/orders.fifo","server":"127.0.0.1:33395","seen_at":"2026-12-31T09:40:26.590779Z","keys_until":"2027-01-15T09:40:56.590779Z"}]', 1296000000000, '2026-12-31T09:40:26.590779Z', false, '2026-12-31T09:40:28.686927Z', '\x6f6e2d63616c6c', '\x7468652075706772616465');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (2160096460193565599, 'api', '2026-12-31T09:40:00Z', 120000000, false, 2, 0, '2026-12-31T09:40:25.827712Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (6181192985917161113, 'api', '2026-12-31T09:00:00Z', 3600000000, false, 2, 0, '2026-12-31T09:40:25.827712Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (3313218526954378092, 'brief', '2026-12-31T09:40:00Z', 120000000, false, 1, 0, '2026-12-31T09:40:25.861478Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (2821542254643870522, 'brief', '2026-12-31T09:00:00Z', 3600000000, false, 1, 0, '2026-12-31T09:40:25.861478Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (5294826511535351510, 'billing', '2026-12-31T09:40:00Z', 120000000, false, 1, 5, '2026-12-31T09:40:26.353108Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (7431731014729615692, 'billing', '2026-12-31T09:00:00Z', 3600000000, false, 1, 5, '2026-12-31T09:40:26.353108Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (5712138468028319408, 'orders', '2026-12-31T09:40:00Z', 120000000, false, 1, 1, '2026-12-31T09:40:26.619846Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (4154464522502268934, 'orders', '2026-12-31T09:00:00Z', 3600000000, false, 1, 1, '2026-12-31T09:40:26.619846Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (487497520628857507, 'payouts', '2026-12-31T09:40:00Z', 120000000, false, 0, 1, NULL, '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (6822945205411521158, 'payouts', '2026-12-31T09:00:00Z', 3600000000, false, 0, 1, NULL, '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (6680185389522755934, 'events', '2026-12-31T09:40:00Z', 120000000, false, 20, 0, '2026-12-31T09:40:26.521789Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (1116543872621934310, 'events', '2026-12-31T09:00:00Z', 3600000000, false, 20, 0, '2026-12-31T09:40:26.521789Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (5017912744003480208, 'calls', '2026-12-31T09:40:00Z', 120000000, false, 4, 0, '2026-12-31T09:40:26.514383Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (2017056249786968079, 'calls', '2026-12-31T09:00:00Z', 3600000000, false, 4, 0, '2026-12-31T09:40:26.514383Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (1, '\x582af677b5699da7337419c9ab4889097c02dcc3564fcfd349fea95399682049', 1, 'billing', '\x', '\x6f70656e', true, '\x6f7264657273', '\x757569642d6f70656e', false, '\x67726f75702d6f70656e', '\x1064656475706c69636174696f6e5f6964046f70656e046e6f74650800ff2722c3a90d0a', '\x2348f998744212575d85959674f9607a', NULL, 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, 0, '2026-12-31T09:40:26.138613Z', '2026-12-31T09:40:26.155283Z', NULL, NULL, 'parked', '', '', false, false, NULL, 0, 4, NULL, '\x6f70656e', '\x7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d6f70656e222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, false, false, 6860446715154577826);
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (2, '\x3707b5237f4411f2b74c70fbb926abcc772a9c87dd240a5bceb7a3813452a3e4', 1, 'billing', '\x', '\x656469746564', true, '\x6f7264657273', '\x757569642d656469746564', false, '\x67726f75702d656469746564', '\x1064656475706c69636174696f6e5f696406656469746564046e6f74650800ff2722c3a90d0a', '\x1fb9f4097256db2d7b1e13aff79cee44', '\x3def73f15b56a47bba6777da129db988', 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, 0, '2026-12-31T09:40:26.171351Z', '2026-12-31T09:40:26.178554Z', NULL, NULL, 'parked', '', '', false, false, NULL, 0, 15, '\x636f72726563746564', '\x656469746564', '\x7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d656469746564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, false, false, 6860446715154577826);
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (3, '\x4c3f8a9ba883ac96d77b1b8e7f3a79c4b43f43bf2071c80a6370bb3f9c61f1e1', 1, 'billing', '\x', '\x646973636172646564', true, '\x6f7264657273', '\x757569642d646973636172646564', false, '\x67726f75702d646973636172646564', '\x1064656475706c69636174696f6e5f696409646973636172646564046e6f74650800ff2722c3a90d0a', '\x1fcc4b37141c12bdbd26dde9b38274d3', NULL, 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, 0, '2026-12-31T09:40:26.191891Z', '2026-12-31T09:40:26.193451Z', '2026-12-31T09:40:26.237184Z', '2125-12-09T03:04:05Z', 'discarded', '', '', false, false, NULL, 0, 9, NULL, '\x646973636172646564', '\x7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d646973636172646564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, false, false, 6860446715154577826);
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (4, '\x838441eb36cb531d91c51d9ae2bda3581bdfcd9219ca1df6fddbf6d65cf7db3c', 1, 'billing', '\x', '\x7265706c61796564', true, '\x6f7264657273', '\x757569642d7265706c61796564', false, '\x67726f75702d7265706c61796564', '\x1064656475706c69636174696f6e5f6964087265706c61796564046e6f74650800ff2722c3a90d0a', '\xae94da4c1a6fabab4512e07bd7f597ad', NULL, 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, 0, '2026-12-31T09:40:26.19718Z', '2026-12-31T09:40:26.198807Z', '2026-12-31T09:40:26.341542Z', '2125-12-09T03:04:05Z', 'replayed', '', '', false, false, NULL, 1, 8, NULL, '\x7265706c61796564', '\x7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d7265706c61796564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', 0, '', 0, NULL, false, false, 6860446715154577826);
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (5, '\x16f3c2f8abf8af4f6ee4f37139033612f7efc12cfca78ffcc2a16f013e62d66f', 1, 'payouts', '\x', '\x7061796f7574', true, '\x7061796f757473', '\x757569642d7061796f7574', false, '\x', '\x1064656475706c69636174696f6e5f6964067061796f7574046e6f74650800ff2722c3a90d0a', '\x04dc4f3db0e1d5ced709482dc7b86ade', NULL, 1, '\x64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', '\x64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', '2026-12-31T09:40:26.639584Z', true, 0, '2026-12-31T09:40:26.639584Z', '2026-12-31T09:40:26.655022Z', NULL, NULL, 'parked', '', '', false, false, NULL, 0, 6, NULL, '\x7061796f7574', '\x7b22746f706963223a227061796f757473222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a22222c2273656e745f6174223a22303030312d30312d30315430303a30303a30305a227d7d', 0, '', 0, NULL, false, false, 7794655212880377478);
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (6, '\x5935d554d5cf4836a511076bef35ce0064c3364eb8d8caf6189fde81bf55deeb', 1, 'orders', '\x', '\x7265747279696e67', true, '\x6f72646572732e6669666f', '\x757569642d7265747279696e67', false, '\x6163636f756e74', '\x1064656475706c69636174696f6e5f6964087265747279696e67046e6f74650800ff2722c3a90d0a', '\x66e11022d98ccacefb7fd99f9eedc2e8', NULL, 1, '\x7468652062616e6b20697320646f776e', '\x7468652062616e6b20697320646f776e', '2026-12-31T09:40:26.552Z', true, 0, '2026-12-31T09:40:26.640398Z', '2026-12-31T09:40:26.655278Z', NULL, NULL, 'parked', '', '', false, false, NULL, 0, 8, NULL, '\x7265747279696e67', '\x7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2238313236303538372d626664622d343636632d616264392d323732363231323435373761222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32362e3535325a227d7d', 0, '', 0, '2026-01-02T03:04:05Z', false, false, 6189757392264258261);
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (7, '\x997aa3616b91c7ef903ea511ebe85258ddc07d3a83f3a4762adeb2afa08fa1e4', 1, 'orders', '\x', '\x77616974696e67', true, '\x6f72646572732e6669666f', '\x757569642d77616974696e67', false, '\x6163636f756e74', '\x1064656475706c69636174696f6e5f69640777616974696e67046e6f74650800ff2722c3a90d0a', '\x80cfa3e7f28dde4df64436b652230aff', NULL, 0, '\x', '\x', '2026-12-31T09:40:26.555Z', true, 0, '2026-12-31T09:40:27.673713Z', '2026-12-31T09:40:27.673713Z', NULL, NULL, 'parked', 'held-back', '', false, false, NULL, 0, 7, NULL, '\x77616974696e67', '\x7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2231646362616164642d613335312d346461332d393838342d326535356261373831666134222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32362e3535355a227d7d', 0, '', 0, NULL, false, true, -6470881574174353554);
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload, arrival, replay, handed_to, max_failures, due_at, firm, waits, cause) OVERRIDING SYSTEM VALUE VALUES (8, '\xa8aed538cdc1ca48cb110437a9c3c44f25a1114149eb86956294288d6ba7f31d', 1, 'orders', '\x', '\x756e77616e746564', true, '\x6f72646572732e6669666f', '\x757569642d756e77616e746564', false, '\x6163636f756e74', '\x1064656475706c69636174696f6e5f696408756e77616e746564046e6f74650800ff2722c3a90d0a', '\x7ab0a2f0971b8100357344c496ce4cca', NULL, 0, '\x', '\x', '2026-12-31T09:40:26.561Z', true, 0, '2026-12-31T09:40:27.683242Z', '2026-12-31T09:40:27.683242Z', '2026-12-31T09:40:28.697775Z', '2125-12-09T03:04:05Z', 'discarded', '', '', false, false, NULL, 0, 8, NULL, '\x756e77616e746564', '\x7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2266613033636665612d346364332d343732362d613166622d323632656234366233613431222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32362e3536315a227d7d', 0, '', 0, NULL, false, false, -6470881574174353554);
INSERT INTO oncemill_snapshot.failures (consumer, scope, id, attempts, crashes, last_count, first_error, first_failed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES ('billing', '\x', '\x63393836333237622d646664652d383437312d383738362d633464633631623430346531', 1, 0, 9098730903988753494, '\x74727920616761696e', '2026-12-31T09:40:26.494873Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.lease_prune_marks (consumer, pruned_through) OVERRIDING SYSTEM VALUE VALUES ('brief', '2026-12-31T09:40:26.012708Z');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.923688Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'ZF6PKDRZRDWNWDUJZJO64KZSW2', 'events', '\x00ff2722c3a90d0a', '\x00ff2722c3a90d0a', '\x0adf2130304d2c88ed00e400f34801be', '\x4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.926743Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'JLBJDVJ75KFSUOLFSWH3E266HM', 'events', '\x00ff2722c3a90d0a', '\x686561646572', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.931697Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '5H3PHXDAEJMDZ5DFFAPMFOAYRY', 'events', '\x00ff2722c3a90d0a', '\x39303037313939323534373430393933', '\xfde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.939629Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '4HJN6EELZKUKVA35EPGZQVPKU7', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f70363a62696e617279', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.941862Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'L4R4RNM7LN47N7SMAZQPVKXKXW', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f7031303a73747275637475726564', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.944491Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'EBEF3UALATFMOERNCVYE6NPUD7', 'events', '\x00ff2722c3a90d0a', '\x736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.948338Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'MIXZIYOFCAGURJQSVEJVN4YFO7', 'events', '\x00ff2722c3a90d0a', '\x696e2d736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.95241Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '7LDNN7G46RUUC3IEPY62LAWV6F', 'events', '\x00ff2722c3a90d0a', '\x6576656e74627269646765', '\x2bfd14f43d17fc7cea24e0917a8879b42bfd14f43d17fc7c0000000000000000268ad70eb5bc4737', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.957193Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'JGAD7TWRNRDSK4ZDRSLN7VPDE3', 'events', '\x00ff2722c3a90d0a', '\x75756964', '\xa116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.967786Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'XIUWP7CMZ47OMCCNH535ET7ZV6', 'events', '\x00ff2722c3a90d0a', '\x676f6f676c65', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.969455Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '3XVUE2RQXZ6KNTVP6PLT2ICZFL', 'events', '\x00ff2722c3a90d0a', '\x6e616d6564', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.973147Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'ODVNLL6HN2F43ZMZG7HXGR26OO', 'events', '\x00ff2722c3a90d0a', '\x313a6f313a32', '\xd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.979302Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'CLD6WVKF6DCVMB5LHKB3RYDOVU', 'events', '\x00ff2722c3a90d0a', '\x32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.985541Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'K5GASJQPVNBJODTZQVB4XW5M3K', 'api', '\x75736572', '\x63726561746564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.98699Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '5KZCYSW3DDBQEPHIHLNOEC6VHK', 'api', '\x75736572', '\x6465636c696e6564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.992414Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '3ALLVWV3OEPCFPHKKWJLZDMM5M', 'calls', '\x', '\x70616964', NULL, '\x56353030');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.997081Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'G63IQ5BNY252PCZJCRPX2R237W', 'calls', '\x', '\x6465636c696e6564', NULL, '\x4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.067129Z', '2026-12-31T09:40:26.071917Z', NULL, 3153600000000000, true, 'HLCHJYI2R56MP7K6VDZDH47JXA', 'calls', '\x', '\x68656c64', NULL, NULL);
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (1, 2, '2026-12-31T09:40:26.214116Z', 'edit', '\x6f6e2d63616c6c', '\x');
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (2, 3, '2026-12-31T09:40:26.237184Z', 'discarded', '\x6f6e2d63616c6c', '\x726566756e646564');
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (3, 4, '2026-12-31T09:40:26.305096Z', 'replay', '\x6f6e2d63616c6c', '\x');
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (4, 4, '2026-12-31T09:40:26.341542Z', 'replayed', '\x776f726b6572204553593744453241374157564748324849513437424d4c524553', '\x');
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (5, 8, '2026-12-31T09:40:28.697775Z', 'discarded', '\x6f6e2d63616c6c', '\x');
INSERT INTO oncemill_snapshot.operations (id, runner, started_at, expires_at, ended, stop_by, report, subjects) OVERRIDING SYSTEM VALUE VALUES ('SNAPSHOT', 7070352833742986365, '2026-12-31T09:40:28.693794Z', '2125-12-09T03:04:05Z', true, '\x', '\x7b226b696e64223a2264697363617264222c226163746f72223a226f6e2d63616c6c222c227175657279223a22636f6e73756d65723d6f72646572735c753030323669643d385c75303032366f7065726174696f6e3d534e415053484f54222c22707265766965776564223a312c22636f756e7473223a5b7b226f7574636f6d65223a22646973636172646564222c226c657474657273223a317d5d7d', NULL);
INSERT INTO oncemill_snapshot.outbox (id, created_at, lane, attempts, provisional, seen, topic, ordering_key, uuid, metadata, payload, last_error) OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-31T09:40:26.511923Z', '6dfccc6d-e521-7720-c421-93c416ce4d98', 0, false, false, 'charges', '\x6163636f756e74', '\x757569642d6669727374', '\x165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a', '\x6669727374', NULL);
INSERT INTO oncemill_snapshot.outbox (id, created_at, lane, attempts, provisional, seen, topic, ordering_key, uuid, metadata, payload, last_error) OVERRIDING SYSTEM VALUE VALUES (4, '2026-12-31T09:40:26.516861Z', '6dfccc6d-e521-7720-c421-93c416ce4d98', 0, false, false, 'charges', '\x6163636f756e74', '\x757569642d7365636f6e64', '\x165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a', '\x7365636f6e64', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.774603Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x00ff2722c3a90d0a', '\x0adf2130304d2c88ed00e400f34801be', '\x4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.780659Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x686561646572', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.784799Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x39303037313939323534373430393933', '\xfde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.788764Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f70363a62696e617279', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.795042Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f7031303a73747275637475726564', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.800333Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.801689Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x696e2d736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.804426Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x6576656e74627269646765', '\x2bfd14f43d17fc7cea24e0917a8879b42bfd14f43d17fc7c0000000000000000268ad70eb5bc4737', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.808743Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x75756964', '\xa116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.812172Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x676f6f676c65', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.815702Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x6e616d6564', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.817914Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x313a6f313a32', '\xd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.818928Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.824439Z', '2125-12-09T03:04:05Z', 'api', '\x75736572', '\x63726561746564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.83047Z', '2125-12-09T03:04:05Z', 'api', '\x75736572', '\x6465636c696e6564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.847583Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x70616964', NULL, '\x56353030');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:25.857189Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x6465636c696e6564', NULL, '\x4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.341542Z', '2125-12-09T03:04:05Z', 'billing', '\x', '\x7265706c61796564', '\xae94da4c1a6fabab4512e07bd7f597ad', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.510193Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x7075626c6973682d6669727374', NULL, '\x5674727565');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.515842Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x7075626c6973682d7365636f6e64', NULL, '\x5674727565');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.520568Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x7479706564', '\x06c264c46ad5ada9493abd3aa2383fb206c264c46ad5ada90000000000000000fb81b961af456e5e', '\x4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.522467Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x636f6d7061726564', '\x8164b39fcc34c4cbef66fbbd458d9a9e8164b39fcc34c4cb6b86b273ff34fce1', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.524491Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x343a50616964313a37', '\xa3c90e3b7448d23d9eacebd0ebf15caea3c90e3b7448d23d0000000000000000fb81b961af456e5e', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.53291Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x313a62313a6b333a507574323a3041', '\x76783c4e98c8e86efda2f54678b1247e', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.534317Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x313a62313a6f31353a4f424a4543545f46494e414c495a45313a37', '\xe3b0c44298fc1c149afbf4c8996fb924e3b0c44298fc1c140000000000000000a446a3f12cef6bc4', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.535418Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f70343a616d7170', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.540609Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x627573', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.613179Z', '2125-12-09T03:04:05Z', 'orders', '\x', '\x6170706c696564', '\xb4267ce93cbba4e415504feb895f662d', NULL);
INSERT INTO oncemill_snapshot.prune_marks (consumer, pruned_through) OVERRIDING SYSTEM VALUE VALUES ('brief', '2026-12-31T09:40:25.860009Z');
INSERT INTO oncemill_snapshot.runs (processed_at, lapses_at, expires_at, safe_until, inherited, token, consumer, scope, id, fingerprint) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.619123Z', '2026-12-31T09:40:26.631214Z', '2125-12-09T03:04:05Z', NULL, false, '', 'payouts', '\x', '\x7061796f7574', '\x04dc4f3db0e1d5ced709482dc7b86ade');
INSERT INTO oncemill_snapshot.steps (recorded_at, safe_until, hold, consumer, scope, id, name, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.626432Z', '2027-01-01T09:40:26.619123Z', false, 'payouts', '\x', '\x7061796f7574', 'reserve', '\x2261353464653461332d643535612d386139392d623064302d62306435623166336264613122');
INSERT INTO oncemill_snapshot.steps (recorded_at, safe_until, hold, consumer, scope, id, name, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31T09:40:26.627385Z', '2027-01-01T09:40:26.619123Z', true, 'payouts', '\x', '\x7061796f7574', 'pay', NULL);
INSERT INTO oncemill_snapshot.troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (7882820338746009169, 'billing', '2026-12-31T09:40:26.138519Z', '2026-12-31T09:40:26.494701Z', '\x74727920616761696e', NULL, '\x', '2026-12-31T09:40:26.509157Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (3643367581730384886, 'orders', '2026-12-31T09:40:26.64021Z', '2026-12-31T09:40:26.64021Z', '\x7468652062616e6b20697320646f776e', NULL, '\x', '2026-12-31T09:40:28.686182Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) OVERRIDING SYSTEM VALUE VALUES (8351945892025909750, 'payouts', '2026-12-31T09:40:26.635442Z', '2026-12-31T09:40:26.635442Z', '\x64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', NULL, '\x', '2026-12-31T09:40:28.686463Z', '2125-12-09T03:04:05Z');
SELECT setval('oncemill_snapshot.dead_letters_letter_seq', 8);
SELECT setval('oncemill_snapshot.letter_history_entry_seq', 5);
SELECT setval('oncemill_snapshot.outbox_id_seq', 4);
