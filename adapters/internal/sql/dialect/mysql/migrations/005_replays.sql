-- On MySQL, version 2 has the columns for replays.

-- Replays and other changes to many letters, as the console that runs each reports them.
CREATE TABLE IF NOT EXISTS {operations} (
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

INSERT INTO {migrations} (version, oldest_code, applied_at) VALUES (5, 1, {now});
