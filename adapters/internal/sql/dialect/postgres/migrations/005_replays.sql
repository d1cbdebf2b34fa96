ALTER TABLE {dead_letters}
    -- What the message's context said of it, as JSON, or NULL if that is unknown.
    ADD COLUMN arrival      bytea,
    -- While a letter is marked: its replay, that replay's worker, and its limit, unless 0.
    ADD COLUMN replay       bigint NOT NULL DEFAULT 0,
    ADD COLUMN handed_to    text NOT NULL DEFAULT '',
    ADD COLUMN max_failures bigint NOT NULL DEFAULT 0;

CREATE INDEX dead_letters_due ON {dead_letters} (consumer, sent_at, letter) WHERE state = 'marked';
CREATE INDEX dead_letters_event ON {dead_letters} (id, letter);

-- Replays and other changes to many letters, as the console that runs each reports them.
CREATE TABLE {operations} (
    id         text NOT NULL PRIMARY KEY,
    runner     bigint NOT NULL, -- a random number, by which the console that began it knows so
    started_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL, -- 30 days after its last report
    ended      boolean NOT NULL,
    stop_by    bytea NOT NULL, -- empty unless someone has asked it to stop
    report     bytea NOT NULL, -- JSON
    subjects   bytea -- its letters, until it ends
);

CREATE INDEX operations_newest ON {operations} (started_at);
CREATE INDEX operations_expiry ON {operations} (expires_at);

INSERT INTO {migrations} (version, oldest_code) VALUES (5, 1);
