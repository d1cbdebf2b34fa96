-- What the message's context said of it, as JSON, or NULL if that is unknown.
ALTER TABLE {dead_letters} ADD COLUMN arrival BLOB;

-- While a letter is marked: its replay, that replay's worker, and its limit, unless 0.
ALTER TABLE {dead_letters} ADD COLUMN replay INTEGER NOT NULL DEFAULT 0;
ALTER TABLE {dead_letters} ADD COLUMN handed_to TEXT NOT NULL DEFAULT '';
ALTER TABLE {dead_letters} ADD COLUMN max_failures INTEGER NOT NULL DEFAULT 0;

CREATE INDEX {dead_letters_due} ON {dead_letters} (consumer, sent_at, letter) WHERE state = 'marked';
CREATE INDEX {dead_letters_event} ON {dead_letters} (id, letter);

-- Replays and other changes to many letters, as the console that runs each reports them.
CREATE TABLE {operations} (
    id         TEXT NOT NULL PRIMARY KEY,
    runner     INTEGER NOT NULL, -- a random number, by which the console that began it knows so
    started_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL, -- 30 days after its last report
    ended      INTEGER NOT NULL,
    stop_by    BLOB NOT NULL, -- empty unless someone has asked it to stop
    report     BLOB NOT NULL, -- JSON
    subjects   BLOB -- its letters, until it ends
) STRICT;

CREATE INDEX {operations_newest} ON {operations} (started_at);
CREATE INDEX {operations_expiry} ON {operations} (expires_at);

INSERT INTO {migrations} (version, oldest_code) VALUES (5, 1);
