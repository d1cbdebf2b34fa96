-- What Workers have said of their consumers.
CREATE TABLE IF NOT EXISTS {consumers} (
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
CREATE TABLE IF NOT EXISTS {counts} (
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
CREATE TABLE IF NOT EXISTS {troubles} (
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

INSERT INTO {migrations} (version, oldest_code, applied_at) VALUES (6, 1, {now});
