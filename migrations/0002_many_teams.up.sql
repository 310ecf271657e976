-- Nothing here grows with the data: the only indexes that it builds are on tables that hold settings, or rows in transit.
--
-- Every namespace's schema is made by these same files, with its own name in place of the prefix halfpast and a dot.
-- Written with quotes, the name stays, and means the schema of the default namespace, which has what they all share.

-- ==================== Fencing off the first release ====================

-- Its nodes look at the schema only when they start, take other locks, and ignore settings that they do not know, so
-- they must not go on. Each of their reads and writes needs one of the names that change here. The first statement
-- takes their catalog lock, which waits for their writes in progress.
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

-- ==================== Stale caches, versions and idempotency keys ====================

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

-- A batch's reply is written while its queues are locked, so it should cost little: it stays in its row if it fits.
ALTER TABLE halfpast.idempotency_keys SET (toast_tuple_target = 8160);
DO $$
BEGIN
    ALTER TABLE halfpast.idempotency_keys ALTER reply SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- the first migration has warned of it
END $$;

-- No plan depends on these columns. Sampling them is most of what ANALYZE costs, and copies messages and secrets into
-- pg_statistic.
ALTER TABLE halfpast.settings ALTER ticket_secret SET STATISTICS 0;
ALTER TABLE halfpast.idempotency_keys ALTER reply SET STATISTICS 0;
ALTER TABLE halfpast.groups ALTER settings SET STATISTICS 0;
ALTER TABLE halfpast.group_states ALTER state SET STATISTICS 0;
ALTER TABLE halfpast.dead_letters ALTER meta SET STATISTICS 0, ALTER body SET STATISTICS 0;
ALTER TABLE halfpast.timers ALTER meta SET STATISTICS 0, ALTER body SET STATISTICS 0;
ALTER TABLE halfpast.schedules ALTER message SET STATISTICS 0;
ALTER TABLE halfpast.producers ALTER check_settings SET STATISTICS 0, ALTER secret SET STATISTICS 0;
ALTER TABLE halfpast.transactions ALTER checks SET STATISTICS 0, ALTER messages SET STATISTICS 0;
ALTER TABLE halfpast.outbox ALTER fields SET STATISTICS 0, ALTER body SET STATISTICS 0;

-- ==================== Background work, by topic ====================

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
ALTER TABLE halfpast.set_aside ALTER content SET STATISTICS 0;

-- The topics and hashes of the transactions that were undecided, of those prepared in a stretch of time.
CREATE TABLE halfpast.half_runs (
    producer_id bigint,
    first_at    timestamptz NOT NULL,
    last_at     timestamptz,
    topic_ids   bigint[] NOT NULL,
    hashes      int[] NOT NULL,
    PRIMARY KEY (producer_id, last_at)
) WITH (toast_tuple_target = 8160);
ALTER TABLE halfpast.half_runs ALTER hashes SET STATISTICS 0;

-- ==================== The log ====================

-- append_rows adds rows to the log. It is a function so that the locks are taken only when all the data has arrived,
-- and so that the heads are read by a statement of their own, whose snapshot is newer than the locks.
-- Row i comes after skips[i] messages of this call in its queue. Its hashes and bytes run from cut i to cut i + 1.
-- A lone small row arrives all at once, and takes a short cut that must do the same: appendRow in repo/append.go.
-- A commit that namespaces share has only small publishes, and takes all its locks first: repo/publish_shared.go.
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

-- written_in is the start time of the PostgreSQL that wrote a row, as a name for it. A cursor carries these names, and
-- so can tell without any clock whether a failover has put other messages before it. Rows that are already here take
-- the default as of now, which PostgreSQL records once and does not write into them.
ALTER TABLE halfpast.log ADD written_in timestamptz NOT NULL DEFAULT pg_postmaster_start_time();
-- That of the last row that retention took.
ALTER TABLE halfpast.floors ADD written_in timestamptz;

-- PostgreSQL waits for a synchronous standby only in a transaction that has written to the WAL. To lock one of these
-- rows is such a write, and leaves nothing to vacuum. Each session takes the row of its own process id, so that few
-- share one.
CREATE TABLE halfpast.standby_marks (slot int PRIMARY KEY);
INSERT INTO halfpast.standby_marks SELECT generate_series(0, 1023);

-- ==================== Groups ====================

-- A group's step writes in proportion to what it changed. Like retries and dead_letters, the rows of both tables change
-- only together with their state's row in group_states.

-- A state that is too large to rewrite at every step keeps its spans in a journal. The entry whose version is
-- journal_from has them all, and each later one has what the step of its version changed.
ALTER TABLE halfpast.group_states ADD journal_from bigint; -- NULL if the row has the whole state

CREATE TABLE halfpast.group_journals (
    group_id bigint,
    version  bigint,
    consumer text COLLATE "C",
    entry    bytea NOT NULL,
    PRIMARY KEY (group_id, consumer, version)
) WITH (toast_tuple_target = 8160, vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0,
        toast.vacuum_truncate = off, toast.autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_cost_delay = 0);
ALTER TABLE halfpast.group_journals ALTER entry SET STORAGE EXTERNAL, ALTER entry SET STATISTICS 0;

-- The last error of each message that holds up its key or queue, until it is finished.
CREATE TABLE halfpast.hold_up_errors (
    group_id bigint,
    "offset" bigint,
    queue    int,
    consumer text COLLATE "C",
    error    text NOT NULL,
    PRIMARY KEY (group_id, consumer, queue, "offset")
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);

-- How many of a group's lost messages an operator has dismissed, so that they no longer count against its health.
ALTER TABLE halfpast.groups ADD dismissed bigint NOT NULL DEFAULT 0;

-- ==================== Push and schedules ====================

-- The nodes look through the push groups for work that nobody has in hand.
CREATE INDEX groups_push_idx ON halfpast.groups (id) WHERE settings ? 'push';
-- The secret that a rotation replaced, and until when it signs too, in Unix milliseconds.
ALTER TABLE halfpast.producers
    ADD old_secret text NOT NULL DEFAULT '',
    ADD old_secret_until_ms bigint NOT NULL DEFAULT 0;
ALTER TABLE halfpast.producers ALTER old_secret SET STATISTICS 0;

ALTER TABLE halfpast.schedules ADD paused boolean NOT NULL DEFAULT false; -- while it is, next_at is NULL

-- ==================== Transactions in order ====================

-- A commit that waits for an earlier transaction has the state 'waiting', and keeps its half
-- messages. It has no decided_at until it takes effect, so the time for which it is remembered starts only then.
ALTER TABLE halfpast.transactions
    ADD order_key     text COLLATE "C",
    ADD place         bigint,      -- that of its row in chain_links
    ADD waiting_since timestamptz, -- when it was committed, if it had to wait
    ADD waiting_for   text;        -- the id of the transaction that was then first in its chain
ALTER TABLE halfpast.transactions DROP CONSTRAINT transactions_check;
ALTER TABLE halfpast.transactions ADD CONSTRAINT transactions_check
    CHECK ((state IN ('prepared', 'unresolved', 'waiting')) = (messages IS NOT NULL)) NOT VALID;

-- A chain is a producer's transactions with one order key that have neither taken effect nor been rolled back.
CREATE TABLE halfpast.chain_links (
    producer_id    bigint,
    place          bigint,      -- rises in the order in which the prepares were stored
    first_check_at timestamptz, -- as the prepare planned it; NULL once it has been moved up
    bytes          int NOT NULL,
    committed      boolean NOT NULL DEFAULT false,
    order_key      text COLLATE "C",
    id             text COLLATE "C" NOT NULL,
    PRIMARY KEY (producer_id, order_key, place)
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);

-- A chain has a row here only while some commit waits in it.
CREATE TABLE halfpast.waiting_chains (
    producer_id bigint,
    id          bigint NOT NULL,   -- names the job that releases it
    last_commit bigint NOT NULL,   -- the highest place that has been committed
    releasing   boolean NOT NULL,  -- commits at its front wait for nothing but the next step
    order_key   text COLLATE "C",
    topic_ids   bigint[] NOT NULL, -- of its commits; their timers do not fire while it is releasing
    PRIMARY KEY (producer_id, order_key)
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX ON halfpast.waiting_chains (id) WHERE releasing;

-- ==================== Access ====================

ALTER TABLE halfpast.api_keys
    ADD expires_at   timestamptz,
    ADD last_used_at timestamptz, -- to the minute
    ADD ends_with    text COLLATE "C"; -- the key that made this one, if that has an expiry: revoking it revokes this

-- One row for each call that changed something. Work done in steps rewrites its row with each step.
CREATE TABLE halfpast.audit_events (
    id       bigint PRIMARY KEY,
    at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    actor    text COLLATE "C" NOT NULL,
    actor_id text COLLATE "C" NOT NULL, -- empty where there is none, as are the names below
    action   text NOT NULL,
    topic    text COLLATE "C" NOT NULL,
    "group"  text NOT NULL,
    producer text NOT NULL,
    detail   jsonb NOT NULL
);
ALTER TABLE halfpast.audit_events ALTER detail SET STATISTICS 0;
CREATE INDEX ON halfpast.audit_events (at, id);
CREATE INDEX ON halfpast.audit_events (topic, at, id);

-- ==================== Namespaces and quotas ====================

ALTER TABLE halfpast.settings ADD namespace text; -- whose schema this is; NULL in that of the default one

DO $$
BEGIN
    IF current_schema <> 'halfpast' THEN
        RETURN;
    END IF;

    CREATE TABLE "halfpast".namespaces (
        name       text COLLATE "C" PRIMARY KEY,
        id         bigint NOT NULL,
        version    int NOT NULL DEFAULT 0, -- of its schema, so that a migration need not look into each
        created_at timestamptz NOT NULL DEFAULT now(),
        closed_at  timestamptz NOT NULL DEFAULT now(), -- when a node last closed it

        -- Quotas are here, where a namespace's own keys cannot reach them. One of 0 is no quota.
        max_publish_rate bigint NOT NULL DEFAULT 0,
        max_waiting      bigint NOT NULL DEFAULT 0,
        max_stored_bytes bigint NOT NULL DEFAULT 0,
        max_topics       bigint NOT NULL DEFAULT 0,
        quotas_at        timestamptz NOT NULL DEFAULT 'epoch', -- when they last changed
        spent_until      timestamptz NOT NULL DEFAULT 'epoch' -- nodes have drawn publish_rate's messages up to this time
    );
    INSERT INTO "halfpast".namespaces (name, id) VALUES ('default', 0);

    -- When a namespace next needs a node. repo/wakeups.go has the rules.
    CREATE TABLE "halfpast".wakeups (
        namespace text COLLATE "C",
        owner     text COLLATE "C", -- the node or the transaction that left it
        leased    boolean NOT NULL DEFAULT false, -- that node has the namespace open
        at        timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (namespace, owner)
    ) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);
    CREATE INDEX ON "halfpast".wakeups (at);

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

-- ==================== The view and the function that applications use ====================

-- raw_bytes gives a body back as it was posted raw. It mirrors Message.RawBytes in internal/mq, which describes the
-- note of whitespace.
CREATE FUNCTION halfpast.raw_bytes(meta jsonb, body bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF meta -> 'binary' IS NOT NULL THEN
        RETURN body;
    ELSIF meta -> 'spaced' IS NOT NULL THEN
        RETURN (
            SELECT string_agg(substr(body, copied - size + 1, size) || convert_to(spaces, 'UTF8'), '' ORDER BY n)
                   || substr(body, max(copied) + 1)
            FROM (SELECT n, part[1]::int AS size, part[2] AS spaces, (sum(part[1]::int) OVER (ORDER BY n))::int AS copied
                  FROM regexp_matches(meta ->> 'spaces', '([0-9]+)([^0-9]+)', 'g') WITH ORDINALITY p (part, n)) parts);
    ELSIF substr(body, 1, 1) = '"'::bytea
          AND meta ->> 'content_type' ~* E'^\\s*(text/[^;]*|application/x-www-form-urlencoded)\\s*(;|$)'
          AND meta ->> 'content_type' !~* E'^[^;]*\\+json\\s*(;|$)' THEN
        -- PostgreSQL's text cannot hold NUL, so the string is cut at each \u0000 and its pieces are joined as bytes.
        -- Escaped backslashes are respelled first, so that none is taken for the start of one.
        RETURN (
            SELECT string_agg(convert_to(piece, 'UTF8'), decode('00', 'hex') ORDER BY n)
            FROM json_array_elements_text(('[' || replace(replace(convert_from(body, 'UTF8'),
                     E'\\\\', E'\\u005c'), E'\\u0000', '","') || ']')::json) WITH ORDINALITY p (piece, n));
    END IF;
    RETURN body;
END $$;
GRANT EXECUTE ON FUNCTION halfpast.raw_bytes TO PUBLIC; -- the view calls it with its reader's rights

-- Replacing the view, with the new columns last, keeps its grants and the views that people have built on it.
CREATE OR REPLACE VIEW halfpast.messages AS
SELECT t.name AS topic, l.queue, l.first_offset + m.n AS "offset", m.id,
       (f.meta ->> 'published_at')::timestamptz AS published_at, l.stored_at,
       f.meta ->> 'tag' AS tag,
       ARRAY(SELECT jsonb_array_elements_text(f.meta -> 'keys')) AS keys,
       f.meta ->> 'order_key' AS order_key,
       coalesce(f.meta -> 'properties', '{}') AS properties,
       f.meta ->> 'content_type' AS content_type,
       f.meta ->> 'producer' AS producer,
       f.meta ->> 'transaction_id' AS transaction_id,
       CASE WHEN f.meta -> 'binary' IS NULL THEN convert_from(m.body, 'UTF8')::json END AS body,
       m.body AS body_bytes,
       halfpast.raw_bytes(f.meta, m.body) AS raw_bytes,
       l.stored_at + (f.meta ->> 'ttl_ms')::bigint * interval '1 ms' AS expires_at
FROM halfpast.topics t
JOIN halfpast.log l ON l.topic_id = t.id,
     halfpast.unpack(l.messages) m,
     LATERAL (SELECT convert_from(m.meta, 'UTF8')::jsonb AS meta OFFSET 0) f;
COMMENT ON VIEW halfpast.messages IS
    'Every stored message. body is NULL for a binary one; body_bytes never is. raw_bytes is what was posted raw.';

-- publish gains the argument ttl, and only a new function can. A second one of the same name would make calls and
-- GRANTs ambiguous, and dropping the old one would fail the calls under way and whatever people have bound to it. So the
-- old one is renamed, hands its owner and its grants to the new one, and from then on only calls that.
ALTER FUNCTION halfpast.publish RENAME TO publish_without_ttl;

-- publish only writes to the outbox, so it holds no lock that a node or another caller could wait for. It is one
-- function for every type of body, so that one GRANT covers it.
CREATE FUNCTION halfpast.publish(
    topic text, body anycompatible, tag text DEFAULT NULL, keys text[] DEFAULT NULL, properties jsonb DEFAULT NULL,
    order_key text DEFAULT NULL, delay interval DEFAULT NULL, deliver_at timestamptz DEFAULT NULL,
    timer text DEFAULT NULL, priority int DEFAULT NULL, content_type text DEFAULT NULL, ttl interval DEFAULT NULL
) RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name_form constant text := '^[A-Za-z0-9][A-Za-z0-9_.:-]{0,126}$';
    name_help constant text := 'is not a valid name; use 1 to 127 of A-Z a-z 0-9 _ - . : starting with a letter or digit';
    rules     jsonb := (SELECT publish_rules FROM halfpast.settings);
    label     int := rules -> 'label_bytes';
    label_help text := format('is over the limit of %s bytes; shorten it', label);
    called_at timestamptz := clock_timestamp();
    is_binary boolean := pg_typeof(body) = 'bytea'::regtype;
    new_id    uuid := gen_random_uuid();
    target    halfpast.topics;
    bytes     bytea;
    due       timestamptz;
    ttl_ms    numeric := ceil(extract(epoch FROM ttl) * 1000);
BEGIN
    -- Built-in types only: converting any other would run the caller's own casts with this function's rights.
    PERFORM halfpast.refuse_unless(
        pg_typeof(body) = ANY ('{json,jsonb,text,varchar,bytea,boolean,int2,int4,int8,numeric,float4,float8}'::regtype[]),
        'body', 'is not json, jsonb, text, bytea, a number or a boolean; pass to_json(value)');
    PERFORM halfpast.refuse_unless(coalesce(topic, '') COLLATE "C" ~ name_form, 'topic', name_help),
            halfpast.refuse_unless(body IS NOT NULL, 'body', 'is NULL; pass JSON or bytea');
    SELECT * INTO target FROM halfpast.topics t WHERE t.name = publish.topic;
    PERFORM halfpast.refuse_unless(target.id IS NOT NULL OR (rules -> 'auto_create')::boolean, 'topic',
        format('does not exist; create it with PUT /v1/topics/%s', topic));

    IF is_binary THEN
        bytes := body;
    ELSIF pg_typeof(body) IN ('text'::regtype, 'varchar'::regtype) THEN
        bytes := halfpast.json_body(body::text, (rules -> 'json_depth')::int);
    ELSE
        bytes := halfpast.json_body(to_json(body)::text, (rules -> 'json_depth')::int);
    END IF;

    PERFORM halfpast.refuse_unless(length(bytes) <= (rules -> 'body_bytes')::int, 'body',
                format('is over the limit of %s bytes; store the data elsewhere and send a reference', rules -> 'body_bytes')),
            halfpast.refuse_unless(octet_length(tag) <= label, 'tag', label_help),
            halfpast.refuse_unless(octet_length(order_key) <= label, 'order_key', label_help),
            halfpast.refuse_unless(octet_length(content_type) <= label, 'content_type', label_help),
            halfpast.refuse_unless(cardinality(keys) <= (rules -> 'keys')::int AND array_ndims(keys) = 1, 'keys',
                format('must be a flat array of at most %s keys', rules -> 'keys')),
            halfpast.refuse_unless((SELECT bool_and(coalesce(octet_length(k), 0) BETWEEN 1 AND label) FROM unnest(keys) k),
                'keys', format('each must be 1 to %s bytes', label)),
            halfpast.refuse_unless(jsonb_typeof(properties) = 'object', 'properties', 'must be a JSON object'),
            halfpast.refuse_unless(timer COLLATE "C" ~ name_form, 'timer', name_help),
            halfpast.refuse_unless(delay IS NULL OR deliver_at IS NULL, 'delay', 'cannot be passed with deliver_at; pass one of them'),
            halfpast.refuse_unless(timer IS NULL OR delay IS NOT NULL OR deliver_at IS NOT NULL, 'timer',
                'names a delayed message; add delay or deliver_at'),
            halfpast.refuse_unless(extract(epoch FROM delay) * 1000 BETWEEN 0 AND (rules -> 'delay_ms')::bigint, 'delay',
                'is negative or too long'),
            halfpast.refuse_unless(deliver_at <= called_at + (rules -> 'delay_ms')::float8 * interval '1 ms', 'deliver_at',
                'is too far ahead; pass an earlier time'),
            halfpast.refuse_unless(ttl_ms BETWEEN 1 AND extract(epoch FROM interval '100 years') * 1000, 'ttl',
                'must be above 0 and at most 100 years; leave it out for none'),
            halfpast.refuse_unless(NOT target.priority OR coalesce(order_key, '') = '' OR target.id IS NULL, 'order_key',
                'the topic has priority levels, which do not keep order; leave it out'),
            halfpast.refuse_unless(priority BETWEEN 0 AND CASE WHEN target.priority THEN target.queues - 1 ELSE 0 END,
                'priority', 'is not one of the topic''s priority levels');
    IF properties IS NOT NULL THEN
        PERFORM halfpast.refuse_unless(bool_and(p.key <> '' AND jsonb_typeof(p.value) IN ('string', 'number', 'boolean')),
                    'properties', 'each needs a name, and a string, number or boolean'),
                halfpast.refuse_unless(count(*) <= (rules -> 'properties')::int
                    AND sum(octet_length(p.key) + octet_length(p.value #>> '{}')) <= (rules -> 'property_bytes')::int,
                    'properties', format('are over the limit of %s and %s bytes; move some to the body',
                                         rules -> 'properties', rules -> 'property_bytes'))
        FROM jsonb_each(properties) p;
        properties := (SELECT jsonb_object_agg(p.key, p.value) FROM jsonb_each_text(properties) p);
    END IF;

    IF delay > interval '0' OR deliver_at IS NOT NULL OR timer IS NOT NULL THEN
        due := greatest(called_at, deliver_at, called_at + delay);
    END IF;
    PERFORM pg_current_xact_id(); -- before seq is drawn: nodes rely on that to know when no lower seq can appear
    -- Citus commits a write to one worker apart from the caller's own writes, unless it uses two phases. The row of a
    -- SELECT asks for those, and travels in binary. But only a statement like this DELETE marks the worker as taking part.
    IF current_setting('citus.version', true) IS NOT NULL THEN
        DELETE FROM halfpast.outbox WHERE seq IS NULL;
    END IF;
    INSERT INTO halfpast.outbox (published_at, id, is_binary, topic, body, fields)
    SELECT called_at, new_id, is_binary, topic, bytes, jsonb_strip_nulls(jsonb_build_object(
        'tag', tag, 'keys', keys, 'properties', properties, 'order_key', order_key, 'timer', timer, 'priority', priority,
        'content_type', content_type, 'ttl', ttl_ms::bigint::text || 'ms',
        'deliver_at', to_char(due AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')));
    -- Nodes watch the wakeups in place of each namespace's outbox. The row is this transaction's own, so nobody waits for it.
    INSERT INTO "halfpast".wakeups (namespace, owner)
    SELECT s.namespace, pg_current_xact_id()::text FROM halfpast.settings s WHERE s.namespace IS NOT NULL ON CONFLICT DO NOTHING;
    RETURN new_id;
END $$;
COMMENT ON FUNCTION halfpast.publish IS 'Publishes a message if and only if the calling transaction commits. Returns its id.';

DO $$
DECLARE
    old     pg_proc := (SELECT p FROM pg_proc p WHERE oid = 'halfpast.publish_without_ttl'::regproc);
    granted record;
BEGIN
    EXECUTE format('ALTER FUNCTION halfpast.publish OWNER TO %s', old.proowner::regrole);
    REVOKE ALL ON FUNCTION halfpast.publish FROM PUBLIC;
    -- Default privileges may have let in roles that the old function kept out.
    FOR granted IN SELECT a.* FROM pg_proc p, aclexplode(p.proacl) a WHERE p.oid = 'halfpast.publish'::regproc LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION halfpast.publish FROM %s', granted.grantee::regrole);
    END LOOP;
    FOR granted IN SELECT * FROM aclexplode(old.proacl) LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION halfpast.publish TO %s %s',
            CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END,
            CASE WHEN granted.is_grantable THEN 'WITH GRANT OPTION' END);
    END LOOP;
END $$;

-- It runs with its caller's rights, so the grant on publish alone decides who may publish.
CREATE OR REPLACE FUNCTION halfpast.publish_without_ttl(
    topic text, body anycompatible, tag text DEFAULT NULL, keys text[] DEFAULT NULL, properties jsonb DEFAULT NULL,
    order_key text DEFAULT NULL, delay interval DEFAULT NULL, deliver_at timestamptz DEFAULT NULL,
    timer text DEFAULT NULL, priority int DEFAULT NULL, content_type text DEFAULT NULL
) RETURNS uuid LANGUAGE plpgsql SECURITY INVOKER AS $$
BEGIN
    -- A subquery, as the rights for a bare call are checked only once in a transaction, whichever roles then make it.
    RETURN (SELECT halfpast.publish(topic, body, tag, keys, properties, order_key, delay, deliver_at, timer, priority, content_type));
END $$;
GRANT EXECUTE ON FUNCTION halfpast.publish_without_ttl TO PUBLIC;
COMMENT ON FUNCTION halfpast.publish_without_ttl IS 'Only for objects that were bound to publish before it took ttl.';
