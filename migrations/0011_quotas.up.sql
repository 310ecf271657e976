-- Quotas are in the directory, where a namespace's own keys cannot reach them.
DO $$
BEGIN
    IF current_schema <> 'halfpast' THEN
        RETURN;
    END IF;

    -- A quota of 0 is no quota.
    ALTER TABLE "halfpast".namespaces
        ADD max_publish_rate bigint NOT NULL DEFAULT 0,
        ADD max_waiting      bigint NOT NULL DEFAULT 0,
        ADD max_stored_bytes bigint NOT NULL DEFAULT 0,
        ADD max_topics       bigint NOT NULL DEFAULT 0,
        ADD quotas_at        timestamptz NOT NULL DEFAULT 'epoch', -- when they last changed
        ADD spent_until      timestamptz NOT NULL DEFAULT 'epoch'; -- nodes have drawn publish_rate's messages up to this time

    -- How many messages a second each node has just let in, for a namespace that has a publish_rate.
    CREATE TABLE "halfpast".publish_rates (
        namespace text COLLATE "C",
        node      text COLLATE "C",
        rate      float8 NOT NULL,
        at        timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (namespace, node)
    ) WITH (vacuum_truncate = off);
END $$;

-- What the namespace stores, as it was last measured. repo/tally.go keeps it.
CREATE TABLE halfpast.tally (
    only_row        boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    log_bytes       bigint NOT NULL DEFAULT 0,
    held_bytes      bigint NOT NULL DEFAULT 0, -- in timers, half messages and dead letters
    held_counted_at timestamptz NOT NULL DEFAULT 'epoch',
    held_count_took interval NOT NULL DEFAULT '0'
) WITH (vacuum_truncate = off);
INSERT INTO halfpast.tally DEFAULT VALUES;

-- The size of each stretch of a queue's log that has been measured.
CREATE TABLE halfpast.log_stretches (
    topic_id     bigint,
    first_offset bigint NOT NULL,
    end_offset   bigint,
    bytes        bigint NOT NULL,
    upto         bigint NOT NULL, -- a running total of bytes along the queue, this stretch included
    queue        int,
    log_rows     int NOT NULL,
    PRIMARY KEY (topic_id, queue, end_offset)
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);
