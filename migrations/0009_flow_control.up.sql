ALTER TABLE halfpast.schedules ADD paused boolean NOT NULL DEFAULT false; -- while it is, next_at is NULL

-- Replacing the view, with the new column last, keeps its grants and the views that people have built on it.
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
    INSERT INTO halfpast.outbox (published_at, id, is_binary, topic, body, fields)
    VALUES (called_at, new_id, is_binary, topic, bytes, jsonb_strip_nulls(jsonb_build_object(
        'tag', tag, 'keys', keys, 'properties', properties, 'order_key', order_key, 'timer', timer, 'priority', priority,
        'content_type', content_type, 'ttl', ttl_ms::bigint::text || 'ms',
        'deliver_at', to_char(due AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'))));
    -- A namespace that no node has open does not watch its outbox. The row is this transaction's own, so nobody waits for it.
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
