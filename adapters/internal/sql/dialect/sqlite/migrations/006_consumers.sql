-- What Workers have said of their consumers.
CREATE TABLE {consumers} (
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
CREATE TABLE {counts} (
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

CREATE INDEX {counts_expiry} ON {counts} (expires_at);

-- What has lately gone wrong for a consumer in one process.
CREATE TABLE {troubles} (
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

INSERT INTO {migrations} (version, oldest_code) VALUES (6, 1);
