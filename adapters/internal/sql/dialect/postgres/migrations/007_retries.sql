-- A letter in the state 'parked' needs no person while it has a due time, or waits.
ALTER TABLE {dead_letters}
    -- When it is tried again by itself. A firm time is the handler's own, and is never brought forward.
    ADD COLUMN due_at timestamptz,
    ADD COLUMN firm   boolean NOT NULL DEFAULT false,
    -- It has not run, and does once it is the first open letter of its ordering key.
    ADD COLUMN waits  boolean NOT NULL DEFAULT false;

CREATE INDEX dead_letters_retrying ON {dead_letters} (consumer, due_at) WHERE state = 'parked' AND due_at IS NOT NULL;
CREATE INDEX dead_letters_untimed ON {dead_letters} (consumer, waits, parked_at) WHERE state = 'parked' AND due_at IS NULL;

DROP INDEX {dead_letters_group};
CREATE INDEX dead_letters_line ON {dead_letters} (consumer, ordering_key, sent_at, letter)
    WHERE closed_at IS NULL AND length(ordering_key) > 0;

-- A hash of what last_error folds to, or 0 until that has been worked out.
ALTER TABLE {dead_letters} ADD COLUMN cause bigint NOT NULL DEFAULT 0;
CREATE INDEX dead_letters_causes ON {dead_letters} (cause, consumer) INCLUDE (state, due_at, waits, parked_at, letter) WHERE closed_at IS NULL;
CREATE INDEX dead_letters_by_cause ON {dead_letters} (cause, sent_at, letter) WHERE closed_at IS NULL;

-- A cause never outlives its error, whoever changes that.
CREATE FUNCTION {unfile_cause}() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.cause := 0;
    RETURN NEW;
END
$$;

CREATE TRIGGER unfile_cause BEFORE UPDATE OF last_error ON {dead_letters}
FOR EACH ROW WHEN (NEW.last_error <> OLD.last_error) EXECUTE FUNCTION {unfile_cause}();

-- Relays take the lanes of each topic in turn. Those of v1 leave the column empty.
ALTER TABLE {outbox_lanes} ADD COLUMN topic text NOT NULL DEFAULT '';
DROP INDEX {outbox_lanes_failing_due_at_idx};
CREATE INDEX outbox_lanes_turns ON {outbox_lanes} (failing, topic, due_at);

INSERT INTO {migrations} (version, oldest_code) VALUES (7, 1);
