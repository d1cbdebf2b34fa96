-- Times are microseconds since 1970. Text is kept as bytes, which no collation folds.
-- MySQL commits each CREATE by itself, so every statement can safely run again.

CREATE TABLE IF NOT EXISTS `oncemill_snapshot_migrations` (
    version     int PRIMARY KEY,
    -- Code whose newest migration is older than this cannot use the schema.
    oldest_code int NOT NULL,
    applied_at  bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS `oncemill_snapshot_processed_events` (
    processed_at bigint NOT NULL,
    expires_at   bigint NOT NULL,
    consumer     varbinary(255) NOT NULL,
    scope        varbinary(1024) NOT NULL,
    id           varbinary(1024) NOT NULL,
    fingerprint  longblob,
    result       longblob,
    PRIMARY KEY (consumer, scope, id),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS `oncemill_snapshot_prune_marks` (
    consumer       varbinary(255) PRIMARY KEY,
    pruned_through bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (1, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- Failed attempts at events that are not parked.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_failures` (
    consumer        varbinary(255) NOT NULL,
    scope           varbinary(1024) NOT NULL,
    id              varbinary(1024) NOT NULL,
    attempts        int NOT NULL,
    -- Runs that began with the message alone in its process, and never ended.
    crashes         int NOT NULL,
    -- Names the latest addition to either count, so that repeating it adds nothing.
    last_count      bigint NOT NULL,
    first_error     blob,
    first_failed_at bigint NOT NULL,
    expires_at      bigint NOT NULL,
    PRIMARY KEY (consumer, scope, id),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS `oncemill_snapshot_dead_letters` (
    letter             bigint AUTO_INCREMENT PRIMARY KEY,
    -- Equal for copies of one event, which share a letter while it is open.
    digest             varbinary(255) NOT NULL,
    copies             bigint NOT NULL DEFAULT 1,

    consumer           varbinary(255) NOT NULL,
    scope              varbinary(1024) NOT NULL,
    id                 varbinary(1024) NOT NULL, -- empty if there is no key
    key_confirmed      boolean NOT NULL,

    source             longblob NOT NULL,
    uuid               longblob NOT NULL,
    uuid_changed       boolean NOT NULL,
    ordering_key       varbinary(1024) NOT NULL,
    metadata           longblob NOT NULL,
    -- What the message's context said of it, as JSON, or NULL if that is unknown.
    arrival            longblob,
    fingerprint        blob NOT NULL,
    edited_fingerprint blob,

    attempts           int NOT NULL,
    first_error        blob NOT NULL,
    last_error         blob NOT NULL,
    -- A hash of what last_error folds to, or 0 until that has been worked out.
    cause              bigint NOT NULL DEFAULT 0,

    sent_at            bigint NOT NULL, -- unless sent_known, the event may be older
    sent_known         boolean NOT NULL,
    sent_slack         bigint NOT NULL DEFAULT 0, -- the microseconds by which it may be older even so
    first_failed_at    bigint NOT NULL,
    parked_at          bigint NOT NULL,
    closed_at          bigint,
    expires_at         bigint,

    state              varbinary(32) NOT NULL DEFAULT 'parked',
    -- How the latest replay ended, if it left the letter open.
    outcome            varbinary(32) NOT NULL DEFAULT '',
    reason             longblob NOT NULL DEFAULT (''),
    -- The replay that is asked for, and the worker that has taken it up.
    forced             boolean NOT NULL DEFAULT false,
    new_key            boolean NOT NULL DEFAULT false,
    claimed_by         varbinary(1024),
    claims             int NOT NULL DEFAULT 0,
    -- While a letter is marked: its replay, that replay's worker, and its limit, unless 0.
    replay             bigint NOT NULL DEFAULT 0,
    handed_to          varbinary(1024) NOT NULL DEFAULT '',
    max_failures       bigint NOT NULL DEFAULT 0,

    -- When it is tried again by itself. A firm time is the handler's own, and is never brought forward.
    due_at             bigint,
    firm               boolean NOT NULL DEFAULT false,
    -- It has not run, and does once it is the first open letter of its ordering key.
    waits              boolean NOT NULL DEFAULT false,

    size               bigint NOT NULL, -- of both payloads
    edited_payload     longblob,
    payload            longblob NOT NULL,

    -- No index can be partial, so these lead to the rows that a partial one would have.
    closed             boolean AS (closed_at IS NOT NULL) STORED,
    owed               boolean AS (outcome IN ('failed', 'held-back', 'not-run')) STORED,
    only_open          boolean AS (CASE WHEN closed_at IS NULL THEN true END) STORED,
    UNIQUE INDEX digest (digest, only_open),
    INDEX by_key (consumer, scope, id, closed_at),
    INDEX by_event (id, letter),
    INDEX in_order (closed, sent_at, letter),
    INDEX in_line (closed, consumer, ordering_key, sent_at, letter),
    -- MariaDB does not hop along an index that has a generated column.
    INDEX ordering_keys (closed_at, consumer, ordering_key),
    INDEX marked (state, consumer, ordering_key, sent_at, letter),
    INDEX due (state, consumer, sent_at, letter),
    INDEX timing (state, consumer, due_at, waits, parked_at),
    INDEX causes (closed, cause, consumer, state, due_at, waits, parked_at),
    INDEX by_cause (closed, cause, sent_at, letter),
    INDEX owed (owed, consumer, ordering_key, sent_at, letter),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS `oncemill_snapshot_letter_history` (
    entry  bigint AUTO_INCREMENT PRIMARY KEY,
    letter bigint NOT NULL,
    at     bigint NOT NULL,
    action varbinary(32) NOT NULL,
    actor  longblob NOT NULL,
    detail longblob NOT NULL,
    INDEX letter (letter),
    FOREIGN KEY (letter) REFERENCES `oncemill_snapshot_dead_letters` (letter) ON DELETE CASCADE
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Workers that are running. Each renews its rows before they expire.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_workers` (
    worker     varbinary(1024) NOT NULL,
    consumer   varbinary(255) NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (worker, consumer),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (2, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- Messages that no broker has confirmed yet.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_outbox` (
    -- The order within a lane.
    id           bigint AUTO_INCREMENT PRIMARY KEY,
    created_at   bigint NOT NULL,
    -- A hash of the topic and ordering key, or random if there is no such key.
    lane         varbinary(32) NOT NULL,
    attempts     int NOT NULL DEFAULT 0,
    -- A relay has made sure that the lane is in outbox_lanes.
    seen         boolean NOT NULL DEFAULT false,
    -- Of uuid, metadata and payload.
    size         int NOT NULL DEFAULT 0,
    topic        varbinary(1024) NOT NULL,
    last_error   blob,
    ordering_key longblob,
    uuid         longblob NOT NULL,
    metadata     longblob NOT NULL,
    payload      longblob NOT NULL,
    INDEX outbox_fronts (lane, id),
    INDEX outbox_arrivals (seen, created_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The relays' schedule. They look for work here, so the messages that wait
-- behind a refused one cost them nothing.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_outbox_lanes` (
    lane    varbinary(32) PRIMARY KEY,
    topic   varbinary(1024) NOT NULL,
    -- The end of the holder's lease, or of the pause after a failure.
    due_at  bigint NOT NULL,
    holder  bigint,
    failing boolean NOT NULL DEFAULT false,
    INDEX outbox_lanes_turns (failing, topic, due_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A transaction that publishes under an ordering key locks its lane's row here.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_outbox_locks` (
    lane       varbinary(32) PRIMARY KEY,
    expires_at bigint NOT NULL,
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (3, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- Keys of the leased stores. They are apart from processed_events, so that a
-- handler can take a lease under its message's own key.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_leases` (
    processed_at bigint NOT NULL,
    -- The end of the lease, or NULL once the key is done.
    lapses_at    bigint,
    -- NULL while a key with hold is not done.
    expires_at   bigint,
    retention_us bigint NOT NULL,
    hold         boolean NOT NULL,
    -- The latest owner's, or empty if a person settled the key.
    token        varbinary(255) NOT NULL,
    -- Grows with each update, since MySQL may count only the rows that change.
    revision     bigint NOT NULL DEFAULT 0,
    consumer     varbinary(255) NOT NULL,
    scope        varbinary(1024) NOT NULL,
    id           varbinary(1024) NOT NULL,
    fingerprint  longblob,
    result       longblob,
    PRIMARY KEY (consumer, scope, id),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS `oncemill_snapshot_lease_prune_marks` (
    consumer       varbinary(255) PRIMARY KEY,
    pruned_through bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (4, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- On MySQL, version 2 has the columns for replays.

-- Replays and other changes to many letters, as the console that runs each reports them.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_operations` (
    id         varbinary(64) NOT NULL PRIMARY KEY,
    runner     bigint NOT NULL, -- a random number, by which the console that began it knows so
    started_at bigint NOT NULL,
    expires_at bigint NOT NULL, -- 30 days after its last report
    ended      boolean NOT NULL,
    stop_by    longblob NOT NULL, -- empty unless someone has asked it to stop
    report     longblob NOT NULL, -- JSON
    subjects   longblob, -- its letters, until it ends
    INDEX newest (started_at),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (5, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- What Workers have said of their consumers.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_consumers` (
    consumer     varbinary(255) PRIMARY KEY,
    -- Where its keys are, and the queues that it reads or has read, as JSON.
    place        longblob NOT NULL,
    queues       longblob NOT NULL,
    retention_us bigint NOT NULL,
    seen_at      bigint NOT NULL,
    retired      boolean NOT NULL,
    -- NULL unless a person has paused it.
    paused_at    bigint,
    paused_by    longblob,
    paused_why   longblob
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- What one process has counted for a consumer in one span of time. Only that process writes
-- the row, and it writes totals, so a write waits for nobody and can be repeated.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_counts` (
    id           bigint PRIMARY KEY,
    consumer     varbinary(255) NOT NULL,
    starts_at    bigint NOT NULL,
    width_us     bigint NOT NULL,
    -- A Worker has counted for a store that it cannot see into, and that may have counted too.
    echo         boolean NOT NULL,
    processed    bigint NOT NULL,
    failed       bigint NOT NULL,
    processed_at bigint,
    expires_at   bigint NOT NULL,
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- What has lately gone wrong for a consumer in one process.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_troubles` (
    id             bigint PRIMARY KEY,
    consumer       varbinary(255) NOT NULL,
    failing_since  bigint,
    failed_at      bigint,
    failure        blob NOT NULL,
    hindered_since bigint,
    hindrance      blob NOT NULL,
    seen_at        bigint NOT NULL,
    expires_at     bigint NOT NULL,
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (6, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- On MySQL, versions 2 and 3 have the columns for retries.
INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (7, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- Keys that are being worked on in steps. A row goes when its key commits.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_runs` (
    -- When its first owner began.
    processed_at bigint NOT NULL,
    lapses_at    bigint NOT NULL,
    expires_at   bigint NOT NULL,
    -- Until when a step that an owner began, and did not record, can safely run again.
    -- NULL if every owner has said which steps it began.
    safe_until   bigint,
    -- Whether that was set before the latest owner came.
    inherited    boolean NOT NULL,
    -- The owner's, or empty.
    token        varbinary(255) NOT NULL,
    -- Grows with each update, since MySQL may count only the rows that change.
    revision     bigint NOT NULL DEFAULT 0,
    consumer     varbinary(255) NOT NULL,
    scope        varbinary(1024) NOT NULL,
    id           varbinary(1024) NOT NULL,
    fingerprint  longblob,
    PRIMARY KEY (consumer, scope, id),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The statement that deletes a run deletes its steps. A foreign key would lock gaps,
-- and a session can turn it off.
CREATE TABLE IF NOT EXISTS `oncemill_snapshot_steps` (
    recorded_at bigint NOT NULL,
    -- NULL if a person has settled it.
    safe_until  bigint,
    hold        boolean NOT NULL,
    revision    bigint NOT NULL DEFAULT 0,
    consumer    varbinary(255) NOT NULL,
    scope       varbinary(1024) NOT NULL,
    id          varbinary(1024) NOT NULL,
    name        varbinary(255) NOT NULL,
    -- JSON, or NULL if the step has none.
    result      longblob,
    PRIMARY KEY (consumer, scope, id, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (8, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

-- SQLite gets its outbox. This keeps MySQL's versions in step.
INSERT INTO `oncemill_snapshot_migrations` (version, oldest_code, applied_at) VALUES (9, 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));

INSERT INTO oncemill_snapshot_consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) VALUES (x'62696c6c696e67', x'7b226b696e64223a227472616e73616374696f6e73222c2268657265223a747275652c227374616d70223a22323032362d31322d33315430393a34303a32372e3237353335325a222c226469616c656374223a226d7973716c222c226461746162617365223a22746573745f67366c63677a637571346f356162616c6371736f7a373533696c222c22736368656d61223a22746573745f67366c63677a637571346f356162616c6371736f7a373533696c227d', x'5b5d', 1296000000000, 1798710027824538, 0, NULL, x'', x'');
INSERT INTO oncemill_snapshot_consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) VALUES (x'6f7264657273', x'7b226b696e64223a227472616e73616374696f6e73222c2268657265223a747275652c227374616d70223a22323032362d31322d33315430393a34303a32372e3237353335325a222c226469616c656374223a226d7973716c222c226461746162617365223a22746573745f67366c63677a637571346f356162616c6371736f7a373533696c222c22736368656d61223a22746573745f67366c63677a637571346f356162616c6371736f7a373533696c227d', x'5b7b226e616d65223a227468652071756575652075732d656173742d312f3132333435363738393031322f6f72646572732e6669666f222c22736572766572223a223132372e302e302e313a3435353235222c227365656e5f6174223a22323032362d31322d33315430393a34303a32372e3930363632355a222c226b6579735f756e74696c223a22323032372d30312d31355430393a34303a35372e3930363632355a227d5d', 1296000000000, 1798710027906625, 0, 1798710029961945, x'6f6e2d63616c6c', x'7468652075706772616465');
INSERT INTO oncemill_snapshot_consumers (consumer, place, queues, retention_us, seen_at, retired, paused_at, paused_by, paused_why) VALUES (x'7061796f757473', x'7b226b696e64223a227472616e73616374696f6e73222c2268657265223a747275652c227374616d70223a22323032362d31322d33315430393a34303a32372e3237353335325a222c226469616c656374223a226d7973716c222c226461746162617365223a22746573745f67366c63677a637571346f356162616c6371736f7a373533696c222c22736368656d61223a22746573745f67366c63677a637571346f356162616c6371736f7a373533696c227d', x'5b5d', 1296000000000, 1798710027906625, 0, NULL, x'', x'');
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (540658113819418060, x'617069', 1798707600000000, 3600000000, 0, 2, 0, 1798710027435572, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (2514467857037936259, x'7061796f757473', 1798707600000000, 3600000000, 0, 0, 1, NULL, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (2711560370645726649, x'62696c6c696e67', 1798707600000000, 3600000000, 0, 1, 5, 1798710027731864, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (2772195335303018490, x'6f7264657273', 1798710000000000, 120000000, 0, 1, 1, 1798710027919688, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (3191959535857590950, x'617069', 1798710000000000, 120000000, 0, 2, 0, 1798710027435572, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (3732534856101529160, x'6576656e7473', 1798707600000000, 3600000000, 0, 20, 0, 1798710027858297, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (3764999355376003016, x'63616c6c73', 1798707600000000, 3600000000, 0, 4, 0, 1798710027853745, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (5839402531607079600, x'6272696566', 1798710000000000, 120000000, 0, 1, 0, 1798710027443187, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (6356487297661201748, x'6272696566', 1798707600000000, 3600000000, 0, 1, 0, 1798710027443187, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (6496658784449226301, x'63616c6c73', 1798710000000000, 120000000, 0, 4, 0, 1798710027853745, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (6866313738695453455, x'6f7264657273', 1798707600000000, 3600000000, 0, 1, 1, 1798710027919688, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (6947231298140976763, x'7061796f757473', 1798710000000000, 120000000, 0, 0, 1, NULL, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (7254516921210689945, x'6576656e7473', 1798710000000000, 120000000, 0, 20, 0, 1798710027858297, 4920923045000000);
INSERT INTO oncemill_snapshot_counts (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at) VALUES (7582265198550478998, x'62696c6c696e67', 1798710000000000, 120000000, 0, 1, 5, 1798710027731864, 4920923045000000);
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (1, x'582af677b5699da7337419c9ab4889097c02dcc3564fcfd349fea95399682049', 1, x'62696c6c696e67', x'', x'6f70656e', 1, x'6f7264657273', x'757569642d6f70656e', 0, x'67726f75702d6f70656e', x'1064656475706c69636174696f6e5f6964046f70656e046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d6f70656e222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', x'2348f998744212575d85959674f9607a', NULL, 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 6860446715154577826, 1767323045000000, 1, 0, 1798710027608638, 1798710027610785, NULL, NULL, x'7061726b6564', x'', x'', 0, 0, NULL, 0, 0, x'', 0, NULL, 0, 0, 4, NULL, x'6f70656e');
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (2, x'3707b5237f4411f2b74c70fbb926abcc772a9c87dd240a5bceb7a3813452a3e4', 1, x'62696c6c696e67', x'', x'656469746564', 1, x'6f7264657273', x'757569642d656469746564', 0, x'67726f75702d656469746564', x'1064656475706c69636174696f6e5f696406656469746564046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d656469746564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', x'1fb9f4097256db2d7b1e13aff79cee44', x'3def73f15b56a47bba6777da129db988', 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 6860446715154577826, 1767323045000000, 1, 0, 1798710027616992, 1798710027618717, NULL, NULL, x'7061726b6564', x'', x'', 0, 0, NULL, 0, 0, x'', 0, NULL, 0, 0, 15, x'636f72726563746564', x'656469746564');
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (3, x'4c3f8a9ba883ac96d77b1b8e7f3a79c4b43f43bf2071c80a6370bb3f9c61f1e1', 1, x'62696c6c696e67', x'', x'646973636172646564', 1, x'6f7264657273', x'757569642d646973636172646564', 0, x'67726f75702d646973636172646564', x'1064656475706c69636174696f6e5f696409646973636172646564046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d646973636172646564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', x'1fcc4b37141c12bdbd26dde9b38274d3', NULL, 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 6860446715154577826, 1767323045000000, 1, 0, 1798710027624844, 1798710027627149, 1798710027647382, 4920923045000000, x'646973636172646564', x'', x'', 0, 0, NULL, 0, 0, x'', 0, NULL, 0, 0, 9, NULL, x'646973636172646564');
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (4, x'838441eb36cb531d91c51d9ae2bda3581bdfcd9219ca1df6fddbf6d65cf7db3c', 1, x'62696c6c696e67', x'', x'7265706c61796564', 1, x'6f7264657273', x'757569642d7265706c61796564', 0, x'67726f75702d7265706c61796564', x'1064656475706c69636174696f6e5f6964087265706c61796564046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a226f7264657273222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a2267726f75702d7265706c61796564222c2273656e745f6174223a22323032362d30312d30325430333a30343a30355a227d7d', x'ae94da4c1a6fabab4512e07bd7f597ad', NULL, 1, x'6e6f2073756368206163636f756e74', x'6e6f2073756368206163636f756e74', 6860446715154577826, 1767323045000000, 1, 0, 1798710027634438, 1798710027636445, 1798710027730013, 4920923045000000, x'7265706c61796564', x'', x'', 0, 0, NULL, 1, 0, x'', 0, NULL, 0, 0, 8, NULL, x'7265706c61796564');
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (5, x'5935d554d5cf4836a511076bef35ce0064c3364eb8d8caf6189fde81bf55deeb', 1, x'6f7264657273', x'', x'7265747279696e67', 1, x'6f72646572732e6669666f', x'757569642d7265747279696e67', 0, x'6163636f756e74', x'1064656475706c69636174696f6e5f6964087265747279696e67046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2235633333356236372d363764652d343337642d623238302d616335306635323134373963222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32372e3837345a227d7d', x'66e11022d98ccacefb7fd99f9eedc2e8', NULL, 1, x'7468652062616e6b20697320646f776e', x'7468652062616e6b20697320646f776e', 6189757392264258261, 1798710027874000, 1, 0, 1798710027929998, 1798710027932394, NULL, NULL, x'7061726b6564', x'', x'', 0, 0, NULL, 0, 0, x'', 0, 1767323045000000, 0, 0, 8, NULL, x'7265747279696e67');
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (6, x'16f3c2f8abf8af4f6ee4f37139033612f7efc12cfca78ffcc2a16f013e62d66f', 1, x'7061796f757473', x'', x'7061796f7574', 1, x'7061796f757473', x'757569642d7061796f7574', 0, x'', x'1064656475706c69636174696f6e5f6964067061796f7574046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a227061796f757473222c2264656c6976657279223a7b22617474656d7074223a302c2262726f6b65725f6964223a22222c226f72646572696e675f6b6579223a22222c2273656e745f6174223a22303030312d30312d30315430303a30303a30305a227d7d', x'04dc4f3db0e1d5ced709482dc7b86ade', NULL, 1, x'64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', x'64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', 7794655212880377478, 1798710027945421, 1, 0, 1798710027945421, 1798710027948139, NULL, NULL, x'7061726b6564', x'', x'', 0, 0, NULL, 0, 0, x'', 0, NULL, 0, 0, 6, NULL, x'7061796f7574');
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (7, x'997aa3616b91c7ef903ea511ebe85258ddc07d3a83f3a4762adeb2afa08fa1e4', 1, x'6f7264657273', x'', x'77616974696e67', 1, x'6f72646572732e6669666f', x'757569642d77616974696e67', 0, x'6163636f756e74', x'1064656475706c69636174696f6e5f69640777616974696e67046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2238383030613830332d396566312d346663382d393039352d623064353131323065373739222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32372e3837365a227d7d', x'80cfa3e7f28dde4df64436b652230aff', NULL, 0, x'', x'', -6470881574174353554, 1798710027876000, 1, 0, 1798710028943809, 1798710028943809, NULL, NULL, x'7061726b6564', x'68656c642d6261636b', x'', 0, 0, NULL, 0, 0, x'', 0, NULL, 0, 1, 7, NULL, x'77616974696e67');
INSERT INTO oncemill_snapshot_dead_letters (letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata, arrival, fingerprint, edited_fingerprint, attempts, first_error, last_error, cause, sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, expires_at, state, outcome, reason, forced, new_key, claimed_by, claims, replay, handed_to, max_failures, due_at, firm, waits, size, edited_payload, payload) VALUES (8, x'a8aed538cdc1ca48cb110437a9c3c44f25a1114149eb86956294288d6ba7f31d', 1, x'6f7264657273', x'', x'756e77616e746564', 1, x'6f72646572732e6669666f', x'757569642d756e77616e746564', 0, x'6163636f756e74', x'1064656475706c69636174696f6e5f696408756e77616e746564046e6f74650800ff2722c3a90d0a', x'7b22746f706963223a226f72646572732e6669666f222c2264656c6976657279223a7b22617474656d7074223a312c2262726f6b65725f6964223a2238626230623030312d656563312d346130382d393636642d316438313936333265373562222c226f72646572696e675f6b6579223a226163636f756e74222c2273656e745f6174223a22323032362d31322d33315430393a34303a32372e3837375a227d7d', x'7ab0a2f0971b8100357344c496ce4cca', NULL, 0, x'', x'', -6470881574174353554, 1798710027877000, 1, 0, 1798710028954556, 1798710028954556, 1798710029976214, 4920923045000000, x'646973636172646564', x'', x'', 0, 0, NULL, 0, 0, x'', 0, NULL, 0, 0, 8, NULL, x'756e77616e746564');
INSERT INTO oncemill_snapshot_failures (consumer, scope, id, attempts, crashes, last_count, first_error, first_failed_at, expires_at) VALUES (x'62696c6c696e67', x'', x'63393836333237622d646664652d383437312d383738362d633464633631623430346531', 1, 0, 6263082281407270959, x'74727920616761696e', 1798710027846018, 4920923045000000);
INSERT INTO oncemill_snapshot_lease_prune_marks (consumer, pruned_through) VALUES (x'6272696566', 1798710027548827);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027521445, NULL, 4920923045000000, 3153600000000000, 0, x'54443634513754415a4e3236425837554b363649545055525a57', 1, x'617069', x'75736572', x'63726561746564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027525034, NULL, 4920923045000000, 3153600000000000, 0, x'48334e474b595a5a595448374f565a4b3254454b575a474a454c', 1, x'617069', x'75736572', x'6465636c696e6564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027531512, NULL, 4920923045000000, 3153600000000000, 0, x'44474f4f4d5442575a4d4632455a5535493252595245334f4555', 1, x'63616c6c73', x'', x'6465636c696e6564', NULL, x'4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027572740, 1798710027574379, NULL, 3153600000000000, 1, x'4a5844565545323752565a47445a413341454a41335a5a4c5955', 1, x'63616c6c73', x'', x'68656c64', NULL, NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027528318, NULL, 4920923045000000, 3153600000000000, 0, x'52463636414b415247484533554f5a49505052544d4137544d42', 1, x'63616c6c73', x'', x'70616964', NULL, x'56353030');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027465157, NULL, 4920923045000000, 3153600000000000, 0, x'5237565a37494d5057434e324a5a344b324a46344c49414f5553', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'00ff2722c3a90d0a', x'0adf2130304d2c88ed00e400f34801be', x'4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027514137, NULL, 4920923045000000, 3153600000000000, 0, x'46324844333255565a3644424c48335a5a514e5237345154364f', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'313a6f313a32', x'd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027517949, NULL, 4920923045000000, 3153600000000000, 0, x'36414d4d44514447494c41565752425458444b5a57584b58534b', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027478108, NULL, 4920923045000000, 3153600000000000, 0, x'5846455a4a59335059495641425a32363548594b335941545051', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'353a2f73686f7031303a73747275637475726564', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027475146, NULL, 4920923045000000, 3153600000000000, 0, x'324a58424248555353434b5149594847585743515759554c4452', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'353a2f73686f70363a62696e617279', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027472471, NULL, 4920923045000000, 3153600000000000, 0, x'4a494832454343464c444e4d46474a4e4448595056464b555635', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'39303037313939323534373430393933', x'fde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027493815, NULL, 4920923045000000, 3153600000000000, 0, x'4e334a483750374e4c58444a5132375a4b4f4e354b5752574f46', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'6576656e74627269646765', x'2bfd14f43d17fc7cea24e0917a8879b42bfd14f43d17fc7c0000000000000000268ad70eb5bc4737', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027505893, NULL, 4920923045000000, 3153600000000000, 0, x'364143484e42525750425235473551564557484c5143514d374d', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'676f6f676c65', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027469172, NULL, 4920923045000000, 3153600000000000, 0, x'4f424246454b4b3550474a374c355643484732335a4445424545', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'686561646572', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027486153, NULL, 4920923045000000, 3153600000000000, 0, x'4c4f34533356335258574a57594e4454424a425a514554325644', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'696e2d736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027509715, NULL, 4920923045000000, 3153600000000000, 0, x'4253454a56334558534537574d545749534b5455554655524f48', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'6e616d6564', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027482078, NULL, 4920923045000000, 3153600000000000, 0, x'464657454642474d5755444b42364c4536463643543457335746', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_leases (processed_at, lapses_at, expires_at, retention_us, hold, token, revision, consumer, scope, id, fingerprint, result) VALUES (1798710027501845, NULL, 4920923045000000, 3153600000000000, 0, x'4d43483247324f4a45483352574c32473343475844453659324b', 1, x'6576656e7473', x'00ff2722c3a90d0a', x'75756964', x'a116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (1, 2, 1798710027644341, x'65646974', x'6f6e2d63616c6c', x'');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (2, 3, 1798710027647998, x'646973636172646564', x'6f6e2d63616c6c', x'726566756e646564');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (3, 4, 1798710027702444, x'7265706c6179', x'6f6e2d63616c6c', x'');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (4, 4, 1798710027730774, x'7265706c61796564', x'776f726b657220565249474b555848494f4d5553515446334a324d4c464c554950', x'');
INSERT INTO oncemill_snapshot_letter_history (entry, letter, at, action, actor, detail) VALUES (5, 8, 1798710029976829, x'646973636172646564', x'6f6e2d63616c6c', x'');
INSERT INTO oncemill_snapshot_operations (id, runner, started_at, expires_at, ended, stop_by, report, subjects) VALUES (x'534e415053484f54', 4922788474504457727, 1798710029972480, 4920923045000000, 1, x'', x'7b226b696e64223a2264697363617264222c226163746f72223a226f6e2d63616c6c222c227175657279223a22636f6e73756d65723d6f72646572735c753030323669643d385c75303032366f7065726174696f6e3d534e415053484f54222c22707265766965776564223a312c22636f756e7473223a5b7b226f7574636f6d65223a22646973636172646564222c226c657474657273223a317d5d7d', NULL);
INSERT INTO oncemill_snapshot_outbox (id, created_at, lane, attempts, seen, size, topic, last_error, ordering_key, uuid, metadata, payload) VALUES (1, 1798710027852459, x'3664666363633664653532313737323063343231393363343136636534643938', 0, 0, 83, x'63686172676573', NULL, x'6163636f756e74', x'757569642d6669727374', x'165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a', x'6669727374');
INSERT INTO oncemill_snapshot_outbox (id, created_at, lane, attempts, seen, size, topic, last_error, ordering_key, uuid, metadata, payload) VALUES (2, 1798710027855020, x'3664666363633664653532313737323063343231393363343136636534643938', 0, 0, 86, x'63686172676573', NULL, x'6163636f756e74', x'757569642d7365636f6e64', x'165f6f6e63656d696c6c5f6f72646572696e675f6b6579076163636f756e741064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a', x'7365636f6e64');
INSERT INTO oncemill_snapshot_outbox_locks (lane, expires_at) VALUES (x'3664666363633664653532313737323063343231393363343136636534643938', 4920923045000000);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027436122, 4920923045000000, x'617069', x'75736572', x'63726561746564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033230310800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027434496, 4920923045000000, x'617069', x'75736572', x'6465636c696e6564', x'cfff584e178b17b56a5f0980ce4069e4', x'48033430320800ff2722c3a90d0a012d084c6f636174696f6e00012b084c6f636174696f6e092f6f72646572732f37012d083a636f6e74656e7410abbcd13d63cccc6c5784ca5f6f7b10c7');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027728666, 4920923045000000, x'62696c6c696e67', x'', x'7265706c61796564', x'ae94da4c1a6fabab4512e07bd7f597ad', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027440595, 4920923045000000, x'63616c6c73', x'', x'6465636c696e6564', NULL, x'4563617264206465636c696e6564');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027437846, 4920923045000000, x'63616c6c73', x'', x'70616964', NULL, x'56353030');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027851354, 4920923045000000, x'63616c6c73', x'', x'7075626c6973682d6669727374', NULL, x'5674727565');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027854259, 4920923045000000, x'63616c6c73', x'', x'7075626c6973682d7365636f6e64', NULL, x'5674727565');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027412083, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'00ff2722c3a90d0a', x'0adf2130304d2c88ed00e400f34801be', x'4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027862669, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'313a62313a6b333a507574323a3041', x'76783c4e98c8e86efda2f54678b1247e', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027864616, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'313a62313a6f31353a4f424a4543545f46494e414c495a45313a37', x'e3b0c44298fc1c149afbf4c8996fb924e3b0c44298fc1c140000000000000000a446a3f12cef6bc4', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027428676, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'313a6f313a32', x'd8496ef853adad7615fa5e577bff2c7a', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027431293, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'32626664313466343364313766633763656132346530393137613838373962346232663838306238626165656331623964393066626161643635356537316264', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027860949, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'343a50616964313a37', x'a3c90e3b7448d23d9eacebd0ebf15caea3c90e3b7448d23d0000000000000000fb81b961af456e5e', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027418356, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'353a2f73686f7031303a73747275637475726564', x'2bfd14f43d17fc7cea24e0917a8879b4', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027866111, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'353a2f73686f70343a616d7170', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027416993, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'353a2f73686f70363a62696e617279', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027415567, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'39303037313939323534373430393933', x'fde7cae103624e1bec7b543951335b63', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027867888, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'627573', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027859082, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'636f6d7061726564', x'8164b39fcc34c4cbef66fbbd458d9a9e8164b39fcc34c4cb6b86b273ff34fce1', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027422862, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'6576656e74627269646765', x'2bfd14f43d17fc7cea24e0917a8879b42bfd14f43d17fc7c0000000000000000268ad70eb5bc4737', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027425720, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'676f6f676c65', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027414248, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'686561646572', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027421331, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'696e2d736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027427056, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'6e616d6564', x'e3b0c44298fc1c149afbf4c8996fb924', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027419745, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'736e73', x'2d711642b726b04401627ca9fbac32f5', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027856964, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'7479706564', x'06c264c46ad5ada9493abd3aa2383fb206c264c46ad5ada90000000000000000fb81b961af456e5e', x'4d0a757569642d6669727374251064656475706c69636174696f6e5f6964056669727374046e6f74650800ff2722c3a90d0a0566697273740b757569642d7365636f6e64261064656475706c69636174696f6e5f6964067365636f6e64046e6f74650800ff2722c3a90d0a067365636f6e64');
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027424457, 4920923045000000, x'6576656e7473', x'00ff2722c3a90d0a', x'75756964', x'a116c9ed46d6207734a43317d30fd88f', NULL);
INSERT INTO oncemill_snapshot_processed_events (processed_at, expires_at, consumer, scope, id, fingerprint, result) VALUES (1798710027918660, 4920923045000000, x'6f7264657273', x'', x'6170706c696564', x'b4267ce93cbba4e415504feb895f662d', NULL);
INSERT INTO oncemill_snapshot_prune_marks (consumer, pruned_through) VALUES (x'6272696566', 1798710027442067);
INSERT INTO oncemill_snapshot_runs (processed_at, lapses_at, expires_at, safe_until, inherited, token, revision, consumer, scope, id, fingerprint) VALUES (1798710027936787, 1798710027942924, 4920923045000000, NULL, 0, x'', 0, x'7061796f757473', x'', x'7061796f7574', x'04dc4f3db0e1d5ced709482dc7b86ade');
INSERT INTO oncemill_snapshot_steps (recorded_at, safe_until, hold, revision, consumer, scope, id, name, result) VALUES (1798710027940752, 1798796427936787, 1, 0, x'7061796f757473', x'', x'7061796f7574', x'706179', NULL);
INSERT INTO oncemill_snapshot_steps (recorded_at, safe_until, hold, revision, consumer, scope, id, name, result) VALUES (1798710027939472, 1798796427936787, 0, 0, x'7061796f757473', x'', x'7061796f7574', x'72657365727665', x'2261353464653461332d643535612d386139392d623064302d62306435623166336264613122');
INSERT INTO oncemill_snapshot_troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) VALUES (1554105037987595098, x'62696c6c696e67', 1798710027607408, 1798710027844719, x'74727920616761696e', NULL, x'', 1798710027850374, 4920923045000000);
INSERT INTO oncemill_snapshot_troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) VALUES (3465583746051051686, x'7061796f757473', 1798710027943645, 1798710027943645, x'64656475703a20746865206f7574636f6d6520697320756e6b6e6f776e2c20736f20746865206b65792069732068656c6420756e74696c20697420697320736574746c65643a207468652073746570202270617922206661696c65642c20616e64206d617920686176652074616b656e206566666563742028636f6e73756d657220227061796f757473222c2073636f70652022222c20494420227061796f757422293a20756e657870656374656420454f46', NULL, x'', 1798710029960545, 4920923045000000);
INSERT INTO oncemill_snapshot_troubles (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at) VALUES (6684551391113888413, x'6f7264657273', 1798710027928527, 1798710027928527, x'7468652062616e6b20697320646f776e', NULL, x'', 1798710029960172, 4920923045000000);
