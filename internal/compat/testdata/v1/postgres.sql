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

INSERT INTO oncemill_snapshot.dead_letters (letter, digest, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload) OVERRIDING SYSTEM VALUE VALUES (1, '\x582af677b5699da7337419c9ab4889097c02dcc3564fcfd349fea95399682049', 'billing', '\x', '\x6f70656e', true, '\x6f7264657273', '\x757569642d6f70656e', false, '\x67726f75702d6f70656e', '\x1064656475706c69636174696f6e5f6964046f70656e046e6f74650800ff2722c3a90d0a', '\x2348f998744212575d85959674f9607a', NULL, 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, '2026-12-25T19:42:34.916287Z', '2026-12-25T19:42:34.917791Z', NULL, NULL, 'parked', '', '', false, false, NULL, 0, 4, NULL, '\x6f70656e');
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload) OVERRIDING SYSTEM VALUE VALUES (2, '\x3707b5237f4411f2b74c70fbb926abcc772a9c87dd240a5bceb7a3813452a3e4', 'billing', '\x', '\x656469746564', true, '\x6f7264657273', '\x757569642d656469746564', false, '\x67726f75702d656469746564', '\x1064656475706c69636174696f6e5f696406656469746564046e6f74650800ff2722c3a90d0a', '\x1fb9f4097256db2d7b1e13aff79cee44', '\x3def73f15b56a47bba6777da129db988', 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, '2026-12-25T19:42:34.921762Z', '2026-12-25T19:42:34.923046Z', NULL, NULL, 'parked', '', '', false, false, NULL, 0, 15, '\x636f72726563746564', '\x656469746564');
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload) OVERRIDING SYSTEM VALUE VALUES (3, '\x4c3f8a9ba883ac96d77b1b8e7f3a79c4b43f43bf2071c80a6370bb3f9c61f1e1', 'billing', '\x', '\x646973636172646564', true, '\x6f7264657273', '\x757569642d646973636172646564', false, '\x67726f75702d646973636172646564', '\x1064656475706c69636174696f6e5f696409646973636172646564046e6f74650800ff2722c3a90d0a', '\x1fcc4b37141c12bdbd26dde9b38274d3', NULL, 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, '2026-12-25T19:42:34.92618Z', '2026-12-25T19:42:34.927606Z', '2026-12-25T19:42:34.937882Z', '2125-12-09T03:04:05Z', 'discarded', '', '', false, false, NULL, 0, 9, NULL, '\x646973636172646564');
INSERT INTO oncemill_snapshot.dead_letters (letter, digest, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, fingerprint, edited_fingerprint, attempts, first_error, last_error, sent_at, sent_known, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, size, edited_payload, payload) OVERRIDING SYSTEM VALUE VALUES (4, '\x838441eb36cb531d91c51d9ae2bda3581bdfcd9219ca1df6fddbf6d65cf7db3c', 'billing', '\x', '\x7265706c61796564', true, '\x6f7264657273', '\x757569642d7265706c61796564', false, '\x67726f75702d7265706c61796564', '\x1064656475706c69636174696f6e5f6964087265706c61796564046e6f74650800ff2722c3a90d0a', '\xae94da4c1a6fabab4512e07bd7f597ad', NULL, 1, '\x6e6f2073756368206163636f756e74', '\x6e6f2073756368206163636f756e74', '2026-01-02T03:04:05Z', true, '2026-12-25T19:42:34.930287Z', '2026-12-25T19:42:34.930891Z', '2026-12-25T19:42:34.971091Z', '2125-12-09T03:04:05Z', 'replayed', '', '', false, false, NULL, 1, 8, NULL, '\x7265706c61796564');
INSERT INTO oncemill_snapshot.failures (consumer, scope, id, attempts, crashes, last_count, first_error, first_failed_at, expires_at) OVERRIDING SYSTEM VALUE VALUES ('billing', '\x', '\x6661696c696e67', 1, 0, 6012554314143299112, '\x74727920616761696e', '2026-12-25T19:42:35.000921Z', '2125-12-09T03:04:05Z');
INSERT INTO oncemill_snapshot.lease_prune_marks (consumer, pruned_through) OVERRIDING SYSTEM VALUE VALUES ('brief', '2026-12-25T19:42:34.876768Z');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.842385Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '2Z5YJCNG3T4JFM4H7SH45LD5V4', 'events', '\x00ff2722c3a90d0a', '\x00ff2722c3a90d0a', '\x0adf2130304d2c88ed00e400f34801be', '\x4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.845429Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'JS2CR2LXZ4BLITRI7MMIKSOKPD', 'events', '\x00ff2722c3a90d0a', '\x686561646572', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.847059Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'Y3NWBQ3ARHACA6BT4A5VCJED2Q', 'events', '\x00ff2722c3a90d0a', '\x39303037313939323534373430393933', '\xfde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.848581Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'LGBVI5O54VPS4OMDTUCATQDAHR', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f70363a62696e617279', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.849933Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'I7X74WHBG2Y7JVDBPZSZVBMCFM', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f7031303a73747275637475726564', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.8518Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, '6UMZWG4ILIRFMZBKIBT62KQNM3', 'events', '\x00ff2722c3a90d0a', '\x736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.853067Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'YMXBVEKEYK7JOHT4F7IJ52P6CV', 'events', '\x00ff2722c3a90d0a', '\x696e2d736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.854831Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'ZS4ZN7J5AR7Y2A25ASAFKMHSP7', 'events', '\x00ff2722c3a90d0a', '\x6576656e74627269646765', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.856105Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'M4XRGQDIJRXK3GRCMUQZ6YVYCO', 'events', '\x00ff2722c3a90d0a', '\x75756964', '\xa116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.857194Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'DUCDARU7JZMIFCIMPBDY5PSVSK', 'events', '\x00ff2722c3a90d0a', '\x676f6f676c65', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.858474Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'OINSB7WKEQOMWFW5BAHCMRLVUK', 'events', '\x00ff2722c3a90d0a', '\x6e616d6564', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.859565Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'NEA6XL63G33QSWYRNPZV5G7PZH', 'events', '\x00ff2722c3a90d0a', '\x313a6f313a32', '\xd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.860492Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'NAKACQZVMIPNENLYTSCDCLRWEA', 'events', '\x00ff2722c3a90d0a', '\x32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.861272Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'TRI45UOTQLTCDUPIJXPGEI723F', 'api', '\x75736572', '\x63726561746564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.862377Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'XSBBIPGQIH4E4PAPJVXOSGC52W', 'api', '\x75736572', '\x6465636c696e6564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.863727Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'UW3PYNCXWOT6F2P7KLW4XPFKAX', 'calls', '\x', '\x70616964', NULL, '\x56353030');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.864642Z', NULL, '2125-12-09T03:04:05Z', 3153600000000000, false, 'WPI2CZJNWJML3WDIAAESQG5NX5', 'calls', '\x', '\x6465636c696e6564', NULL, '\x4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot.leases (processed_at, lapses_at, expires_at, retention_us, hold, token, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.897933Z', '2026-12-25T19:42:34.899464Z', NULL, 3153600000000000, true, 'UVH2FPFAK4K4WG4P7NOC4OO4BH', 'calls', '\x', '\x68656c64', NULL, NULL);
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (1, 2, '2026-12-25T19:42:34.934727Z', 'edit', '\x6f6e2d63616c6c', '\x');
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (2, 3, '2026-12-25T19:42:34.937882Z', 'discarded', '\x6f6e2d63616c6c', '\x726566756e646564');
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (3, 4, '2026-12-25T19:42:34.957366Z', 'replay', '\x6f6e2d63616c6c', '\x');
INSERT INTO oncemill_snapshot.letter_history (entry, letter, at, action, actor, detail) OVERRIDING SYSTEM VALUE VALUES (4, 4, '2026-12-25T19:42:34.971091Z', 'replayed', '\x776f726b6572204e32494e4f42545a4d354245444444365556544754425a5a594c', '\x');
INSERT INTO oncemill_snapshot.outbox (id, created_at, lane, attempts, provisional, seen, topic, ordering_key, uuid, metadata, payload, last_error) OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-25T19:42:35.005694Z', '6dfccc6d-e521-7720-c421-93c416ce4d98', 0, false, false, 'charges', '\x6163636f756e74', '\x757569642d6669727374', '\x165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a', '\x6669727374', NULL);
INSERT INTO oncemill_snapshot.outbox (id, created_at, lane, attempts, provisional, seen, topic, ordering_key, uuid, metadata, payload, last_error) OVERRIDING SYSTEM VALUE VALUES (4, '2026-12-25T19:42:35.009762Z', '6dfccc6d-e521-7720-c421-93c416ce4d98', 0, false, false, 'charges', '\x6163636f756e74', '\x757569642d7365636f6e64', '\x165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a', '\x7365636f6e64', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.789682Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x00ff2722c3a90d0a', '\x0adf2130304d2c88ed00e400f34801be', '\x4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.792141Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x686561646572', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.793166Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x39303037313939323534373430393933', '\xfde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.793932Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f70363a62696e617279', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.795057Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x353a2f73686f7031303a73747275637475726564', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.795888Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.796732Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x696e2d736e73', '\x2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.797419Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x6576656e74627269646765', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.798191Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x75756964', '\xa116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.798825Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x676f6f676c65', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.799357Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x6e616d6564', '\xe3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.799888Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x313a6f313a32', '\xd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.800409Z', '2125-12-09T03:04:05Z', 'events', '\x00ff2722c3a90d0a', '\x32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', '\x2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.800972Z', '2125-12-09T03:04:05Z', 'api', '\x75736572', '\x63726561746564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.802139Z', '2125-12-09T03:04:05Z', 'api', '\x75736572', '\x6465636c696e6564', '\xcfff584e178b17b56a5f0980ce4069e4', '\x48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.803003Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x70616964', NULL, '\x56353030');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.804217Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x6465636c696e6564', NULL, '\x4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:34.971091Z', '2125-12-09T03:04:05Z', 'billing', '\x', '\x7265706c61796564', '\xae94da4c1a6fabab4512e07bd7f597ad', NULL);
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:35.004629Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x7075626c6973682d6669727374', NULL, '\x5674727565');
INSERT INTO oncemill_snapshot.processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25T19:42:35.009339Z', '2125-12-09T03:04:05Z', 'calls', '\x', '\x7075626c6973682d7365636f6e64', NULL, '\x5674727565');
INSERT INTO oncemill_snapshot.prune_marks (consumer, pruned_through) OVERRIDING SYSTEM VALUE VALUES ('brief', '2026-12-25T19:42:34.804782Z');
SELECT setval('oncemill_snapshot.dead_letters_letter_seq', 4);
SELECT setval('oncemill_snapshot.letter_history_entry_seq', 4);
SELECT setval('oncemill_snapshot.outbox_id_seq', 4);
