-- Failed attempts at events that are not parked.
CREATE TABLE IF NOT EXISTS {failures} (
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

CREATE TABLE IF NOT EXISTS {dead_letters} (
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

CREATE TABLE IF NOT EXISTS {letter_history} (
    entry  bigint AUTO_INCREMENT PRIMARY KEY,
    letter bigint NOT NULL,
    at     bigint NOT NULL,
    action varbinary(32) NOT NULL,
    actor  longblob NOT NULL,
    detail longblob NOT NULL,
    INDEX letter (letter),
    FOREIGN KEY (letter) REFERENCES {dead_letters} (letter) ON DELETE CASCADE
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Workers that are running. Each renews its rows before they expire.
CREATE TABLE IF NOT EXISTS {workers} (
    worker     varbinary(1024) NOT NULL,
    consumer   varbinary(255) NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (worker, consumer),
    INDEX expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO {migrations} (version, oldest_code, applied_at) VALUES (2, 1, {now});
