-- A letter in the state 'parked' needs no person while it has a due time, or waits.

-- When it is tried again by itself. A firm time is the handler's own, and is never brought forward.
ALTER TABLE {dead_letters} ADD COLUMN due_at INTEGER;
ALTER TABLE {dead_letters} ADD COLUMN firm INTEGER NOT NULL DEFAULT 0;
-- It has not run, and does once it is the first open letter of its ordering key.
ALTER TABLE {dead_letters} ADD COLUMN waits INTEGER NOT NULL DEFAULT 0;

CREATE INDEX {dead_letters_retrying} ON {dead_letters} (consumer, due_at) WHERE state = 'parked' AND due_at IS NOT NULL;
CREATE INDEX {dead_letters_untimed} ON {dead_letters} (consumer, waits, parked_at) WHERE state = 'parked' AND due_at IS NULL;

DROP INDEX {dead_letters_group};
CREATE INDEX {dead_letters_line} ON {dead_letters} (consumer, ordering_key, sent_at, letter)
    WHERE closed_at IS NULL AND length(ordering_key) > 0;

-- A hash of what last_error folds to, or 0 until that has been worked out.
ALTER TABLE {dead_letters} ADD COLUMN cause INTEGER NOT NULL DEFAULT 0;
CREATE INDEX {dead_letters_causes} ON {dead_letters} (cause, consumer, state, due_at, waits, parked_at, closed_at) WHERE closed_at IS NULL;
CREATE INDEX {dead_letters_by_cause} ON {dead_letters} (cause, sent_at, letter) WHERE closed_at IS NULL;

-- A cause never outlives its error, whoever changes that.
CREATE TRIGGER {unfile_cause} AFTER UPDATE OF last_error ON {dead_letters} WHEN NEW.last_error <> OLD.last_error BEGIN
    UPDATE {dead_letters} SET cause = 0 WHERE letter = NEW.letter;
END;

INSERT INTO {migrations} (version, oldest_code) VALUES (7, 1);
