-- What Workers have said of their consumers.
CREATE TABLE {consumers} (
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
CREATE TABLE {counts} (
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

CREATE INDEX counts_expiry ON {counts} (expires_at);

-- What has lately gone wrong for a consumer in one process.
CREATE TABLE {troubles} (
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

INSERT INTO {migrations} (version, oldest_code) VALUES (6, 1);
