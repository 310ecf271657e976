-- Makes the topic the unit of locking and of background work. Nothing here grows with the data: the only indexes that
-- it builds are on tables that hold settings, or rows in transit.

-- Fencing off the first release. Its nodes look at the schema only when they start, take other locks, and ignore
-- settings that they do not know, so they must not go on. Each of their reads and writes needs one of the names that
-- change here. The first statement takes their catalog lock, which waits for their writes in progress.
SELECT pg_advisory_xact_lock(1214344294, 0) WHERE current_schema = 'halfpast';
ALTER TABLE halfpast.topics RENAME retention_ms TO keep_for_ms;
ALTER TABLE halfpast.groups RENAME version TO revision;
ALTER TABLE halfpast.producers RENAME settings TO check_settings;
ALTER TABLE halfpast.api_keys RENAME id TO key_id;
ALTER TABLE halfpast.lookup_runs RENAME marks TO ends;
ALTER TABLE halfpast.garbage RENAME kind TO noun;
ALTER TABLE halfpast.idempotency_keys RENAME created_at TO used_at;
ALTER VIEW halfpast.bounds RENAME stored_at TO last_stored_at;

-- Its publishes and its /readyz call these two, and answer this SQLSTATE with a 503.
CREATE OR REPLACE FUNCTION halfpast.require(ok boolean, code text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'halfpast: the database has been upgraded past this node''s release' USING ERRCODE = 'lock_not_available';
END $$;
CREATE OR REPLACE FUNCTION halfpast.append(
    lock_class int, locks int[], topic_ids bigint[], queues int[], skips int[], counts int[],
    hash_cuts int[], byte_cuts int[], all_hashes int[], all_messages bytea
) RETURNS TABLE (row_offset bigint, row_stored_at timestamptz, era timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM halfpast.require(false, '');
END $$;

-- expect aborts a pipelined transaction before its COMMIT, with a code that the server knows.
CREATE FUNCTION halfpast.expect(ok boolean, code text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF ok IS NOT TRUE THEN
        RAISE EXCEPTION 'halfpast: a cache was out of date; the node will refresh it' USING ERRCODE = code;
    END IF;
END $$;
REVOKE ALL ON FUNCTION halfpast.expect FROM PUBLIC;

-- The lowest schema version that a binary must know to run on this database. A migration that only adds leaves it alone.
ALTER TABLE halfpast.settings ADD oldest_binary int NOT NULL DEFAULT 2;

-- One key can have several uses. These are NULL in rows from before this migration.
ALTER TABLE halfpast.idempotency_keys
    ADD caller    text,     -- the id of the API key; empty for the admin token
    ADD topic_ids bigint[]; -- the use lapses once all of them have been deleted

-- Background work, by topic.

CREATE INDEX ON halfpast.outbox (topic, seq);
CREATE INDEX ON halfpast.schedules (topic_id, next_at) WHERE next_at IS NOT NULL;
CREATE INDEX ON halfpast.groups (consumer_expiry_ms) WHERE consumer_expiry_ms IS NOT NULL;

ALTER TABLE halfpast.schedules ADD error text; -- why its last run could not be published

-- A topic's jobs that are failing.
CREATE TABLE halfpast.job_errors (
    topic_id bigint,
    job      text COLLATE "C",
    since    timestamptz NOT NULL DEFAULT now(),
    error    text NOT NULL,
    PRIMARY KEY (topic_id, job)
);

-- Rows that could not be applied. They are for an operator, and no node ever deletes one.
CREATE TABLE halfpast.set_aside (
    id           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    set_aside_at timestamptz NOT NULL DEFAULT now(),
    source       text NOT NULL CHECK (source IN ('outbox', 'timers')), -- the table that it came from
    topic        text COLLATE "C",
    error        text NOT NULL,
    content      jsonb NOT NULL -- the whole row
);
CREATE INDEX ON halfpast.set_aside (topic);

-- The topics and hashes of the transactions that were undecided, of those prepared in a stretch of time.
CREATE TABLE halfpast.half_runs (
    producer_id bigint,
    first_at    timestamptz NOT NULL,
    last_at     timestamptz,
    topic_ids   bigint[] NOT NULL,
    hashes      int[] NOT NULL,
    PRIMARY KEY (producer_id, last_at)
) WITH (toast_tuple_target = 8160);

-- append_rows adds rows to the log. It is a function so that the locks are taken only when all the data has arrived,
-- and so that the heads are read by a statement of their own, whose snapshot is newer than the locks.
-- Row i comes after skips[i] messages of this call in its queue. Its hashes and bytes run from cut i to cut i + 1.
CREATE FUNCTION halfpast.append_rows(
    lock_class int, locks int[], topic_ids bigint[], queues int[], skips int[], counts int[],
    hash_cuts int[], byte_cuts int[], all_hashes int[], all_messages bytea
) RETURNS TABLE (row_offset bigint, row_stored_at timestamptz, era timestamptz) LANGUAGE plpgsql AS $$
DECLARE
    stamp    timestamptz;
    appended int;
BEGIN
    -- The locks are those of the queues, in ascending order. Deleting a topic takes them too.
    PERFORM pg_advisory_xact_lock(lock_class, k) FROM unnest(locks) k;
    stamp := date_trunc('milliseconds', clock_timestamp(), 'UTC');
    RETURN QUERY
    INSERT INTO halfpast.log (topic_id, queue, first_offset, stored_at, count, bytes, hashes, messages)
    SELECT topic_ids[i], queues[i], b.head + skips[i], greatest(stamp, b.last_stored_at), counts[i], byte_cuts[i + 1] - byte_cuts[i],
           all_hashes[hash_cuts[i] + 1:hash_cuts[i + 1]], substr(all_messages, byte_cuts[i] + 1, byte_cuts[i + 1] - byte_cuts[i])
    FROM generate_series(1, cardinality(topic_ids)) i,
         -- OFFSET keeps this a loop over i, so that rows go in and come back in order.
         LATERAL (SELECT head, last_stored_at FROM halfpast.bounds WHERE topic_id = topic_ids[i] AND queue = queues[i] OFFSET 0) b
    RETURNING first_offset, stored_at, pg_postmaster_start_time();
    GET DIAGNOSTICS appended = ROW_COUNT;
    IF appended < cardinality(topic_ids) THEN
        PERFORM halfpast.expect(false, 'HP404');
    END IF;
END $$;
REVOKE ALL ON FUNCTION halfpast.append_rows FROM PUBLIC;
