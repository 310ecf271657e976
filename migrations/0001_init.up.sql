-- Everything lives in the schema halfpast. Only the view `messages` and the function `publish` are for users.
--
-- Hot tables have no foreign keys, and lead their keys with the topic, group or producer. Ids are random, so that a
-- failover to a standby that lags cannot give one out twice.
--
-- On an empty table every index looks as good as any other, and a prepared plan outlives that emptiness. So an index
-- that shares its first column with another has a WHERE clause, true of every row, that only its own queries imply.
-- Those queries also ORDER BY its columns, and sessions turn sorting off, so they can take no other.

CREATE TABLE halfpast.settings (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    ticket_secret bytea NOT NULL,
    publish_rules jsonb NOT NULL -- the flags of the last node to start, for publish() to enforce
);
INSERT INTO halfpast.settings (ticket_secret, publish_rules)
VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()),
        '{"auto_create": true, "body_bytes": 4194304, "keys": 16, "properties": 128, "property_bytes": 16384,
          "label_bytes": 256, "json_depth": 256, "delay_ms": 315619200000}');

CREATE TABLE halfpast.api_keys (
    id         text COLLATE "C" PRIMARY KEY,
    name       text NOT NULL,
    hash       bytea NOT NULL UNIQUE,
    grants     jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Topics and their logs.

CREATE TABLE halfpast.topics (
    id              bigint PRIMARY KEY,
    name            text COLLATE "C" NOT NULL UNIQUE,
    queues          int NOT NULL CHECK (queues BETWEEN 1 AND 64),
    priority        boolean NOT NULL,
    retention       text NOT NULL,
    retention_ms    bigint NOT NULL,
    keep_unconsumed boolean NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now()
);

-- Where retention has cut each queue. An empty queue takes its next offset and its last stored_at from here.
CREATE TABLE halfpast.floors (
    topic_id  bigint,
    queue     int,
    floor     bigint NOT NULL DEFAULT 0,
    stored_at timestamptz NOT NULL DEFAULT 'epoch',
    PRIMARY KEY (topic_id, queue)
);

-- A row is consecutive messages of one queue. Its key is its first offset, so an append from a stale head fails.
CREATE TABLE halfpast.log (
    topic_id     bigint,
    first_offset bigint,
    stored_at    timestamptz NOT NULL,
    queue        int,
    count        int NOT NULL CHECK (count BETWEEN 1 AND 128),
    bytes        int NOT NULL,
    hashes       int[] NOT NULL, -- of every id, key and order key, for lookup
    messages     bytea NOT NULL, -- packed, as unpack() reads them
    PRIMARY KEY (topic_id, queue, first_offset)
) WITH (toast_tuple_target = 8160);
ALTER TABLE halfpast.log ALTER hashes SET STORAGE EXTERNAL; -- they do not compress

-- A packed message is its id, the sizes of its meta and its body (4 bytes each, big-endian), its meta and its body.
-- The meta is a JSON object with all the other fields. Arrays would cost a write several more copies of every byte.
CREATE FUNCTION halfpast.unpack(packed bytea) RETURNS TABLE (n int, id uuid, meta bytea, body bytea)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 100 AS $$
DECLARE
    at    int := 1;
    sizes bit(64);
BEGIN
    packed := packed || ''::bytea; -- decompresses it once, not for each substr
    n := 0;
    WHILE at <= length(packed) LOOP
        id := encode(substr(packed, at, 16), 'hex');
        sizes := ('x' || encode(substr(packed, at + 16, 8), 'hex'))::bit(64);
        meta := substr(packed, at + 24, sizes::bit(32)::int);
        body := substr(packed, at + 24 + length(meta), (sizes << 32)::bit(32)::int);
        RETURN NEXT;
        at := at + 24 + length(meta) + length(body);
        n := n + 1;
    END LOOP;
END $$;

CREATE VIEW halfpast.bounds AS
SELECT f.topic_id, f.queue, f.floor,
       coalesce(l.first_offset + l.count, f.floor) AS head, coalesce(l.stored_at, f.stored_at) AS stored_at
FROM halfpast.floors f
LEFT JOIN LATERAL (
    SELECT first_offset, count, stored_at FROM halfpast.log
    WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset >= f.floor
    ORDER BY first_offset DESC LIMIT 1
) l ON true;

CREATE VIEW halfpast.messages AS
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
       m.body AS body_bytes
FROM halfpast.topics t
JOIN halfpast.log l ON l.topic_id = t.id,
     halfpast.unpack(l.messages) m,
     LATERAL (SELECT convert_from(m.meta, 'UTF8')::jsonb AS meta OFFSET 0) f;
COMMENT ON VIEW halfpast.messages IS 'Every stored message. body is NULL for a binary one; body_bytes never is.';

-- The lookup index trails the log in runs. marks says, for each queue, where the runs so far end.
CREATE TABLE halfpast.lookup_runs (
    topic_id bigint,
    run      bigint,
    marks    bigint[] NOT NULL,
    PRIMARY KEY (topic_id, run)
);

CREATE TABLE halfpast.lookup_slots (
    topic_id  bigint,
    run       bigint,
    slot      int,
    hashes    int[] NOT NULL,
    positions bigint[] NOT NULL, -- first_offset * 64 + queue of the log row that has each hash
    PRIMARY KEY (topic_id, run, slot)
) WITH (toast_tuple_target = 8160);

CREATE TABLE halfpast.idempotency_keys (
    key         uuid PRIMARY KEY, -- a digest of the path and the key
    fingerprint bigint NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    reply       bytea NOT NULL
);
CREATE INDEX ON halfpast.idempotency_keys (created_at);

-- Deleted topics, groups and producers whose rows are still being freed.
CREATE TABLE halfpast.garbage (
    id   bigint PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('topic', 'group', 'producer'))
);

-- Groups.

CREATE TABLE halfpast.groups (
    id                 bigint PRIMARY KEY,
    topic_id           bigint NOT NULL,
    name               text COLLATE "C" NOT NULL,
    version            bigint NOT NULL,
    settings           jsonb NOT NULL,
    consumer_expiry_ms bigint, -- only in broadcast mode
    paused             boolean NOT NULL DEFAULT false,
    expired            bigint NOT NULL DEFAULT 0,
    created_at         timestamptz NOT NULL DEFAULT now(),
    UNIQUE (topic_id, name)
);

-- One live row for each group, or for each consumer of a broadcast group. A step inserts the next version and deletes
-- the last, so that the newest is found at once however many dead ones another client's snapshot keeps.
CREATE TABLE halfpast.group_states (
    group_id      bigint,
    version       bigint,
    seen_until_ms bigint, -- only for a broadcast consumer that is not forgotten
    consumer      text COLLATE "C",
    state         bytea NOT NULL,
    PRIMARY KEY (group_id, consumer, version)
) WITH (toast_tuple_target = 8160);
ALTER TABLE halfpast.group_states ALTER state SET STORAGE EXTERNAL;
CREATE INDEX ON halfpast.group_states (group_id, seen_until_ms) WHERE seen_until_ms IS NOT NULL;

-- Rows of retries and dead_letters change only together with their group state.
CREATE TABLE halfpast.retries (
    group_id bigint,
    letter   bigint, -- the dead letter that is being redriven, or 0 for a message of the log
    "offset" bigint,
    due_ms   bigint NOT NULL,
    queue    int,
    failures int NOT NULL,
    consumer text COLLATE "C",
    error    text NOT NULL,
    PRIMARY KEY (group_id, consumer, letter, queue, "offset")
);
CREATE INDEX ON halfpast.retries (group_id, consumer, due_ms, "offset") WHERE due_ms IS NOT NULL;

CREATE TABLE halfpast.dead_letters (
    group_id  bigint,
    number    bigint,
    "offset"  bigint NOT NULL,
    stored_at timestamptz NOT NULL,
    dead_at   timestamptz NOT NULL DEFAULT now(),
    queue     int NOT NULL,
    attempts  int NOT NULL,
    redriven  boolean NOT NULL DEFAULT false, -- kept for its message until the redrive is settled
    id        uuid NOT NULL,
    consumer  text COLLATE "C",
    error     text NOT NULL,
    meta      bytea NOT NULL,
    body      bytea NOT NULL,
    PRIMARY KEY (group_id, number, consumer)
);
CREATE INDEX ON halfpast.dead_letters (id);

-- Time.

CREATE TABLE halfpast.timers (
    topic_id bigint,
    due_at   timestamptz NOT NULL,
    seq      bigint NOT NULL, -- publish order
    queue    int NOT NULL,    -- -1 for any
    bytes    int NOT NULL,
    id       uuid NOT NULL,
    name     text COLLATE "C",
    slots    int[],           -- 20 bits of each hash to look it up by, as a GIN index never drops an entry
    meta     bytea NOT NULL,
    body     bytea NOT NULL,
    PRIMARY KEY (topic_id, name)
);
CREATE INDEX ON halfpast.timers (due_at, seq) WHERE bytes > 0;
CREATE INDEX ON halfpast.timers (topic_id, due_at, seq) WHERE due_at IS NOT NULL;
-- A pending list would stall whichever publish had to empty it.
CREATE INDEX ON halfpast.timers USING gin (slots) WITH (fastupdate = off) WHERE slots IS NOT NULL;

CREATE TABLE halfpast.schedules (
    topic_id bigint,
    name     text COLLATE "C",
    cron     text NOT NULL,
    timezone text NOT NULL,
    message  bytea NOT NULL, -- JSON, as sent
    next_at  timestamptz,
    last_at  timestamptz,
    PRIMARY KEY (topic_id, name)
);
CREATE INDEX ON halfpast.schedules (next_at);

-- Transactions.

CREATE TABLE halfpast.producers (
    id             bigint PRIMARY KEY,
    name           text COLLATE "C" NOT NULL UNIQUE,
    secret         text NOT NULL,
    settings       jsonb NOT NULL,
    check_after_ms bigint NOT NULL,
    created_at     timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE halfpast.transactions (
    producer_id   bigint,
    fingerprint   bigint NOT NULL,
    prepared_at   timestamptz NOT NULL,
    next_check_at timestamptz, -- while a check is out, when to give it up for lost
    decided_at    timestamptz,
    checks_spent  int NOT NULL DEFAULT 0, -- since prepare, or since recheck
    id            text COLLATE "C",
    state         text COLLATE "C" NOT NULL DEFAULT 'prepared',
    decided_by    text,
    plan          text NOT NULL, -- JSON: where and when each message goes, and the timers to cancel
    result        text,          -- JSON: what the commit did to timers, if anything
    checks        jsonb,
    -- Only until it is decided:
    topic_ids     bigint[],
    hashes        int[],
    messages      bytea,         -- packed
    PRIMARY KEY (producer_id, id),
    CHECK ((state IN ('prepared', 'unresolved')) = (messages IS NOT NULL))
);
CREATE INDEX ON halfpast.transactions (producer_id, state, prepared_at, id) WHERE prepared_at IS NOT NULL;
CREATE INDEX ON halfpast.transactions (producer_id, next_check_at) WHERE next_check_at IS NOT NULL;

-- What publish() has accepted and no node has yet moved to its topic.
CREATE TABLE halfpast.outbox (
    seq          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    published_at timestamptz NOT NULL,
    id           uuid NOT NULL,
    is_binary    boolean NOT NULL,
    topic        text NOT NULL,
    fields       jsonb NOT NULL,
    body         bytea NOT NULL
);

DO $$
DECLARE
    name text;
BEGIN
    -- Hot tables are vacuumed early and at full speed. Truncating would take a lock that stalls every writer.
    FOREACH name IN ARRAY ARRAY['log', 'floors', 'lookup_slots', 'idempotency_keys', 'group_states', 'retries',
                                'dead_letters', 'timers', 'transactions', 'outbox'] LOOP
        EXECUTE format('ALTER TABLE halfpast.%I SET (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05,
            autovacuum_vacuum_cost_delay = 0, toast.vacuum_truncate = off, toast.autovacuum_vacuum_scale_factor = 0.05,
            toast.autovacuum_vacuum_cost_delay = 0)', name);
    END LOOP;
    -- Sampling bodies would make ANALYZE slow and copy messages into pg_statistic.
    ALTER TABLE halfpast.log ALTER hashes SET STATISTICS 0, ALTER messages SET STATISTICS 0;
    ALTER TABLE halfpast.lookup_slots ALTER hashes SET STATISTICS 0, ALTER positions SET STATISTICS 0;
    BEGIN
        ALTER TABLE halfpast.log ALTER messages SET COMPRESSION lz4;
        ALTER TABLE halfpast.lookup_slots ALTER hashes SET COMPRESSION lz4, ALTER positions SET COMPRESSION lz4;
        ALTER TABLE halfpast.timers ALTER body SET COMPRESSION lz4;
        ALTER TABLE halfpast.transactions ALTER messages SET COMPRESSION lz4;
        ALTER TABLE halfpast.dead_letters ALTER body SET COMPRESSION lz4;
    EXCEPTION WHEN feature_not_supported THEN
        RAISE WARNING 'this PostgreSQL was built without lz4, so batches will be slower to write';
    END;
END $$;

-- The server's own functions.

-- require aborts a pipelined transaction before its COMMIT, with a code that the server knows.
CREATE FUNCTION halfpast.require(ok boolean, code text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF ok IS NOT TRUE THEN
        RAISE EXCEPTION 'halfpast: a cache was out of date; the node will refresh it' USING ERRCODE = code;
    END IF;
END $$;

-- append adds rows to the log. It is a function so that the locks are taken only when all the data has arrived, and so
-- that the heads are read by a statement of their own, whose snapshot is newer than the locks.
-- Row i comes after skips[i] messages of this call in its queue. Its hashes and bytes run from cut i to cut i + 1.
CREATE FUNCTION halfpast.append(
    lock_class int, locks int[], topic_ids bigint[], queues int[], skips int[], counts int[],
    hash_cuts int[], byte_cuts int[], all_hashes int[], all_messages bytea
) RETURNS TABLE (row_offset bigint, row_stored_at timestamptz, era timestamptz) LANGUAGE plpgsql AS $$
DECLARE
    stamp    timestamptz;
    appended int;
BEGIN
    -- Lock 0 is the catalog, shared so that no topic is deleted meanwhile. The rest are queues, in ascending order.
    PERFORM CASE WHEN k = 0 THEN pg_advisory_xact_lock_shared(lock_class, k) ELSE pg_advisory_xact_lock(lock_class, k) END
    FROM unnest(locks) k;
    stamp := date_trunc('milliseconds', clock_timestamp(), 'UTC');
    RETURN QUERY
    INSERT INTO halfpast.log (topic_id, queue, first_offset, stored_at, count, bytes, hashes, messages)
    SELECT topic_ids[i], queues[i], b.head + skips[i], greatest(stamp, b.stored_at), counts[i], byte_cuts[i + 1] - byte_cuts[i],
           all_hashes[hash_cuts[i] + 1:hash_cuts[i + 1]], substr(all_messages, byte_cuts[i] + 1, byte_cuts[i + 1] - byte_cuts[i])
    FROM generate_series(1, cardinality(topic_ids)) i,
         -- OFFSET keeps this a loop over i, so that rows go in and come back in order.
         LATERAL (SELECT head, stored_at FROM halfpast.bounds WHERE topic_id = topic_ids[i] AND queue = queues[i] OFFSET 0) b
    RETURNING first_offset, stored_at, pg_postmaster_start_time();
    GET DIAGNOSTICS appended = ROW_COUNT;
    IF appended < cardinality(topic_ids) THEN
        PERFORM halfpast.require(false, 'HP404');
    END IF;
END $$;

-- offset_at returns the first offset stored at or after a time, or the head. stored_at never goes back within a queue,
-- so a binary search over the primary key spares the log a second index.
CREATE FUNCTION halfpast.offset_at(topic bigint, q int, at timestamptz) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    low   bigint;
    high  bigint;
    probe record;
BEGIN
    SELECT floor, head INTO low, high FROM halfpast.bounds WHERE topic_id = topic AND queue = q;
    WHILE low < high LOOP
        SELECT first_offset, count, stored_at INTO STRICT probe FROM halfpast.log
        WHERE topic_id = topic AND queue = q AND first_offset BETWEEN low AND (low + high - 1) / 2
        ORDER BY first_offset DESC LIMIT 1;
        IF probe.stored_at >= at THEN
            high := probe.first_offset;
        ELSE
            low := probe.first_offset + probe.count;
        END IF;
    END LOOP;
    RETURN low;
END $$;

-- Publishing from SQL.

CREATE FUNCTION halfpast.refuse_unless(ok boolean, field text, problem text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT ok THEN -- NULL is an argument that was left out
        RAISE EXCEPTION 'halfpast.publish: %: %', field, problem USING ERRCODE = 'invalid_parameter_value', COLUMN = field;
    END IF;
END $$;

-- json_body checks what PostgreSQL's json type lets through and the API does not.
CREATE FUNCTION halfpast.json_body(body text, most_depth int) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    brackets text;
BEGIN
    body := btrim(body, E'\uFEFF \t\r\n');
    BEGIN
        PERFORM body::json;
    EXCEPTION WHEN invalid_text_representation THEN
        PERFORM halfpast.refuse_unless(false, 'body', 'is not JSON; pass to_json(text) for a string, or bytea for bytes');
    END;
    IF body ~* E'\\\\ud[89a-f]' THEN
        PERFORM halfpast.refuse_unless(
            regexp_replace(replace(body, E'\\\\', '_'), E'\\\\ud[89ab]..\\\\ud[c-f]..', '_', 'gi') !~* E'\\\\ud[89a-f]',
            'body', 'has half of a surrogate pair; send valid Unicode');
    END IF;
    IF octet_length(body) - octet_length(replace(replace(body, '[', ''), '{', '')) > most_depth THEN
        brackets := regexp_replace(regexp_replace(body, E'\\\\.', '', 'g'), '"[^"]*"|[^][{}"]+', '', 'g');
        PERFORM halfpast.refuse_unless(max(depth) <= most_depth, 'body', format('is nested over %s levels; flatten it', most_depth))
        FROM (SELECT sum(CASE WHEN c IN ('[', '{') THEN 1 ELSE -1 END) OVER (ORDER BY n) AS depth
              FROM unnest(string_to_array(brackets, NULL)) WITH ORDINALITY b (c, n)) depths;
    END IF;
    RETURN convert_to(body, 'UTF8');
END $$;

-- publish only writes to the outbox, so it holds no lock that a node or another caller could wait for. It is one
-- function for every type of body, so that one GRANT covers it.
CREATE FUNCTION halfpast.publish(
    topic text, body anycompatible, tag text DEFAULT NULL, keys text[] DEFAULT NULL, properties jsonb DEFAULT NULL,
    order_key text DEFAULT NULL, delay interval DEFAULT NULL, deliver_at timestamptz DEFAULT NULL,
    timer text DEFAULT NULL, priority int DEFAULT NULL, content_type text DEFAULT NULL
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
    INSERT INTO halfpast.outbox (published_at, id, is_binary, topic, body, fields)
    VALUES (called_at, new_id, is_binary, topic, bytes, jsonb_strip_nulls(jsonb_build_object(
        'tag', tag, 'keys', keys, 'properties', properties, 'order_key', order_key, 'timer', timer, 'priority', priority,
        'content_type', content_type, 'deliver_at', to_char(due AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'))));
    RETURN new_id;
END $$;
COMMENT ON FUNCTION halfpast.publish IS 'Publishes a message if and only if the calling transaction commits. Returns its id.';

-- With these, a grant on publish() or on the messages view is all that an application's role needs.
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA halfpast FROM PUBLIC;
GRANT USAGE ON SCHEMA halfpast TO PUBLIC;
GRANT EXECUTE ON FUNCTION halfpast.unpack TO PUBLIC; -- the view calls it with its reader's rights
